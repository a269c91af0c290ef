#!/usr/bin/env bash
# Runs, tests, benchmarks or packages agentbox from a checkout, setting up what is missing first.
set -euo pipefail

root=$(cd "$(dirname "$0")" && pwd)
reference_version=0.91.0
goreleaser_version=2.11.2
test_user=agentbox-test
registry_answers=true
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
# shellcheck source=testscripts/helpers.sh
. "$root/testscripts/helpers.sh"

# Root cannot stand in for a user of rootless podman, so it tests through an ordinary account.
as_tester() {
	is_root || { "$@"; return; }
	(cd "$scratch" && runuser -u $test_user -g $test_user -G docker -- env -u XDG_RUNTIME_DIR \
		-u XDG_CONFIG_HOME -u XDG_DATA_HOME -u XDG_CACHE_HOME -u XDG_STATE_HOME -u TMPDIR "$@")
}

# as_root_with_cache COMMAND... keeps the two variables that sudo would otherwise change.
as_root_with_cache() { as_root env "PATH=$PATH" "AGENTBOX_LAB_CACHE=$cache" "$@"; }

start_docker() {
	docker info >/dev/null 2>&1 && return
	need dockerd:docker.io iptables
	say "starting the docker daemon"
	if [ -d /run/systemd/system ]; then
		as_root systemctl start docker
	else
		as_root sh -c 'PATH=$PATH:/usr/sbin setsid dockerd >>/var/log/dockerd.log 2>&1 </dev/null &'
	fi
	for _ in $(seq 120); do docker info >/dev/null 2>&1 && return; sleep 0.5; done
	die "docker does not answer: read /var/log/dockerd.log, and check that you are in the docker group"
}

# configure_podman RUNNER writes settings for a podman that has none and has never been used.
configure_podman() {
	# shellcheck disable=SC2016
	"$1" sh -c '
		dir=${XDG_CONFIG_HOME:-$HOME/.config}/containers store=${XDG_DATA_HOME:-$HOME/.local/share}/containers/storage
		[ "$(id -u)" != 0 ] || dir=/etc/containers store=/var/lib/containers/storage
		write() { [ -e "$dir/$1" ] || { echo "dev.sh: writing $dir/$1" >&2; mkdir -p "$dir"; printf "$2" >"$dir/$1"; }; }
		# Without cgroup v2, crun refuses to start, and the default limits can exceed the hard ones.
		[ -e /sys/fs/cgroup/cgroup.controllers ] || [ -e /etc/containers/containers.conf ] || write containers.conf \
			"[engine]\nruntime = \"runc\"\n[containers]\ndefault_ulimits = [\"nofile=4096:4096\", \"nproc=4096:4096\"]\n"
		# Rootless podman 4 otherwise picks vfs, which copies the image at every start.
		[ "$(id -u)" = 0 ] || [ -e "$store" ] || write storage.conf "[storage]\ndriver = \"overlay\"\n"'
}

install_podman() {
	has podman && return
	need podman runc newuidmap:uidmap
	configure_podman env
}

# get_base_image RUNNER ENGINE
get_base_image() {
	"$@" image inspect "$base_image" >/dev/null 2>&1 && return
	if $registry_answers; then
		say "pulling $base_image with $2"
		"$@" pull -q "$base_image" >&2 && return
		registry_answers=false
	fi
	[ -e "$base_archive.complete" ] || as_root_with_cache "$root/dev.sh" base-image-stand-in
	import_base_archive "$@"
}

# get_service_images builds each image with docker, and copies it to podman.
get_service_images() {
	local name image
	for name in postgres redis; do
		image=localhost/agentbox-test-$name:1
		if ! docker image inspect $image >/dev/null 2>&1; then
			say "building $image from Debian's packages"
			docker build --quiet --network=host --build-arg "BASE=$base_image" --tag $image "$root/testscripts/images/$name" >&2
		fi
		as_tester podman image exists $image || docker save $image | as_tester podman load --quiet >&2
	done
}

