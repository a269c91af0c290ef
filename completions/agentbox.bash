# Completion for agentbox in bash.
_agentbox() {
	local line=${COMP_LINE:0:COMP_POINT} words candidate head
	# COMP_WORDS is split at = and :, so read the line afresh. Without -r, "a\ b" is one word.
	# shellcheck disable=SC2162
	IFS=$' \t' read -a words <<<"$line"
	[[ $line == *[^\\][[:space:]] ]] && words+=("")
	# bash replaces only what follows the last of those characters.
	head=${words[${#words[@]} - 1]}
	head=${head%"${head##*[=:]}"}
	[[ $COMP_WORDBREAKS == *"${head: -1}"* ]] || head=

	COMPREPLY=()
	while IFS=$'\t' read -r candidate _; do
		printf -v candidate %q "${candidate#"$head"}"
		[[ $candidate == '\~/'* ]] && candidate=${candidate#\\}
		[[ $candidate == */ ]] || candidate+=' '
		COMPREPLY+=("$candidate")
	done < <("$1" completion bash --complete -- "${words[@]:1}" 2>/dev/null)
}
complete -o nospace -F _agentbox agentbox
