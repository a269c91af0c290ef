#!/bin/sh
# With --hooks, the box's git runs this script under the name of each commit hook, at the top of the checkout.
# The script finds out how the project keeps its hooks, and runs the project's hook of the same name.
hook=${0##*/}

# fail_for_lack_of WHAT refuses the commit in those hooks that `git commit --no-verify` skips, so that there is a way past it.
fail_for_lack_of() {
	case $hook in pre-commit | pre-merge-commit | commit-msg) ;; *) exit 0 ;; esac
	echo "agentbox: the project's $hook hook needs $1, which this box lacks" >&2
	echo "hint: install it in the box, for good in .agentbox/setup.sh; or launch the box with --no-hooks" >&2
	exit 1
}

# run_hook COMMAND... ends the script with the command's status. A shell gives 127 for a program that it cannot find.
run_hook() {
	"$@"
	status=$?
	[ $status != 127 ] || fail_for_lack_of "the program named above"
	exit $status
}

# run_folder FOLDER ARGUMENTS... runs a hook as git would.
run_folder() {
	file=$1/$hook
	shift
	[ -f "$file" ] || exit 0
	[ ! -x "$file" ] || run_hook "$file" "$@"
	echo "agentbox: the hook $file is not run, as it is not executable" >&2
	exit 0
}

# run_husky FOLDER ARGUMENTS... does without the subfolder _ if need be, since only husky's installation makes that.
run_husky() {
	folder=$1
	shift
	[ -f "$folder/$hook" ] && [ "${HUSKY-}" != 0 ] || exit 0
	[ ! -x "$folder/_/$hook" ] || run_hook "$folder/_/$hook" "$@"
	PATH=$PWD/node_modules/.bin:$PATH
	# A hook for husky 8 or earlier begins by reading _/husky.sh.
	run_hook sh -ec "$(sed 's,^\. .*/_/husky\.sh.*,,' "$folder/$hook")" "$folder/$hook" "$@"
}

# run_tool PROGRAM ARGUMENTS... also finds a program among the project's own dependencies.
run_tool() {
	PATH=$PATH:$PWD/node_modules/.bin:$PWD/.venv/bin
	command -v "$1" >/dev/null || fail_for_lack_of "$1"
	run_hook "$@"
}

# pre_commit_installs succeeds if `pre-commit install` would install this hook.
pre_commit_installs() {
	types=$(sed -n 's/#.*//; /^default_install_hook_types:/,/^[a-z]/{ /^default_install_hook_types:/p; /^[a-z]/!p; }' .pre-commit-config.yaml)
	echo "${types:-pre-commit}" | grep -Eq "(^|[^a-z-])$hook([^a-z-]|\$)"
}

# A folder that was named in the box, as by the project's set-up, comes before the one that the host's git uses.
named=$(git config --local core.hooksPath || git config agentbox.hooksPath)
for folder in "${named%/}" .husky .githooks; do
	case $folder in
	.husky | */.husky | .husky/_ | */.husky/_) [ ! -d "${folder%/_}" ] || run_husky "${folder%/_}" "$@" ;;
	"${0%/*}") ;; # this script's own folder
	*) [ ! -d "$folder" ] || run_folder "$folder" "$@" ;;
	esac
done
for name in lefthook .lefthook .config/lefthook; do
	for extension in yml yaml toml json jsonc; do
		[ ! -f $name.$extension ] || run_tool lefthook run --no-auto-install "$hook" "$@"
	done
done
if [ -f .pre-commit-config.yaml ]; then
	pre_commit_installs || exit 0
	run_tool pre-commit hook-impl --config=.pre-commit-config.yaml --hook-type="$hook" --hook-dir="${0%/*}" -- "$@"
fi
# Any other tool has put its hooks into the box's own git dir.
run_folder "$(git rev-parse --git-common-dir)/hooks" "$@"
