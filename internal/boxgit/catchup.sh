# shellcheck shell=bash
# The box's side of `agentbox sync`. The arguments are the file for the result, the checkout, and then one of these:
#   at COMMIT ARGUMENT...   run git with those arguments, if HEAD is at that commit
#   abort                   end the rebase or merge
#   check                   only look for conflicts
# The result is a word on a line of its own, and then the files that conflict or what git has said.
result=$1
cd "$2" || exit
shift 2

git() { command git -c core.hooksPath=/dev/null -c core.quotePath=false "$@"; }
conflicts() { git diff-files --name-only --diff-filter=U; }
unfinished() {
	local dir
	dir=$(git rev-parse --git-dir)
	if [[ -d $dir/rebase-merge || -d $dir/rebase-apply ]]; then
		echo rebase
	elif [[ -e $dir/MERGE_HEAD ]]; then
		echo merge
	fi
}
report() { printf '%s\n' "$@" >"$result"; exit 0; }

if [[ $1 == abort ]]; then
	operation=$(unfinished)
	if [[ -n $operation ]]; then
		git "$operation" --abort &>/dev/null # if this fails, the checkpoint still puts everything back
	elif [[ -z $(conflicts) ]]; then
		report clean
	elif [[ $(git log -g -1 --format=%gs refs/stash) == autostash ]]; then
		git stash drop --quiet
	fi
	report conflict
fi

[[ -z $(conflicts) ]] || report earlier "$(conflicts)"
[[ $1 != check ]] || report clean
[[ $(git rev-parse HEAD) == "$2" ]] || report failed "The box has left its work for branch $(git branch --show-current). Switch back there."
shift 2
said=$(GIT_EDITOR=true git "$@" 2>&1)
status=$?
operation=$(unfinished)
if [[ -n $(conflicts) ]]; then
	[[ -n $operation ]] || report uncommitted "$(conflicts)"
	report conflict "$(conflicts)"
fi
[[ -z $operation ]] || git "$operation" --abort
((status == 0)) || report failed "$said"
report clean
