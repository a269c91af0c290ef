// Casefold mounts a folder so that names keep their letter case but are found in any case, as on macOS.
//
//	casefold FOLDER MOUNTPOINT
//
// It starts as root, and serves the files as the folder's owner. It is a module of its own, so that agentbox does not depend on FUSE.
package main

import (
	"log"
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fuse"
	"github.com/hanwen/go-fuse/v2/fuse/nodefs"
	"github.com/hanwen/go-fuse/v2/fuse/pathfs"
)

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: casefold FOLDER MOUNTPOINT")
	}
	if err := serve(os.Args[1], os.Args[2]); err != nil {
		log.Fatal(err)
	}
}

func serve(folder, mountPoint string) error {
	var owner syscall.Stat_t
	if err := syscall.Stat(folder, &owner); err != nil {
		return err
	}
	files := pathfs.NewPathNodeFs(&foldingFS{FileSystem: pathfs.NewLoopbackFileSystem(folder), folder: folder}, nil)
	// The zero options let the kernel cache nothing, since a change to one spelling must show in the others.
	connector := nodefs.NewFileSystemConnector(files.Root(), &nodefs.Options{})
	server, err := fuse.NewServer(connector.RawFS(), mountPoint, &fuse.MountOptions{AllowOther: true, DirectMountStrict: true, DisableXAttrs: true})
	if err != nil {
		return err
	}
	if err := syscall.Setgid(int(owner.Gid)); err != nil {
		return err
	}
	if err := syscall.Setuid(int(owner.Uid)); err != nil {
		return err
	}
	syscall.Umask(0) // The kernel has already applied the caller's mask.
	server.Serve()
	return nil
}
