# shellcheck shell=bash disable=SC2154,SC2034
# Debian 13's docker and rootless podman in a real VM, with virtiofs, cgroup v2 and one CPU.

variants=(docker podman)

install_environment() {
	install_docker
	install_podman
	install_qemu
}

store_kind() { echo "qemu-$1"; }

start_environment() {
	traits=(vm qemu own-loopback)
	test_flags=(-test.parallel=1 -test.timeout=3h)
	[ -e "$store/images.raw" ] || make_image_disk "$1"
	if [ "$1" = docker ]; then
		boot_qemu
		connect_docker_to_vm
	else
		boot_qemu systemd.mask={docker.service,docker.socket,containerd.service}
		connect_podman_to_vm
	fi
}

stop_environment() { stop_qemu; }
