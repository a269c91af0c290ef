# Usage: sh guard.sh SIGNAL COMMAND...
#
# Runs a build, and ends it when file descriptor 3 reaches its end. That happens when agentbox gives
# the build up, and also when agentbox is killed. File descriptor 4 reads the build's own output.
signal=$1
shift
[ "$signal" != HUP ] || trap '' HUP
(
	read -r _ <&3
	kill -0 $$ || exit
	# A build that cannot write its output dies before it has cleaned up.
	cat <&4 &
	tries=0
	while kill -0 $$; do
		tries=$((tries + 1))
		[ $tries -le 150 ] || signal=TERM
		kill -s "$signal" 0
		sleep 0.2
	done
) >/dev/null 2>&1 &
exec "$@" 3<&- 4<&-
