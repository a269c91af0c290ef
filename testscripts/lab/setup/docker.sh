# shellcheck shell=bash disable=SC2154,SC2034
# Starts docker 26 as root or rootless, and gives the user the client, version 29, with BuildKit.

add_docker_client() {
	engine=docker
	add_program "$docker_cli_prefix/bin/docker"
	as_user mkdir -p "$home/.docker/cli-plugins"
	as_user ln -sf "$docker_cli_prefix/bin/docker-buildx" "$home/.docker/cli-plugins/"
}

# configure_dockerd overlay2|containerd chooses the image store, and fills the folder that the daemon has first on its PATH.
configure_dockerd() {
	local use_containerd=false
	[ "$1" != containerd ] || use_containerd=true
	echo "{\"features\": {\"containerd-snapshotter\": $use_containerd}}" >"$run/daemon.json"
	mkdir "$run/dockerd-bin"
	ln -s "$dockerd_root"/usr/sbin/{dockerd,docker-proxy} "$dockerd_root"/usr/bin/{containerd,containerd-shim-runc-v2,docker-init,rootlesskit} \
		"$docker_cli_prefix/bin/runc" "$run/dockerd-bin"
	dockerd_path=$run/dockerd-bin:/usr/sbin:/usr/bin
}

# start_dockerd overlay2|containerd [FLAG...] starts the daemon as root on the engine's machine.
start_dockerd() {
	configure_dockerd "$1"
	in_background dockerd "${on_engine_machine[@]}" env "PATH=$dockerd_path" dockerd --config-file "$run/daemon.json" \
		--data-root "$store/docker" --cgroup-parent "/$cgroup" --host unix:///run/docker.sock --group "$user" "${@:2}"
	add_docker_client
	wait_for dockerd as_user docker info
}

stop_dockerd() {
	# shellcheck disable=SC2016
	"${on_engine_machine[@]}" sh -c 'pid=$(cat "$0") && kill "$pid" && tail --pid "$pid" --sleep-interval 0.1 --follow /dev/null' "${dockerd_pid_file:-/run/docker.pid}"
}

# start_rootless_dockerd overlay2|containerd starts the daemon as the user. As in every rootless docker, "the host's network"
# is the daemon's own namespace. Root connects that namespace, because /dev/net/tun may be closed to the user's slirp4netns.
start_rootless_dockerd() {
	local runtime_dir=/run/user/$user_id
	configure_dockerd "$1"
	dockerd_pid_file=$runtime_dir/docker.pid
	install -d -o "$user" -g "$user" "$store/docker"
	in_background dockerd "${become_user[@]}" "HOME=$home" "PATH=$dockerd_path" \
		rootlesskit --net=host --copy-up=/etc --copy-up=/run --propagation=rslave --state-dir="$runtime_dir/rootlesskit" \
		unshare --net sh -c 'ip link set lo up && exec "$@"' sh \
		env --unset ROOTLESSKIT_STATE_DIR dockerd --rootless --config-file "$run/daemon.json" --data-root "$store/docker" \
		--exec-root "$runtime_dir/docker" --pidfile "$dockerd_pid_file" --host "unix://$runtime_dir/docker.sock"
	user_variables+=("DOCKER_HOST=unix://$runtime_dir/docker.sock")
	add_docker_client
	wait_for dockerd as_user docker info
	connect_network "$(cat "$dockerd_pid_file")"
}
