# shellcheck shell=bash disable=SC2154,SC2034
# A quick stand-in for a VM. The engine gets its own mounts, processes and network, and sees the user's home only through FUSE.

casefold=$programs/casefold-$(checksum "$lab"/casefold/*)

# The engine puts a socket in $run/sockets, and the user finds it here. Seen through the share, the socket is dead.
sockets_at_home=$home/.vm

install_fake_vm() {
	need bindfs
	cached "$casefold" build_casefold
}

build_casefold() {
	CGO_ENABLED=0 go build -C "$lab/casefold" -buildvcs=false -o "$1" .
}

# make_home_ignore_case makes the home behave as on macOS, for the user and so for the VM too.
make_home_ignore_case() {
	install -d -o "$user" -g "$user" "$run/home-files"
	in_background casefold "$casefold" "$run/home-files" "$home"
	wait_for casefold mountpoint "$home"
}

start_fake_vm() {
	install -d -o "$user" -g "$user" "$run/sockets"
	as_user mkdir "$sockets_at_home"
	mount --bind "$run/sockets" "$sockets_at_home"

	# shellcheck disable=SC2016
	in_background vm unshare --mount --net --pid --fork --mount-proc tini -- sh -c 'touch "$0" && exec sleep infinity' "$run/vm-started"
	local unshare_pid=$! vm_pid
	wait_for vm test -e "$run/vm-started"
	vm_pid=$(pgrep --parent "$unshare_pid")
	on_engine_machine=(nsenter --target "$vm_pid" --mount --net --pid)
	# The user must not see the VM's processes, which are children of the lab's own namespace.
	on_user_machine=(unshare --pid --fork --kill-child --mount-proc tini --)
	connect_network "$vm_pid"
	share_home
	# A VM's udev opens this device to every user, and rootless podman needs it for a container's own network. The VM gets its own copy.
	"${on_engine_machine[@]}" sh -c 'mount -t tmpfs tmpfs /dev/net && mknod -m 666 /dev/net/tun c 10 200'
}

# share_home hides the user's other files from the VM. As with virtiofs, the share caches for a moment and every new file is the user's.
share_home() {
	local folder seconds=${AGENTBOX_LAB_SHARE_CACHE_SECONDS:-1}
	mkdir "$run/share"
	"${on_engine_machine[@]}" mount --rbind "$home" "$run/share"
	for folder in /home /root /run /tmp /var/tmp /dev/shm; do
		"${on_engine_machine[@]}" mount -t tmpfs tmpfs "$folder"
	done
	"${on_engine_machine[@]}" install -d -o "$user" -g "$user" -m 700 "$home" "/run/user/$user_id"
	"${on_engine_machine[@]}" bindfs --create-for-user="$user" --create-for-group="$user" --chown-ignore --chgrp-ignore \
		-o "attr_timeout=$seconds,entry_timeout=$seconds,negative_timeout=$seconds" "$run/share" "$home"
	"${on_engine_machine[@]}" mount --make-rshared /
}
