# shellcheck shell=bash disable=SC2154,SC2034
# Sets up rootless podman 5.8, for use directly or as a service.

# configure_podman writes the settings, and sets $podman_variables to what makes podman read them.
configure_podman() {
	install -d -o "$user" -g "$user" "$store/podman" "$run/podman-networks"
	# crun refuses a machine without cgroup v2, and the default limits can exceed the hard ones.
	cat >"$run/containers.conf" <<-END
		[engine]
		runtime = "runc"
		conmon_path = ["$podman_prefix/bin/conmon"]
		cgroup_manager = "cgroupfs"
		events_logger = "file"
		[engine.runtimes]
		runc = ["$podman_prefix/bin/runc"]
		[containers]
		default_ulimits = ["nofile=4096:4096", "nproc=4096:4096"]
		[network]
		# In a store that has images, podman would otherwise look for CNI, in a folder that the user cannot write.
		network_backend = "netavark"
		network_config_dir = "$run/podman-networks"
		default_rootless_network_cmd = "slirp4netns"
	END
	cat >"$run/storage.conf" <<-END
		[storage]
		driver = "overlay"
		graphroot = "$store/podman"
		runroot = "/run/user/$user_id/containers"
	END
	podman_variables=("CONTAINERS_CONF=$run/containers.conf" "CONTAINERS_STORAGE_CONF=$run/storage.conf" PODMAN_IGNORE_CGROUPSV1_WARNING=1)
}

add_local_podman() {
	engine=podman
	configure_podman
	user_variables+=("${podman_variables[@]}")
	add_program "$podman_prefix/bin/podman"
}

# add_docker_shim makes `docker` the script from Debian's podman-docker, which prints a banner and runs podman.
add_docker_shim() {
	engine=docker
	sed "s|/usr/bin/podman|$podman_prefix/bin/podman|" "$old_podman_root/usr/bin/docker" >"$run/bin/docker"
	chmod 755 "$run/bin/docker"
}

# Debian 12 has no podman-remote, so its podman runs with --remote, on its own libraries.
add_old_podman_client() {
	local libraries=$old_podman_root/usr/lib/$(uname -m)-linux-gnu:$old_podman_root/lib/$(uname -m)-linux-gnu loader
	loader=$(find "$old_podman_root" -type f -name 'ld-linux*.so.*' -print -quit)
	printf '#!/bin/sh\nexec %s --library-path %s %s --remote "$@"\n' "$loader" "$libraries" "$old_podman_root/usr/bin/podman" >"$run/bin/podman"
	chmod 755 "$run/bin/podman"
}

# add_podman_client 4.3|5.8 gives the user a podman that can only speak to a service, as on macOS.
add_podman_client() {
	engine=podman
	case $1 in
	4.3) add_old_podman_client ;;
	5.8) add_program "$podman_prefix/bin/podman-remote" podman ;;
	esac
}

# start_podman_service SOCKET runs the service on the engine's machine, with a home of its own.
start_podman_service() {
	configure_podman
	install -d -o "$user" -g "$user" "$run/podman-home"
	in_background podman "${on_engine_machine[@]}" "${become_user[@]}" "HOME=$run/podman-home" PATH=/usr/sbin:/usr/bin "${podman_variables[@]}" \
		"$podman_prefix/bin/podman" system service --time=0 "unix://$1"
	wait_for podman as_user podman info
}