# from_conda PROGRAM [VERSION] fails where there is no micromamba.
from_conda() {
	has micromamba && micromamba create -q -y -p "$scratch/$1" -c conda-forge "$1${2:+=$2}" >&2 &&
		as_root install "$scratch/$1/bin/$1" /usr/local/bin/
}

install_reference_cli() {
	[ "$(devcontainer --version 2>/dev/null)" != $reference_version ] || return 0
	need npm
	say "installing @devcontainers/cli $reference_version, to compare with"
	(cd "$scratch" && npm pack --silent @devcontainers/cli@$reference_version >/dev/null)
	as_root "$(command -v npm)" install --silent --global --prefix /usr/local "$scratch"/devcontainers-cli-*.tgz
}

# provide_released_program builds the last release from the history, for the tests of an upgrade.
provide_released_program() {
	local folder status=0 not_in_history=3
	export AGENTBOX_TEST_RELEASED_BINARY=
	folder=$("$root/testscripts/released/build.sh") || status=$?
	if [ $status = 0 ]; then
		AGENTBOX_TEST_RELEASED_BINARY=$scratch/agentbox-released
		cp "$folder/agentbox" "$AGENTBOX_TEST_RELEASED_BINARY"
	elif [ $status = $not_in_history ] && [ -z "${CI:-}" ]; then
		say "skipping the tests of an upgrade from the last release"
	else
		die "could not build the last release, which the tests of an upgrade need"
	fi
}

