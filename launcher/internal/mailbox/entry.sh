# shellcheck shell=bash disable=SC1090,SC2154
# The first program of every run in a box. Its argument names a file in the inbox that says what
# to run. It leaves its process id, the command's status and a report on git in the outbox.
#
# It is bash, not sh: the command must run in the background for signals to be passed on, and
# dash and busybox leave SIGINT ignored there for good.
agentbox_in=/.agentbox/in agentbox_out=/.agentbox/out agentbox_memory=/dev/shm/.agentbox agentbox_stand_ins=/.agentbox/guest/bin
[[ ! -d /.agentbox/memory ]] || agentbox_memory=/.agentbox/memory/run

# A kept container waits here between sessions. A line typed on its terminal starts the next one.
agentbox_idle() {
	trap 'exit 0' TERM HUP INT
	[[ -e $agentbox_out/idle ]] || : >$agentbox_out/idle
	if [[ -t 0 ]]; then
		stty -echo
		read -r <&0 &
		wait $! && stty echo && exec "$BASH" "$0" main woken
	fi
	while :; do
		sleep 86400 &
		wait $!
	done
}

# Waits while a folder of the inbox has a mark. The host holds the box in that way while it is still preparing the session,
# and while it saves the result of the project's set-up or restores a saved one.
agentbox_wait_for_host() {
	local deadline=$((SECONDS + 600)) marks
	# A pattern reads the folder anew, where a VM's file sharing could go on reporting a name that has gone.
	while marks=("$agentbox_in/$1"/*) && [[ ${marks[0]-*} != *'*' ]]; do
		((SECONDS < deadline)) || { echo "error: the box has waited ten minutes for agentbox; launch it again" >&2 && exit 1; }
		PATH=/usr/bin:/bin:$PATH sleep 0.02 # this may run as root, and the image's PATH may begin in the workspace
	done
}

# Returns once a new file is newer than the file $1, so that `find -cnewer` will see all that is written from now on.
# Files get their times from a clock that moves only every few milliseconds. If the file system's times are
# coarser than that, this gives up after ten tries.
agentbox_let_clock_pass() {
	local tries
	for ((tries = 0; tries < 10; tries++)); do
		: >|"$1.now"
		[[ ! $1.now -nt $1 ]] || return 0
		PATH=/usr/bin:/bin:$PATH sleep 0.002
	done
}

# The engine sets the size a moment too late for a program that reads it at once.
agentbox_terminal() {
	stty rows "$agentbox_rows" cols "$agentbox_columns" 2>/dev/null
	local dir
	for dir in /usr/share/terminfo /lib/terminfo /etc/terminfo "$HOME/.terminfo"; do
		[[ -e $dir/${agentbox_term:0:1}/$agentbox_term ]] && export TERM=$agentbox_term && return
	done
	export TERM=xterm-256color
}

# A session makes the environment; commands that join it get the same one.
agentbox_environment() {
	if [[ -z $agentbox_session && -s $agentbox_memory.env ]]; then
		# In a function, a plain "declare -x" would make locals.
		eval "declare() { builtin declare -g \"\$@\"; }; $(<$agentbox_memory.env)" 2>/dev/null
		return
	fi
	export LANG=${LANG:-C.UTF-8} SHELL=${SHELL:-/bin/bash}
	if [[ -d /.agentbox/tools ]]; then
		PATH=$PATH:/.agentbox/tools/bin
		mkdir -p "$TMPDIR"
	fi
	[[ ! -d $agentbox_stand_ins ]] || export BROWSER=${BROWSER:-$agentbox_stand_ins/xdg-open}
	eval "$agentbox_handover"
	[[ ! -S $agentbox_memory.ssh-agent ]] || export SSH_AUTH_SOCK=$agentbox_memory.ssh-agent
	if [[ -e $agentbox_in/project.sh ]]; then
		. $agentbox_in/project.sh
		agentbox_caches
		agentbox_wait_for_host restoring
	fi
	umask 077
	printf '%s\n' "$agentbox_pre_start" >$agentbox_memory.pre_start.sh
	: >$agentbox_memory.env
	umask 022
	[[ -z $agentbox_folder ]] || agentbox_lifecycle
	[[ ! -d $agentbox_in/gate ]] || PATH=$PATH:$agentbox_in/gate
	[[ ! -d $agentbox_in/bin ]] || PATH=$PATH:$agentbox_in/bin
	[[ ! -d $agentbox_stand_ins ]] || PATH=$PATH:$agentbox_stand_ins
	if [[ -n ${agentbox_pre_start-} ]]; then
		agentbox_stage pre_start
		agentbox_let_clock_pass "$agentbox_out/$agentbox_run.pid"
		if [[ -n $agentbox_logged ]]; then
			. $agentbox_memory.pre_start.sh &>>"$agentbox_out/$agentbox_run.log"
		else
			. $agentbox_memory.pre_start.sh >&2
		fi
		set +eux
	fi
	export AGENTBOX_SESSION_PATH=$PATH
	export -p >|$agentbox_memory.env
}

# Tells the host how far the start has come, since nobody sees the output of a detached one.
agentbox_stage() { echo "$1" >|"$agentbox_out/$agentbox_run.stage"; }

agentbox_start() {
	trap - INT QUIT
	((${#agentbox_guest[@]} == 0)) || read -r < <(exec "${agentbox_guest[@]}" </dev/null 2>/dev/null)
	[[ -z $agentbox_folder ]] || cd -- "$agentbox_folder" 2>/dev/null || echo "warning: the box has no workspaceFolder $agentbox_folder" >&2
	agentbox_environment
	[[ -t 0 ]] && agentbox_terminal
	[[ -z $agentbox_setup_key ]] || agentbox_setup
	eval "$agentbox_extra$agentbox_set_up"
	[[ -x $agentbox_interpreter ]] && agentbox_command=("$agentbox_interpreter" "${agentbox_command[@]}")
	if ! type -P -- "${agentbox_command[0]}" >/dev/null && [[ ! -e ${agentbox_command[0]} ]]; then
		agentbox_stage missing
		exit 127
	fi
	agentbox_stage running
	exec -- "${agentbox_keeper[@]}" "${agentbox_command[@]}"
}

# Signals the command's whole process group, as a terminal would.
agentbox_signal() {
	agentbox_signalled=1
	[[ -n $agentbox_child ]] || exit $((128 + $(kill -l "$1")))
	local stat group
	read -r stat </proc/"$agentbox_child"/stat || return
	read -r _ _ group _ <<<"${stat##*) }"
	if [[ $group == "$agentbox_child" ]]; then
		kill -s "$1" -- -"$group"
		[[ $1 == TERM && -t 0 ]] && kill -s HUP "$group" # an interactive shell ignores TERM
	else
		trap '' "$1"
		kill -s "$1" 0
		agentbox_traps
	fi
}

# The terminal sends INT and QUIT to the command itself, so the host sends its own as USR1 and USR2.
agentbox_traps() {
	trap 'agentbox_signalled=1' INT QUIT
	trap 'agentbox_signal INT' USR1
	trap 'agentbox_signal QUIT' USR2
	trap 'agentbox_signal TERM' TERM
	trap 'agentbox_signal HUP' HUP
	# No shell is there to bring back an agent that suspends itself.
	trap 'agentbox_signalled=1; sleep 0.1; kill -s CONT 0' TSTP
}

# Ends the run if another spelling of a hidden path leads past the mount that covers it.
agentbox_check_covers() {
	local i
	for i in "${!agentbox_spellings[@]}"; do
		[[ -e ${agentbox_spellings[i]} && ! ${agentbox_spellings[i]} -ef ${agentbox_hidden[i]} ]] || continue
		echo "$i" >"$files.uncovered"
		exit 125
	done
}

agentbox_main() {
	local request
	for request in "$agentbox_in/$1".*.request "$agentbox_in/$1.sh"; do
		[[ -e $request ]] || continue
		. "$request"
		break
	done
	local files=$agentbox_out/$agentbox_run status=0 waited
	[[ -z $agentbox_run || -e $files.pid ]] && agentbox_idle
	if [[ -n $agentbox_held ]]; then
		agentbox_wait_for_host "preparing.$agentbox_run"
		[[ -e $agentbox_in/preparing.$agentbox_run/.released ]] || exit 125
	fi
	agentbox_check_covers
	if [[ -e $agentbox_in/devcontainer.sh ]]; then
		. $agentbox_in/devcontainer.sh
		. $agentbox_in/lifecycle.sh
		agentbox_enter "$@"
	fi

	{ IFS= read -rd '' agentbox_handover; IFS= read -rd '' agentbox_extra; } <"$files.env"
	: >"$files.env"
	agentbox_traps
	echo $$ >"$files.pid" || exit 125
	. $agentbox_in/git.sh
	((${#agentbox_writes[@]} == 0)) || agentbox_writes+=("${EPOCHREALTIME:-$(date +%s)}")
	[[ -z $agentbox_sync ]] || agentbox_git_begin "$2"
	if ((${#agentbox_command[@]})); then
		(agentbox_start) <&0 &
		agentbox_child=$!
		exec 9>&2 2>/dev/null
		while :; do
			agentbox_signalled=
			wait $agentbox_child
			# If the command ends just as a signal cuts the wait short, the next wait has no status for it.
			waited=$?
			((waited < 0)) || status=$waited
			[[ -n $agentbox_signalled ]] || break
		done
	fi

	trap '' INT QUIT USR1 USR2 TERM HUP
	# The container is about to end. Nothing in it may commit after the report.
	[[ $1 != main || $$ != 1 && ($PPID != 1 || -z $agentbox_init) ]] || kill -s KILL -1
	((${#agentbox_writes[@]} == 0)) || "${agentbox_writes[@]}"
	[[ -n $agentbox_unreported ]] || agentbox_git_report
	echo $status >"$files.status"
	[[ -z $agentbox_mark || ! -t 0 ]] || stty -ixon # after Ctrl-S, writing the mark would wait for Ctrl-Q
	printf %s "$agentbox_mark"
	[[ -z $agentbox_mark || -t 1 ]] || printf %s "$agentbox_mark" >&9
	exit $status
}

agentbox_main "$1" "${2:-$1}"
