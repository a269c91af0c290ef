# shellcheck shell=bash disable=SC1090,SC2154
# A devcontainer's side of the entry script. The host writes its settings to devcontainer.sh:
#   agentbox_rooted       set if the remote user is root
#   agentbox_rights       what the caller then keeps of root's, as flags of setpriv
#   agentbox_starter_*    the container's user, who runs the entry points
#   agentbox_writable     the host folders in which root's files must become the caller's
#   agentbox_plain        a file to make if the user's shell sets nothing, which spares the next launch the probe
#   agentbox_steps F      calls F KEY create|start|attach AWAITED NAME [TITLE COUNT WORD...]... for each step
agentbox_become=/opt/agentbox/become agentbox_log=/tmp/devcontainer.log agentbox_vault=/home/agentbox/.devcontainer-values

agentbox_say() { printf 'agentbox: %s\n' "$*" >&2; }

agentbox_export() {
	local item
	for item; do
		if [[ $item == *=* ]]; then export "${item?}"; else unset "$item"; fi
	done 2>/dev/null
}

# A kept container holds on to its containerEnv, for a command that starts it without a session.
agentbox_secrets() {
	local i
	if [[ -z $agentbox_session && -f $agentbox_vault ]]; then
		mapfile -d '' agentbox_secrets <$agentbox_vault
	elif [[ -n $agentbox_kept && $EUID == "$agentbox_uid" ]] && { ((${#agentbox_secrets[@]})) || [[ -e $agentbox_vault ]]; }; then
		(umask 077 && printf '%s\0' "${agentbox_secrets[@]}" >$agentbox_vault) 2>/dev/null
	fi
	for i in "${!agentbox_secrets[@]}"; do printf -v "agentbox_secret_$i" %s "${agentbox_secrets[i]}"; done
	agentbox_container_env
	agentbox_export "${agentbox_list[@]}"
}

# They get a process group of their own and no terminal, as they start daemons.
agentbox_run_entrypoints() {
	local as=() line
	agentbox_entrypoints
	((${#agentbox_list[@]} + ${#agentbox_own_command[@]})) || return 0
	[[ $EUID != 0 || $agentbox_starter_uid == 0 ]] || as=("$agentbox_become" --reuid="$agentbox_starter_uid" --regid="$agentbox_starter_gid" --keep-groups)
	read -rt 30 < <(
		set -m
		(
			. "$agentbox_out/$agentbox_run.env"
			agentbox_secrets
			agentbox_entrypoints
			export HOME=$agentbox_starter_home
			exec 3>&1 </dev/null >>/tmp/devcontainer-entrypoints.log 2>&1
			for line in "${agentbox_list[@]}"; do "${as[@]}" /bin/sh -c "$line" 3>&-; done
			echo >&3
			((${#agentbox_own_command[@]} == 0)) || exec "${as[@]}" "${agentbox_own_command[@]}" 3>&-
		) </dev/null 2>/dev/null &
	)
}

# Runs before all else. Where the container starts as root, this is all that root does.
agentbox_enter() {
	if [[ -n ${agentbox_first+passed} ]]; then
		export -n agentbox_first
		return
	fi
	agentbox_first=
	if ((${#agentbox_command[@]})) && [[ $2 == main || ! -e $agentbox_memory.started ]]; then
		agentbox_first=1
		: >"$agentbox_memory.started"
		agentbox_run_entrypoints
	fi
	[[ $EUID == 0 && $agentbox_uid != 0 ]] || return 0

	local fd streams=() groups=$agentbox_gid
	for fd in "${GROUPS[@]}"; do [[ $fd == 0 && -z $agentbox_in_group_0 ]] || groups+=,$fd; done
	local as=("$agentbox_become" --reuid="$agentbox_uid" --regid="$agentbox_gid" --groups="$groups")
	local rights=("${agentbox_rights[@]}")
	if [[ -z $agentbox_rooted ]] || { [[ -n $agentbox_odd_runtime ]] && ! "${as[@]}" "${rights[@]}" "$BASH" -c : 2>/dev/null; }; then
		rights=(--inh-caps=-all)
		for fd in 0 1 2; do [[ ! -t $fd && ! -p /proc/$$/fd/$fd ]] || streams+=("/proc/$$/fd/$fd"); done
		PATH=/usr/bin:/bin:$PATH chown "$agentbox_uid" "${streams[@]}" 2>/dev/null
	fi
	agentbox_first=$agentbox_first exec "${as[@]}" "${rights[@]}" "$BASH" "$0" "$@"
}

# Takes over the variables that the user's shell sets. That shell must not get at the terminal.
agentbox_probe() {
	local file=$agentbox_memory.probe.$BASHPID apart=() item name plain=1
	[[ ! -e $agentbox_plain ]] || return 0
	[[ ! -t 0 ]] || ! type -P setsid >/dev/null || apart=(setsid)
	umask 077
	: >"$file"
	umask 022
	export AGENTBOX_SESSION_PATH=$PATH
	if ! read -rt 10 < <(
		"${apart[@]}" "$agentbox_shell" "$agentbox_probe" "cat /proc/self/environ >$file; exit" </dev/null &>/dev/null
		echo
	); then
		agentbox_say "$agentbox_shell took over 10 s to start, so its variables are not used (userEnvProbe)"
	fi
	mapfile -d '' agentbox_list <"$file"
	: >"$file"
	for item in "${agentbox_list[@]}"; do
		name=${item%%=*}
		[[ $name == [A-Za-z_]* && $name != *[!A-Za-z0-9_]* && " PWD OLDPWD SHLVL _ " != *" $name "* && $name != agentbox_* ]] || continue
		[[ ${!name+=${!name}} == "${item#"$name"}" ]] || plain=
		agentbox_export "$item"
	done
	[[ -z $plain || -z $agentbox_plain || ${#agentbox_list[@]} == 0 ]] || : >"$agentbox_plain"
}

agentbox_dev_environment() {
	local path=$PATH remote dir
	agentbox_secrets
	agentbox_remote_env
	remote=("${agentbox_list[@]}")
	[[ -z $agentbox_probe ]] || agentbox_probe
	agentbox_export "${remote[@]}"
	eval "$agentbox_handover" # the user's own variables win
	# Whatever has replaced PATH, the layer's tools and the agent stay on it.
	while [[ $path == *:* ]] && dir=${path##*:} path=${path%:*} || { dir=$path path= && [[ -n $dir ]]; }; do
		[[ $dir != /opt/agentbox/* && $dir != /home/agentbox/* || :$PATH: == *:$dir:* ]] || PATH+=:$dir
	done
	export AGENTBOX_SESSION_PATH=$PATH
}

# Makes the caller the owner of what root has written to the host's folders in this run.
agentbox_give_back() {
	local chown=(-exec chown -h "$agentbox_uid:$agentbox_gid" {} +)
	find "${agentbox_writable[@]}" -xdev ! -user "$agentbox_uid" -cnewer "$agentbox_out/$agentbox_run.pid" "${chown[@]}" ||
		find "${agentbox_writable[@]}" -xdev ! -user "$agentbox_uid" -newer "$agentbox_out/$agentbox_run.pid" "${chown[@]}"
} </dev/null &>/dev/null

# Runs a step's commands at the same time, and writes the failed ones' statuses and titles to $result.
agentbox_spawn() {
	local pids=() titles=() i report=$'\n'
	while (($#)); do
		[[ -e $3 ]] || type -P -- "$3" >/dev/null || { report+="127: $1"$'\n' && echo "$3: no such command" && shift $(($2 + 2)) && continue; }
		(trap - INT QUIT && exec "${as[@]}" "${@:3:$2}") &
		pids+=($!) titles+=("$1")
		shift $(($2 + 2))
	done
	for i in "${!pids[@]}"; do wait "${pids[i]}" || report+="$?: ${titles[i]}"$'\n'; done
	printf %s "$report" >"$result"
	printf '\036\n'
}

# Shows a step's output until it ends, or until it has run for $1 seconds. Whatever it leaves running
# writes to a file from then on, and not over the agent's screen.
agentbox_relay() {
	local line status deadline=$((SECONDS + $1))
	while IFS= read -rt 0.5 -u "$output" line; status=$?; ((status != 1)); do
		if [[ -s $result && ($line == *$'\036'* || $status != 0) ]]; then
			[[ ${line%$'\036'*} == '' ]] || printf '%s\n' "${line%$'\036'*}" >&2
			break
		fi
		((status == 0)) && line+=$'\n'
		printf %s "$line" >&2
		(($1 == 0 || SECONDS < deadline)) || break
	done
	if ((status != 1)); then (trap '' INT QUIT TSTP && exec cat <&"$output" >>$agentbox_log 2>/dev/null) & fi
}

agentbox_step() {
	local key=$1 when=$2 awaited=$3 name=$4 mark=$agentbox_memory.done.$1 patience=0 as=() output line failed=
	local result=$agentbox_memory.result.$key
	shift 4
	[[ " $agentbox_wanted " == *" $when "* ]] || return 0
	[[ $when != create ]] || mark=$agentbox_out/done.$key
	[[ ! -e $mark || $when == attach || ($when == start && -n $agentbox_first) ]] || return 0
	[[ -n $awaited ]] || if [[ -e $agentbox_out/lingers.$key ]]; then patience=2; else patience=30; fi
	local agentbox_as_root=''
	if [[ -n $agentbox_rooted && $EUID != 0 ]]; then
		while read -r line; do [[ $line != CapAmb:*[1-9a-f]* ]] || agentbox_as_root=1; done </proc/self/status
	fi
	[[ -z $agentbox_as_root ]] || as=("$agentbox_become" --reuid=0 --regid=0 --keep-groups --inh-caps=-all --securebits=-no_setuid_fixup)

	agentbox_stage lifecycle
	for ((line = 1; line <= $#; line += ${*:line+1:1} + 2)); do agentbox_say "$name: ${!line}"; done
	: >"$result"
	agentbox_let_clock_pass "$agentbox_out/$agentbox_run.pid"
	exec {output}< <(agentbox_spawn "$@" </dev/null 2>&1)
	agentbox_relay $patience
	exec {output}<&-
	if [[ -n $agentbox_as_root ]]; then
		if [[ $when == create ]]; then agentbox_give_back; else agentbox_give_back & fi
	fi
	if [[ ! -s $result && $patience != 0 ]]; then
		agentbox_say "$name is still running, and goes on in the background; its output is in $agentbox_log"
		: >"$agentbox_out/lingers.$key"
	elif [[ ! -s $result ]]; then
		echo '137: it was killed' >"$result"
	elif [[ -e $agentbox_out/lingers.$key ]]; then
		rm -f "$agentbox_out/lingers.$key"
	fi
	while IFS= read -r line; do
		if [[ $when == attach && $line == 127:* ]]; then # as with `code README.md`, which needs an editor
			printf 'warning: %s failed with status %s\n' "$name" "$line" >&2
			continue
		fi
		[[ -z $line ]] || { printf 'error: %s failed with status %s\n' "$name" "$line" >&2 && failed=1; }
	done <"$result"
	[[ -z $failed ]] && : >"$mark"
}

agentbox_is_done() { [[ $2 != create || -e $agentbox_out/done.$1 ]]; }

agentbox_offer_shell() {
	local answer
	agentbox_stage failed
	if [[ -n $agentbox_may_ask ]] && read -rp 'agentbox: open a shell in the box to look into it? [Y/n] ' answer && [[ $answer != [nN]* ]]; then
		agentbox_terminal
		"$BASH" -i
	fi
	exit 1
}

# Sets the environment, and runs the lifecycle commands that are due.
agentbox_lifecycle() {
	local agentbox_wanted=''
	[[ -z $agentbox_logged ]] || exec {agentbox_stderr}>&2 2>>"$agentbox_out/$agentbox_run.log"
	if [[ -n $agentbox_no_lifecycle ]]; then
		:
	elif [[ -z $agentbox_session ]]; then
		[[ -z $agentbox_first ]] || ! agentbox_steps agentbox_is_done || agentbox_wanted=start
	else
		agentbox_wanted='start attach'
		# In a subshell, since they may change what the user's shell sets.
		agentbox_steps agentbox_is_done || (
			agentbox_dev_environment
			agentbox_wanted=create agentbox_steps agentbox_step || agentbox_offer_shell
		) || exit
	fi
	agentbox_dev_environment
	agentbox_steps agentbox_step || [[ -z $agentbox_session ]] || agentbox_offer_shell
	[[ -z $agentbox_logged ]] || exec 2>&"$agentbox_stderr" {agentbox_stderr}>&-
}
