# shellcheck shell=bash disable=SC2154,SC2034
# Runs a real VM with one emulated CPU. It has the user's home through virtiofs, and its engine is reached through ssh.

# This port is in the lab's own network, so two labs do not compete for it.
ssh_port=2222

install_qemu() {
	need qemu-system-x86_64:qemu-system-x86 busybox:busybox-static ssh:openssh-client mkfs.ext4:e2fsprogs xz:xz-utils
	cached "$guest" build_guest_tree
	cached "$guest_disk" build_guest_disk
	cached "$guest_initrd" build_guest_initrd
}

# make_image_disk docker|podman builds agentbox's image outside the VM, where that takes a minute and not half an hour,
# and turns the engine's store into the VM's second disk. The subshell keeps that engine's variables from the user.
make_image_disk() (
	say "building the images for the VM's disk"
	if [ "$1" = docker ]; then
		start_dockerd overlay2
	else
		add_local_podman
	fi
	provide_base_image
	as_user mkdir "$home/first-launch"
	as_user env --chdir "$home/first-launch" agentbox --no-git-worktree --agent none --keep-container -- true
	as_user env --chdir "$home/first-launch" agentbox rm --all --force
	if [ "$1" = docker ]; then
		stop_dockerd
	else
		rm -rf "$store"/podman/{db.sql,libpod} # These name the folders outside the VM.
	fi
	rm -rf "$home"/{first-launch,.cache,.local}
	mkfs.ext4 -q -d "$store" "$run/images.raw" 12G >/dev/null
	rm -rf "${store:?}/$1"
	mv "$run/images.raw" "$store"
)

# start_file_server serves the home as the user, as on macOS. Debian 12's own virtiofsd must be root, so the guest's program is used.
start_file_server() {
	local libraries=$guest/usr/lib/x86_64-linux-gnu
	in_background virtiofsd "${become_user[@]}" "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$guest/usr/libexec/virtiofsd" \
		--socket-path "/run/user/$user_id/virtiofs.sock" --shared-dir "$home" --sandbox none --seccomp none --xattr --inode-file-handles=never
	wait_for virtiofsd test -S "/run/user/$user_id/virtiofs.sock"
}

# boot_qemu [KERNEL ARGUMENT...] discards changes to the system disk, and keeps those to the disk of images.
boot_qemu() {
	as_user mkdir -p "$home/.ssh"
	as_user ssh-keygen -q -t ed25519 -N '' -f "$home/.ssh/vm"
	start_file_server
	say "booting the VM, which takes some minutes"
	in_background qemu qemu-system-x86_64 -accel tcg,tb-size=1024 -machine pc -cpu Nehalem -smp 1 -m 4G -display none -nodefaults -no-reboot -serial stdio \
		-object memory-backend-memfd,id=memory,size=4G,share=on -numa node,memdev=memory -device virtio-rng-pci \
		-kernel "$guest"/boot/vmlinuz-* -initrd "$guest_initrd" \
		-append "console=ttyS0 quiet mitigations=off tsc=reliable no_timer_check nowatchdog cryptomgr.notests init_on_alloc=0 apparmor=0 $*" \
		-drive "file=$guest_disk,format=raw,if=virtio,snapshot=on" -drive "file=$store/images.raw,format=raw,if=virtio,cache=unsafe" \
		-chardev "socket,id=share,path=/run/user/$user_id/virtiofs.sock" -device vhost-user-fs-pci,chardev=share,tag=home \
		-nic "user,model=virtio-net-pci,net=10.0.3.0/24,ipv6=off,hostfwd=tcp:127.0.0.1:$ssh_port-:22"
	qemu_pid=$!
	start_timeout=900
	wait_for qemu ssh_to_vm root@127.0.0.1 true
}

ssh_to_vm() {
	as_user ssh -p $ssh_port -i "$home/.ssh/vm" -o StrictHostKeyChecking=accept-new -o ConnectTimeout=60 -o LogLevel=error "$@"
}

# connect_docker_to_vm forwards the socket and makes it the user's context, as colima does.
connect_docker_to_vm() {
	add_docker_client
	as_user mkdir "$sockets_at_home"
	ssh_to_vm -f -N -L "$sockets_at_home/docker.sock:/run/docker.sock" core@127.0.0.1 >>"$run/logs/qemu" 2>&1 </dev/null
	as_user docker context create vm --docker "host=unix://$sockets_at_home/docker.sock" >/dev/null 2>&1
	as_user docker context use vm >/dev/null 2>&1
	wait_for qemu as_user docker info
}

# connect_podman_to_vm adds a connection as podman machine does, though not under the default machine's name.
connect_podman_to_vm() {
	add_podman_client 5.8
	as_user podman system connection add --default --identity "$home/.ssh/vm" vm "ssh://core@127.0.0.1:$ssh_port/run/user/$user_id/podman/podman.sock"
	wait_for qemu as_user podman info
}

stop_qemu() {
	# The connection ends with the VM, so ssh may report a failure.
	ssh_to_vm root@127.0.0.1 'systemctl stop docker.socket docker; systemctl poweroff --force' >/dev/null 2>&1 </dev/null || true
	timeout 300 tail --pid "$qemu_pid" --follow /dev/null
}
