# shellcheck shell=bash disable=SC2154,SC2034
# Rootless podman 5.8, under its own name and as `docker`.

variants=(podman docker-shim)

install_environment() {
	install_podman
	install_old_podman
}

store_kind() { echo podman; }

start_environment() {
	add_local_podman
	if [ "$1" = docker-shim ]; then
		traits=(docker-shim)
		add_docker_shim
	fi
}

# There is no daemon to stop.
stop_environment() { :; }
