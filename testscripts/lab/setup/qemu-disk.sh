# shellcheck shell=bash disable=SC2154,SC2034
# Makes the real VM's system: Debian 13 with docker, rootless podman and sshd.

guest=$programs/guest-trixie
guest_version=$(checksum "${BASH_SOURCE[0]}")
guest_disk=$programs/guest-disk-$guest_version
guest_initrd=$programs/guest-initrd-$guest_version

# build_guest_tree FOLDER
build_guest_tree() {
	need mmdebstrap
	local mirror
	mirror=$(debian_mirror)
	# tiny-initramfs keeps the kernel's package from building a large initrd. The lab makes its own.
	mmdebstrap --quiet --variant=minbase \
		--include=linux-image-amd64,tiny-initramfs,kmod,systemd-sysv,dbus,dbus-user-session,libpam-systemd,openssh-server,iproute2,procps,ca-certificates \
		--include=podman,crun,uidmap,passt,netavark,aardvark-dns,nftables,catatonit,docker.io,docker-cli,iptables,virtiofsd \
		trixie "$1" ${mirror:+"$mirror"} </dev/null
}

# build_guest_disk FILE. As in podman machine, the user core has the same ids as the user outside.
build_guest_disk() {
	local tree=$scratch/guest
	cp -a "$guest" "$tree"
	chroot "$tree" useradd --uid "$user_id" --user-group --groups docker --create-home --password '*' --shell /bin/bash core
	echo "core:$first_subordinate_id:65536" | tee "$tree/etc/subuid" >"$tree/etc/subgid"
	mkdir -p "$tree"/{store,etc/docker,etc/systemd/system.conf.d,etc/containers/containers.conf.d,var/lib/systemd/linger} "$tree$home"
	touch "$tree/var/lib/systemd/linger/core"
	echo vm >"$tree/etc/hostname"
	echo '127.0.0.1 localhost vm' >"$tree/etc/hosts"
	echo 'nameserver 10.0.3.3' >"$tree/etc/resolv.conf"
	echo '{"data-root": "/store/docker"}' >"$tree/etc/docker/daemon.json"
	printf '[storage]\ndriver = "overlay"\nrootless_storage_path = "/store/podman"\nrunroot = "/run/containers/storage"\ngraphroot = "/var/lib/containers/storage"\n' >"$tree/etc/containers/storage.conf"
	printf '[engine]\nservice_timeout = 0\n' >"$tree/etc/containers/containers.conf.d/lab.conf"
	# Emulation is slow enough to run into the usual time limits.
	printf '[Manager]\nDefaultTimeoutStartSec=900\n' >"$tree/etc/systemd/system.conf.d/lab.conf"
	cat >"$tree/etc/ssh/sshd_config.d/lab.conf" <<-END
		AuthorizedKeysFile $home/.ssh/vm.pub
		StrictModes no
		PerSourcePenalties no
		LoginGraceTime 0
	END
	chroot "$tree" systemctl --quiet --global enable podman.socket
	# This service would close /dev/net/tun to ordinary users again, and rootless podman needs it for a container's own network.
	chroot "$tree" systemctl --quiet mask kmod-static-nodes.service
	chroot "$tree" systemctl --quiet mask getty.target modprobe@.service apt-daily.timer apt-daily-upgrade.timer e2scrub_reap.service \
		podman.service podman-auto-update.service podman-restart.service podman-clean-transient.service
	mkfs.ext4 -q -d "$tree" "$1" 4G >/dev/null
	rm -rf "$tree"
}

# build_guest_initrd FILE packs busybox and the modules that the VM needs. Debian's own initrd, with udev, takes minutes to run under emulation.
build_guest_initrd() {
	local tree=$scratch/initrd number=100 module
	mkdir -p "$tree"/{bin,dev,root,modules}
	cp "$(command -v busybox)" "$tree/bin"
	chroot "$guest" modprobe --set-version "$(ls "$guest/lib/modules")" --show-depends --all \
		virtio_pci virtio_blk virtio_net virtio_rng crc32c_generic ext4 virtiofs overlay tun |
		awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r module; do
			number=$((number + 1))
			xz --decompress --stdout "$guest$module" >"$tree/modules/$number.ko"
		done
	cat >"$tree/init" <<-END
		#!/bin/busybox sh
		/bin/busybox --install -s /bin
		mount -t devtmpfs dev /dev
		for module in /modules/*.ko; do insmod \$module; done
		chmod 666 /dev/fuse /dev/net/tun # as udev would
		ip link set lo up
		ip address add 10.0.3.15/24 dev eth0
		ip link set eth0 up
		ip route add default via 10.0.3.2
		mount -t ext4 -o noatime /dev/vda /root
		mount -t ext4 -o noatime /dev/vdb /root/store
		mount -t virtiofs home /root$home
		mount --move /dev /root/dev
		exec switch_root /root /sbin/init
	END
	chmod 755 "$tree/init"
	(cd "$tree" && find . | busybox cpio -o -H newc) >"$1"
}
