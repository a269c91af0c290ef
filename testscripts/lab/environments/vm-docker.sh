# shellcheck shell=bash disable=SC2154,SC2034
# docker 26 in the stand-in for a VM, as with colima or Docker Desktop.

variants=(plain ignore-case)

install_environment() {
	install_docker
	install_fake_vm
}

store_kind() { echo docker-overlay2; }

start_environment() {
	traits=(vm own-loopback)
	if [ "$1" = ignore-case ]; then
		traits+=(ignore-case)
		make_home_ignore_case
	fi
	start_fake_vm
	user_variables+=("DOCKER_HOST=unix://$sockets_at_home/docker.sock")
	# The daemon counts the CPUs that it may run on, so it reports one. In the VM its socket has a group that the user lacks.
	on_engine_machine+=(taskset --cpu-list 0)
	start_dockerd overlay2 --host "unix://$run/sockets/docker.sock"
	"${on_engine_machine[@]}" chgrp 4301 /run/docker.sock
}

stop_environment() { stop_dockerd; }