# release [URL] fills dist/release. The formula downloads from URL.
release() {
	local goreleaser=(goreleaser) version
	has goreleaser || from_conda goreleaser $goreleaser_version || goreleaser=(go run "github.com/goreleaser/goreleaser/v2@v$goreleaser_version")
	cd "$root"
	version=$(git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null || echo "v0.0.0-dev.g$(git rev-parse --short HEAD)")
	build "$scratch/agentbox"
	mkdir -p bin
	"$scratch/agentbox" help --format man | tee bin/agentbox.1 | gzip -n >bin/agentbox.1.gz
	RELEASE_VERSION=${version#v} RELEASE_URL=${1:-file://$root/dist/release} "${goreleaser[@]}" release --clean --snapshot >"$scratch/release.log" 2>&1 ||
		{ cat "$scratch/release.log" >&2; die "goreleaser failed"; }
	mkdir dist/release
	mv dist/*.{tar.gz,deb,rpm} dist/checksums.txt dist/homebrew/agentbox.rb dist/release
	cp install.sh dist/release
	say "the release is in $root/dist/release"
}

set_up_one_engine() {
	need git
	if ! podman info >/dev/null 2>&1 && ! docker info >/dev/null 2>&1; then
		if has dockerd; then start_docker; else install_podman; fi
	fi
	local engine found=
	for engine in podman docker; do
		$engine info >/dev/null 2>&1 || continue
		get_base_image env $engine
		found=1
	done
	[ -n "$found" ] || die "no container engine works here: run 'podman info' to see why"
}

set_up_both_engines() {
	need git gcc git-lfs zsh fish docker-registry busybox:busybox-static pgrep:procps catatonit runsc gnome-keyring-daemon:gnome-keyring dbus-run-session:dbus sshd:openssh-server
	need ssh:openssh-client Xvfb:xvfb xclip dunst notify-send:libnotify-bin
	# Debian's compose is the outdated first version.
	has docker-compose || from_conda docker-compose || need docker-compose
	has ntfy || from_conda ntfy || need ntfy
	has gh || from_conda gh || need gh
	has glab || from_conda glab || need glab
	install_reference_cli
	install_podman
	start_docker
	if is_root; then
		if ! id $test_user >/dev/null 2>&1; then
			say "adding the user $test_user, to run rootless podman"
			useradd --create-home --user-group --key UID_MIN=4242 $test_user
		fi
		configure_podman as_tester
	fi
	get_base_image env docker
	get_base_image as_tester podman
	get_service_images
}

# run_unit_tests runs all tests that need no engine, also the long ones that -short leaves out.
# It adds the race detector for --ci and --all. The scripts run without the detector, which would slow down each command in them.
run_unit_tests() {
	say "running the unit tests"
	local go_test=(go test)
	[ -z "${AGENTBOX_TEST_CI:-}${AGENTBOX_TEST_ALL:-}" ] || go_test=(env CGO_ENABLED=1 go test -race)
	# shellcheck disable=SC2046
	"${go_test[@]}" $(go list ./... | grep -v /testscripts)
	# In testscripts, -short also leaves out the tests that need an engine.
	go test -short -skip '^TestCLI$' ./testscripts/...
	go test -run '^Test(CLI|CompatibleCommands)$' ./testscripts
}

command=${1:-}
[ $# -eq 0 ] || shift
case $command in
run)
	set_up_one_engine
	build "$root/bin/agentbox"
	rm -rf "$scratch"
	exec "$root/bin/agentbox" "$@"
	;;
test)
	while [ $# -gt 0 ]; do
		case $1 in
		--ci) export AGENTBOX_TEST_CI=1 ;;
		--all) export AGENTBOX_TEST_ALL=1 ;;
		*) break ;;
		esac
		shift
	done
	set_up_both_engines
	cd "$root"
	if [ $# -eq 0 ]; then
		run_unit_tests | grep -v 'no test files'
	fi
	say "running the scripts on podman and docker"
	build "$scratch/agentbox"
	go test -c -o "$scratch/scripts.test" ./testscripts
	provide_released_program
	cp -r testscripts/{engine,gate,release,released,root} "$scratch"
	chmod -R a+rX "$scratch"
	cd "$scratch"
	export AGENTBOX_TEST_BINARY=$scratch/agentbox AGENTBOX_TEST_REQUIRE_ENGINES=1
	as_tester ./scripts.test -test.timeout=45m -test.parallel=$(($(getconf _NPROCESSORS_ONLN) + 1)) -test.run='^Test(Engine|Gate)' "$@"
	is_root && [ $# -eq 0 ] || exit 0
	./scripts.test -test.run='^TestRoot'
	if [ -n "${AGENTBOX_TEST_ALL:-}" ]; then
		(release)
		AGENTBOX_TEST_CHECKOUT=$root ./scripts.test -test.run='^TestRelease'
	fi
	;;
lab)
	as_root_with_cache "$root/testscripts/lab/lab.sh" "$@"
	;;
bench)
	(cd "$root" && go build -o "$scratch/bench" ./testscripts/bench)
	if [ "${1:-}" = kubernetes ]; then
		"$root/dev.sh" lab kubernetes -- "$scratch/bench" -only kubernetes "${@:2}"
		exit
	fi
	if [ "${1:-}" = vm ]; then
		# The engine sees only the user's home, so the projects go there.
		# shellcheck disable=SC2016
		in_home=(sh -c 'TMPDIR=$HOME exec "$@"' sh "$scratch/bench" -only start) status=0
		"$root/dev.sh" lab vm-podman/new-client -- "${in_home[@]}" -engines podman "${@:2}" || status=$?
		"$root/dev.sh" lab vm-docker/plain -- "${in_home[@]}" -engines docker "${@:2}" || status=$?
		exit $status
	fi
	set_up_both_engines
	# Measure a copy, as users install one. Linux counts about 3 MB more as resident when a program comes straight from the linker.
	build "$scratch/built"
	install "$scratch/built" "$scratch/agentbox"
	as_tester "$scratch/bench" -binary "$scratch/agentbox" "$@"
	;;
release)
	release "$@"
	;;
setup)
	set_up_both_engines
	;;
base-image-stand-in) # get_base_image runs this as root
	umask 022
	provide_base_archive
	;;
*)
	die "usage: dev.sh run [AGENTBOX ARGS] | test [--ci|--all] [-test.run=PATTERN] | lab NAME [OPTIONS] | bench [vm|kubernetes] [FLAGS] | release [URL] | setup"
	;;
esac
