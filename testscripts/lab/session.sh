#!/usr/bin/env bash
# session.sh NAME VARIANT scenarios|command|stay [ARGUMENT...]
# Starts one variant of an environment, uses it and stops it. Only lab.sh runs this, in namespaces that it has made.
#
# A file in environments/ sets $variants, and has these functions:
#   install_environment          downloads its programs, outside the namespaces
#   store_kind VARIANT           names the kind of image store, so that environments with the same engine share their images
#   start_environment VARIANT    starts the engine, and sets $engine and those of the variables below that it needs
#   stop_environment             stops the engine so that its store can be used again
# shellcheck disable=SC2154,SC2034
set -euo pipefail
# shellcheck source=setup/common.sh
. "$(dirname "$0")/setup/common.sh"
if [ $PPID != 1 ] || [ -z "${outer_network_fd:-}" ]; then
	die "run this through ./dev.sh lab"
fi

name=$1 variant=$2 mode=$3
shift 3
traits=()       # See lab_test.go.
test_flags=()   # These go to the test program.
slower_scripts= # This pattern names the scripts of testscripts/engine that --all adds.
# shellcheck disable=SC1090
. "$lab/environments/$name.sh"

print_versions() {
	local versions
	versions=$(as_user "$engine" version --format 'client {{.Client.Version}}{{with .Server}}, server {{.Version}}{{end}}' 2>/dev/null)
	say "$name/$variant started in $SECONDS s: $engine $versions; $(as_user git --version)"
}

# stay lets join.sh use the environment, until the user interrupts or the file $run/staying is removed.
stay() {
	declare -p name variant engine traits test_flags slower_scripts user_variables on_user_machine >"$run/variables"
	echo "$name/$variant $root" >"$run/staying"
	say "$name/$variant stays: use it with --join, and end it with Ctrl-C or \`rm $run/staying\`"
	while [ -e "$run/staying" ] && sleep 1; do :; done
	rm -f "$run/staying"
}

# stop leaves only images in the store.
stop() {
	as_user "$engine" ps --all --quiet 2>/dev/null | as_user xargs --no-run-if-empty "$engine" rm --force >/dev/null
	as_user "$engine" volume ls --quiet 2>/dev/null | as_user xargs --no-run-if-empty "$engine" volume rm --force >/dev/null
	as_user "$engine" network prune --force >/dev/null 2>&1
	stop_environment
	touch "$store/stopped-cleanly"
}

cd /
make_network
make_private_folders
make_user
make_path
start_environment "$variant"
provide_base_image
print_versions

# Ctrl-C ends the user's command, and this script goes on to stop the engine.
trap : INT
status=0
if [ "$mode" = stay ]; then
	stay
else
	use_environment "$mode" "$@" || status=$?
fi
stop
exit $status
