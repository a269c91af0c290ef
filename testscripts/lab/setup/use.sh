# shellcheck shell=bash disable=SC2154
# Runs the scenarios, or a command, in an environment that has started.

# use_environment scenarios|command [ARGUMENT...]
use_environment() {
	local status=0 started=$SECONDS
	if [ "$1" = command ]; then
		as_user env --chdir "$home" "${@:2}"
		return
	fi
	run_scenarios "${@:2}" || status=$?
	say "$name/$variant: the scenarios took $((SECONDS - started)) s and ended with status $status"
	return $status
}

# run_scenarios [-test.FLAG...] puts the scripts' folders in the home, which is all that a VM shares.
run_scenarios() {
	local box_reaches_host_at=127.0.0.1 tests='^TestLab(Contract)?$'
	[[ " ${traits[*]} " != *" own-loopback "* ]] || box_reaches_host_at=$host_address
	[ -z "${AGENTBOX_TEST_ALL:-}" ] || [ -z "$slower_scripts" ] || tests+="|^TestEngine$/^$engine$/^($slower_scripts)$"
	as_user mkdir -p "$home/tmp"
	as_user "TMPDIR=$home/tmp" "AGENTBOX_TEST_BINARY=$build/bin/agentbox" AGENTBOX_TEST_REQUIRE_ENGINES=1 AGENTBOX_TEST_CI=1 "AGENTBOX_TEST_ALL=${AGENTBOX_TEST_ALL:-}" \
		"AGENTBOX_LAB_ENGINE=$engine" "AGENTBOX_LAB_TRAITS=${traits[*]}" "AGENTBOX_LAB_HOST_ADDRESS=$box_reaches_host_at" \
		env --chdir "$build/testscripts" "$build/scripts.test" -test.timeout=45m "-test.run=$tests" "${test_flags[@]}" "$@"
}
