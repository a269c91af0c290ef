# shellcheck shell=bash disable=SC2154,SC2034
# Rootless docker 26, with BuildKit and either image store.

variants=(overlay2 containerd)

install_environment() {
	need newuidmap:uidmap
	install_docker
}

store_kind() { echo "rootless-docker-$1"; }

start_environment() {
	traits=(rootless-docker own-loopback)
	start_rootless_dockerd "$1"
}

stop_environment() { stop_dockerd; }
