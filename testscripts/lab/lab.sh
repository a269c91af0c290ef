#!/usr/bin/env bash
# `./dev.sh lab` runs this as root. It installs what an environment needs, and runs session.sh for each variant in new namespaces.
# shellcheck disable=SC2154
set -euo pipefail
# shellcheck source=setup/common.sh
. "$(dirname "$0")/setup/common.sh"

usage() {
	cat >&2 <<-END
		usage: dev.sh lab NAME[/VARIANT] [--fresh] [--join] [--all] [-test.FLAG...]
		       dev.sh lab NAME[/VARIANT] [--fresh] [--join] -- COMMAND...
		       dev.sh lab NAME[/VARIANT] [--fresh] --stay
		       dev.sh lab NAME --install

		  --fresh    discard the images that earlier runs have built
		  --all      also run the slower scripts that the environment has
		  --stay     start the environment, and keep it until this command is interrupted
		  --join     use the environment that --stay has started from this checkout
		  --install  only download the environment's programs

		The environments and their variants:
	END
	local file
	for file in "$lab"/environments/*.sh; do
		# shellcheck disable=SC1090
		(. "$file" && printf '  %-17s%s\n' "$(basename "$file" .sh)" "${variants[*]}" >&2)
	done
	exit 2
}

read_arguments() {
	local variant
	IFS=/ read -r name variant <<<"${1:-}"
	[ -e "$lab/environments/$name.sh" ] || usage
	# shellcheck disable=SC1090
	. "$lab/environments/$name.sh"
	if [ -n "$variant" ]; then
		[[ " ${variants[*]} " == *" $variant "* ]] || die "$name has no variant $variant, only these: ${variants[*]}"
		variants=("$variant")
	fi
	shift
	mode=scenarios fresh=false join=false arguments=()
	while [ $# -gt 0 ]; do
		case $1 in
		--fresh) fresh=true ;;
		--join) join=true ;;
		--all) export AGENTBOX_TEST_ALL=1 ;;
		--install) mode=install ;;
		--stay) mode=stay ;;
		-test.*) arguments+=("$1") ;;
		--)
			[ $# -gt 1 ] || usage
			mode=command arguments=("${@:2}")
			break
			;;
		*) usage ;;
		esac
		shift
	done
	if $join && { $fresh || [ "$mode" = stay ]; }; then
		die "--join uses a running environment, so it goes with neither --fresh nor --stay"
	fi
}

# build_programs fills $build with what the lab's user runs. That user may be unable to read the checkout.
build_programs() {
	mkdir -p "$cache/builds"
	build=$(mktemp -d "$cache/builds/XXXXXX")
	export build
	mkdir "$build/bin"
	if [ -n "${AGENTBOX_TEST_BINARY:-}" ]; then
		install "$AGENTBOX_TEST_BINARY" "$build/bin/agentbox"
	else
		build "$build/bin/agentbox"
	fi
	if [ "$mode" = scenarios ]; then
		CGO_ENABLED=0 go test -C "$root" -trimpath -c -o "$build/scripts.test" ./testscripts
		cp -r "$root/testscripts" "$build"
	fi
	chmod -R a+rX "$build"
}

# take_slot KIND locks a folder that no other lab is using. Its store/ keeps an engine's images between runs, and its run/ does not last.
take_slot() {
	local number=1
	mkdir -p "$cache/slots"
	while exec 8>"$cache/slots/$1-$number.lock" && ! flock --nonblock 8; do
		number=$((number + 1))
	done
	export store=$cache/slots/$1-$number/store run=$cache/slots/$1-$number/run cgroup=agentbox-lab-$1-$number
	has_slot=true
	# A lab that was killed may have left containers or half an image.
	if $fresh || [ ! -e "$store/stopped-cleanly" ]; then
		rm -rf "$store"
	fi
	rm -rf "$run" "$store/stopped-cleanly"
	mkdir -p "$store" "$run/logs"
}

release_slot() {
	$has_slot || return 0
	rm -rf "$run"
	find /sys/fs/cgroup -depth -type d \( -path "*/$cgroup" -o -path "*/$cgroup/*" \) -delete 2>/dev/null || true
	exec 8>&-
	has_slot=false
}

# run_variant VARIANT. When the first process of the new namespaces ends, the kernel removes their processes, mounts and network.
run_variant() (
	echo "$BASHPID" >"$run/pid"
	outer_network_fd=7 exec setpriv --pdeathsig KILL unshare --mount --net --pid --fork --kill-child --mount-proc \
		tini -- "$lab/session.sh" "$name" "$1" "$mode" "${arguments[@]}" 7</proc/self/ns/net
)

# join_variant VARIANT enters the namespaces of the lab that is staying for this checkout.
join_variant() {
	local file pid
	for file in "$cache"/slots/*/run/staying; do
		grep -qsxF "$name/$1 $root" "$file" || continue
		export run=${file%/staying}
		# A lab that was killed leaves its files, but not its lock.
		! flock --nonblock "${run%/run}.lock" true || continue
		pid=$(cat "$run/pid")
		nsenter --target "$pid" --mount --net --pid="/proc/$pid/ns/pid_for_children" "$lab/join.sh" "$mode" "${arguments[@]}"
		return
	done
	die "$name/$1 is not running: start it with \`./dev.sh lab $name/$1 --stay\`, and wait until it says that it stays"
}

main() {
	read_arguments "$@"
	scratch=$(mktemp -d)
	has_slot=false build=
	trap 'release_slot; rm -rf "$scratch" "$build"' EXIT
	if $join; then
		build_programs
		join_variant "${variants[0]}"
		exit
	fi
	install_basics
	install_environment
	[ "$mode" != install ] || exit 0
	build_programs

	[ "$mode" = scenarios ] || variants=("${variants[0]}")
	status=0
	for variant in "${variants[@]}"; do
		take_slot "$(store_kind "$variant")"
		run_variant "$variant" || status=$?
		release_slot
		[ "$status" != "$interrupted" ] || break
	done
	exit "$status"
}

main "$@"
