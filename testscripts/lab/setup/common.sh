# shellcheck shell=bash disable=SC1090,SC2034,SC2154
# Names and small functions that all of the lab's scripts use.

lab=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
root=$(cd "$lab/../.." && pwd)

# This user exists only inside a running lab.
user=lab
user_id=4300
home=/home/$user
first_subordinate_id=3000000

# An engine with a network of its own reaches the user's machine at this address.
host_address=192.168.77.1

# A command that Ctrl-C has ended has this status.
interrupted=130

# checksum FILE... goes into the name of what is made from those files, so that a change makes it again.
checksum() { cat "$@" | cksum | cut -d " " -f 1; }

PATH=$PATH:/usr/sbin:/sbin
umask 022
. "$root/testscripts/helpers.sh"
for part in programs machine use docker podman fake-vm qemu-disk qemu kubernetes kubernetes-api-server kubernetes-network; do
	. "$lab/setup/$part.sh"
done

# in_background NAME COMMAND... starts a server that ends with the lab at the latest. Its output goes to logs/NAME.
in_background() {
	setsid "${@:2}" >>"$run/logs/$1" 2>&1 </dev/null &
}

# function_in_background NAME FUNCTION does the same for a shell function, which Ctrl-C must not end either.
function_in_background() {
	(
		trap '' INT
		"$2"
	) >>"$run/logs/$1" 2>&1 </dev/null &
}

# wait_for NAME COMMAND... repeats the command until it succeeds. If it never does, the log of the server NAME is shown.
wait_for() {
	local deadline=$((SECONDS + ${start_timeout:-120}))
	until "${@:2}" >"$run/logs/last-attempt" 2>&1 </dev/null; do
		if [ $SECONDS -ge $deadline ]; then
			tail -n 30 "$run/logs/$1" "$run/logs/last-attempt" >&2
			die "$1 did not start"
		fi
		sleep 0.2
	done
}
