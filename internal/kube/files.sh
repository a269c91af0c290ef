# shellcheck shell=sh disable=SC2016
# The only program of the container "files". Its argument is the folder of marks.
# It writes to the mark "reached" what the Pod can connect to, which is nothing if the cluster enforces the NetworkPolicy.
# It ignores SIGTERM, so that the host can still fetch the work of a Pod that is being evicted.

# This tries the cluster's API and, if the Pod uses that, its name server. It tries each three times, as a packet may be lost.
probe='
addresses=("${KUBERNETES_SERVICE_HOST:?}/${KUBERNETES_SERVICE_PORT:?}")
if [[ $(</etc/resolv.conf) == *" svc."* ]]; then
	while read -r word address; do [[ $word != nameserver ]] || addresses+=("$address/53"); done </etc/resolv.conf
fi
read -r -t 1 reached < <(
	for delay in 0 0.2 0.4; do
		for address in "${addresses[@]}"; do
			(sleep $delay && exec 3<>"/dev/tcp/$address" && echo "${address/\//:}") 2>/dev/null &
		done
	done
)
echo "$reached"'

bash=$(command -v /opt/agentbox/shell || command -v bash)
# The policy is made just after the Pod, and a network plugin needs a moment to apply it.
deadline=$(($(date +%s) + 10))
while :; do
	reached=$("$bash" -c "$probe") || reached="an unknown number of addresses, since the check cannot run"
	[ -n "$reached" ] && [ "$(date +%s)" -lt $deadline ] || break
	sleep 0.1
done
printf %s "$reached" >"$1/reached.new" && mv "$1/reached.new" "$1/reached"
while :; do sleep 3600; done
