# shellcheck shell=bash disable=SC2154,SC2034
# Makes the user's machine: a network, an account and a PATH. All of it lives in the lab's own namespaces.

# An environment adds the variables that its user has set, as NAME=VALUE.
user_variables=()

# The words that run a command on the engine's machine and on the user's. Both are empty unless the engine is in a VM.
on_engine_machine=()
on_user_machine=()

# The words that run a command as the user, with no variable inherited.
become_user=(setpriv --reuid "$user_id" --regid "$user_id" --init-groups env --ignore-environment "USER=$user" "LOGNAME=$user" "XDG_RUNTIME_DIR=/run/user/$user_id")

# make_network lets the lab reach the package registries, but not the real machine's loopback.
make_network() {
	ip link set lo up
	ip address add "$host_address/32" dev lo
	in_background slirp4netns nsenter --net="/proc/self/fd/$outer_network_fd" unshare --mount \
		slirp4netns --configure --mtu=65520 --disable-host-loopback 1 tap0
	wait_for slirp4netns ip route get 10.0.2.3
}

# connect_network PID routes the network namespace of that process through the user's machine, as a VM's is.
connect_network() {
	local engine_address=${host_address%.*}.2
	ip link add engine type veth peer name eth0 netns "$1"
	ip address add "$host_address/24" dev engine
	ip link set engine up
	echo 1 >/proc/sys/net/ipv4/ip_forward
	iptables --table nat --append POSTROUTING --source "$engine_address" --jump MASQUERADE
	nsenter --target "$1" --net ip -batch - <<-END
		link set lo up
		address add $engine_address/24 dev eth0
		link set eth0 up
		route add default via $host_address
	END
}

# make_private_folders hides the real machine's users, sockets and engine settings. Later changes to /etc go to an overlay.
make_private_folders() {
	mkdir "$run"/{etc,etc-work,home}
	mount -t overlay overlay -o "lowerdir=/etc,upperdir=$run/etc,workdir=$run/etc-work" /etc
	mount -t tmpfs -o mode=755 tmpfs /run
	mount -t tmpfs tmpfs /dev/shm
	mount -t tmpfs tmpfs /var/tmp
	mount --bind "$run/home" /home
	mount --make-rshared /
	mkdir -p /etc/containers
	mount -t tmpfs -o mode=755 tmpfs /etc/containers
	# Podman loads no image without a signature policy.
	echo '{"default": [{"type": "insecureAcceptAnything"}]}' >/etc/containers/policy.json
	echo 'nameserver 10.0.2.3' >/etc/resolv.conf.lab
	mv /etc/resolv.conf.lab /etc/resolv.conf
}

make_user() {
	groupadd --non-unique --gid "$user_id" "$user"
	useradd --non-unique --uid "$user_id" --gid "$user_id" --no-log-init --shell /bin/bash "$user"
	echo "$user:$first_subordinate_id:65536" | tee /etc/subuid >/etc/subgid
	install -d -o "$user" -g "$user" "$home"
	install -d -o "$user" -g "$user" -m 700 "/run/user/$user_id"
}

# make_path fills a folder for the user's PATH with the machine's programs, less its engines.
make_path() {
	mkdir "$run/bin"
	local folder
	for folder in /usr/sbin /usr/bin /usr/local/bin; do
		find "$folder" -maxdepth 1 -xtype f -exec ln -sf --target-directory "$run/bin" {} +
	done
	rm -f "$run"/bin/{docker,dockerd,podman,podman-remote}
}

# add_program FILE [NAME] puts a program on the user's PATH.
add_program() {
	ln -sf "$1" "$run/bin/${2:-$(basename "$1")}"
}

# as_user [NAME=VALUE...] COMMAND... runs a command as after a login, with the real machine's proxy and certificates.
as_user() {
	local name inherited=()
	for name in TERM NODE_EXTRA_CA_CERTS SSL_CERT_FILE NPM_CONFIG_REGISTRY {HTTP,HTTPS,NO}_PROXY {http,https,no}_proxy AGENTBOX_TEST_TRIALS; do
		[ -z "${!name:-}" ] || inherited+=("$name=${!name}")
	done
	"${on_user_machine[@]}" "${become_user[@]}" "HOME=$home" "PATH=$build/bin:$run/bin" SHELL=/bin/bash LANG=C.UTF-8 "${inherited[@]}" "${user_variables[@]}" "$@"
}

provide_base_image() {
	as_user "$engine" image inspect "$base_image" >/dev/null 2>&1 || import_base_archive as_user "$engine"
}
