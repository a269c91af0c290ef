# shellcheck shell=bash disable=SC2154,SC2034
# Rootless podman 5.8 in the stand-in for a VM, as with podman machine.

variants=(new-client old-client ignore-case)

install_environment() {
	install_podman
	install_old_podman
	install_fake_vm
}

store_kind() { echo podman; }

start_environment() {
	traits=(vm own-loopback)
	if [ "$1" = ignore-case ]; then
		traits+=(ignore-case)
		make_home_ignore_case
	fi
	if [ "$1" = old-client ]; then
		add_podman_client 4.3
	else
		add_podman_client 5.8
	fi
	start_fake_vm
	user_variables+=("CONTAINER_HOST=unix://$sockets_at_home/podman.sock")
	start_podman_service "$run/sockets/podman.sock"
}

# The service keeps nothing in memory that its store needs.
stop_environment() { :; }
