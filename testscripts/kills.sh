# shellcheck shell=bash
# Functions for the scripts that kill agentbox at random moments. A trial is one kill that has hit a running process.
set -Eeuo pipefail
shopt -s inherit_errexit
trap 'echo "round $round failed in ${FUNCNAME[*]-}, at line $LINENO: $BASH_COMMAND" >&2' ERR
exec </dev/null
round=0 hits=0 misses=0

# span has, for each kind of command, the milliseconds within which it is killed.
declare -A span

# A command that waits for something which a kill has left must fail the script.
agentbox() { timeout --foreground 120 agentbox "$@"; }

now() { echo $((${EPOCHREALTIME/./} / 1000)); }

# run_trials COUNT FUNCTION calls the function, with a new $round, until COUNT kills have hit. AGENTBOX_TEST_TRIALS replaces COUNT.
run_trials() {
	TRIALS=${TRIALS:-$1}
	while ((hits < TRIALS)); do
		((++round))
		echo "round $round, after $hits hits" >&2
		"$2"
		((misses < 10 + 2 * TRIALS))
	done
	git fsck --no-dangling
	echo "$hits kills hit, $misses came too late"
}

# measure KIND COMMAND… runs a command to its end, and takes its duration as the span of that kind.
measure() {
	local began
	began=$(now)
	"${@:2}"
	span[$1]=$(($(now) - began))
}

# await PID CONDITION waits until the condition is true or the process has ended.
await() {
	local deadline=$((SECONDS + 120))
	until eval "$2" || ! kill -0 "$1" 2>/dev/null; do
		((SECONDS < deadline))
		sleep 0.005
	done
}

# pause_within KIND sleeps for a random part of that kind's span.
pause_within() {
	local delay=$((RANDOM * span[$1] / 32768))
	echo "killing $1 after $delay of ${span[$1]} ms" >&2
	sleep "$((delay / 1000)).$(printf %03d $((delay % 1000)))"
}

# count KIND STATUS counts a kill as a hit if the status is 137. The span follows the machine's load, so that most kills hit,
# and some of them hit the command's last steps.
count() {
	if (($2 == 137)); then
		((++hits, span[$1] += 1 + span[$1] / 25))
	else
		((++misses, span[$1] = 1 + span[$1] * 3 / 4))
	fi
}

# kill_during KIND ARGUMENT… kills an agentbox command at a random moment: alone, or with the programs that it has started.
# The span begins when the condition in $from is true, or else at once. The command's container goes on.
kill_during() {
	local pid status=0
	setsid agentbox "${@:2}" >"$WORK/killed.log" 2>&1 &
	pid=$!
	await $pid "${from:-true}"
	pause_within "$1"
	{
		((RANDOM % 2)) && kill -KILL -- -$pid && echo 'with its process group' || kill -KILL $pid || true
		wait $pid || status=$?
	} >&2 2>/dev/null
	cat "$WORK/killed.log" >&2
	count "$1" $status
	while pgrep -f "^git .*$PROJECT" >/dev/null; do sleep 0.02; done
}

# matches PATTERN is true if a file matches.
matches() { compgen -G "$1" >/dev/null; }

is_listed() { [[ $(agentbox ls --json) == *"\"name\": \"$1\""* ]]; }

containers() { $ENGINE ps -aq --filter "$OURS"; }

await_containers() {
	local deadline=$((SECONDS + 120))
	while [[ -n $(containers) ]]; do
		((SECONDS < deadline))
		sleep 0.1
	done
}

# box_id NAME
box_id() { basename "$(dirname "$(grep -lE "\"name\": ?\"$1\"" "$STATE"/boxes/*/box.json)")"; }

# last_checkpoint NAME prints its number. `agentbox checkpoints` would compare all of them first.
last_checkpoint() { basename -s .json "$STATE/checkpoints/$(box_id "$1")"/[0-9]*.json | sort -n | tail -n 1; }

# state_of NAME prints a digest of a box's commit, and of the name, mode and content of each of its files.
state_of() {
	(
		git rev-parse "$1"
		cd "$TREES/$1"
		find . -path ./.git -prune -o -type f -printf '%p %m\n' | sort
		find . -path ./.git -prune -o -type f -exec cksum {} + | sort
	) | cksum
}

# same GOT WANTED
same() {
	[[ $1 != "$2" ]] || return 0
	printf 'got:\n%s\nwanted:\n%s\n' "$1" "$2" >&2
	return 1
}

is_reachable() { [[ -n $(git for-each-ref --count=1 --contains "$1") ]]; }
