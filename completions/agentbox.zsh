#compdef agentbox
# Completion for agentbox in zsh.
_agentbox() {
	local line word help
	local -a described folders
	for line in ${(f)"$(${words[1]} completion zsh --complete -- "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"}; do
		word=${line%%$'\t'*} help=${line#*$'\t'}
		[[ $PREFIX == '~/'* ]] && word=${word#\~/}
		if [[ $word == */ ]]; then
			folders+=("$word")
		else
			described+=("${${word//\\/\\\\}//:/\\:}${help:+:$help}")
		fi
	done
	compset -P '\~/'
	_describe agentbox described
	compadd -S '' -a folders
}

if [[ ${funcstack[1]} == _agentbox ]]; then
	_agentbox "$@"
else
	compdef _agentbox agentbox
fi
