# shellcheck shell=bash disable=SC2154,SC2034,SC2016
# Makes the Pods' network, and stands in for a network plugin that enforces policies.

cni_plugins=/usr/lib/cni

# The range is so large that no two Pods of one run get the same address.
pod_range=10.244.0.0/16
node_address=10.244.0.1
service_range=10.96.0.0/24
api_service_address=10.96.0.1

# make_pod_network lets a Pod reach other Pods, the node and the API server's service. A Pod has no default route.
# The cluster's rules are in a table of their own, which docker does not touch.
make_pod_network() {
	# Without a fixed hardware address, a bridge changes its address as Pods come and go.
	ip link add pods address 02:00:00:00:00:01 type bridge
	ip address add "$node_address/${pod_range#*/}" dev pods
	ip link set pods up
	mkdir "$cluster/cni"
	cat >"$cluster/cni/pods.conflist" <<-END
		{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "pods", "ipam": {
			"type": "host-local",
			"ranges": [[{"subnet": "$pod_range", "gateway": "$node_address"}]],
			"routes": [{"dst": "$service_range", "gw": "$node_address"}]
		}}]}
	END
	# This setting belongs to the lab's own network. It shows the traffic between two Pods to the rules below,
	# and also to docker's, which drop whatever they do not know.
	echo 1 >/proc/sys/net/bridge/bridge-nf-call-iptables
	iptables --insert DOCKER-USER --in-interface pods --out-interface pods --jump ACCEPT
	nft --file - <<-END
		table ip cluster {
			set isolated { type ipv4_addr; }
			chain policies {
				ct state established,related accept
				ip saddr @isolated drop
				ip daddr @isolated drop
			}
			chain services {
				type nat hook prerouting priority dstnat
				ip daddr $api_service_address tcp dport 443 dnat to $node_address:$api_port
			}
			chain input { type filter hook input priority filter; jump policies; }
			chain output { type filter hook output priority filter; jump policies; }
			chain forward {
				type filter hook forward priority filter
				iifname pods oifname != pods drop
				jump policies
			}
		}
		# The cluster uses only IPv4, and link-local IPv6 addresses would be a way round the policies.
		table bridge cluster {
			chain prerouting { type filter hook prerouting priority filter; ip6 saddr fe80::/10 drop; }
		}
	END
}

# enforce_network_policies keeps the set of isolated addresses up to date. While the API server is away, the set stays as it is.
enforce_network_policies() {
	{
		watch_objects pods /api/v1/pods &
		watch_objects policies /apis/networking.k8s.io/v1/networkpolicies
	} | print_isolated_addresses | isolate
}

# watch_objects KIND PATH prints a line for each object, and then for each change. Every list, such as the one after a restart of the
# API server, comes between a LIST_START and a LIST_END line. The lines are short, so that two watchers can share one pipe.
watch_objects() {
	local list
	while :; do
		if list=$(ask_api_server "$2"); then
			jq --compact-output '{type: "LIST_START"}, {type: "ADDED", object: .items[]}, {type: "LIST_END"}' <<<"$list"
			ask_api_server "$2?watch=true&resourceVersion=$(jq --raw-output .metadata.resourceVersion <<<"$list")" || true
			echo # The API server may have been killed in the middle of a line.
		fi
		sleep 0.2
	done | jq --unbuffered --compact-output --raw-input --arg kind "$1" '
		fromjson? | {kind: $kind, type} + (.object | {
			uid: .metadata.uid,
			namespace: .metadata.namespace,
			labels: .metadata.labels,
			address: (if .spec.hostNetwork then null else .status.podIP? // null end),
			selector: .spec.podSelector,
			hasRules: (.spec.ingress + .spec.egress | length > 0)
		})'
}

# print_isolated_addresses reads the lines of watch_objects. After each, it prints the addresses of the Pods that a policy without rules
# selects by matchLabels. It ignores the policies of a namespace whose name starts with "unenforced", as some real plugins ignore all.
print_isolated_addresses() {
	jq --unbuffered --null-input --raw-output '
		def remember($event):
			if $event.type == "LIST_START" then map_values(.stale = true)
			elif $event.type == "LIST_END" then with_entries(select(.value.stale | not))
			elif $event.type == "ADDED" or $event.type == "MODIFIED" then .[$event.uid] = $event
			elif $event.type == "DELETED" then del(.[$event.uid])
			else . end;
		def enforced: (.hasRules or .selector.matchExpressions or (.namespace | startswith("unenforced"))) | not;
		def selects($pod):
			.namespace == $pod.namespace and (.selector.matchLabels // {} | to_entries | all(.value == $pod.labels[.key]));

		foreach inputs as $event ({pods: {}, policies: {}}; .[$event.kind] |= remember($event))
		| [.policies[] | select(enforced)] as $policies
		| [.pods[] | select(.address) | . as $pod | select($policies | any(selects($pod))) | .address]
		| unique | join(", ")'
}

# isolate reads lists of addresses, and replaces the set in one step whenever the list has changed.
isolate() {
	local addresses applied=
	while read -r addresses; do
		[ "$addresses" != "$applied" ] || continue
		nft "flush set ip cluster isolated${addresses:+; add element ip cluster isolated { $addresses \}}"
		applied=$addresses
		echo "$EPOCHREALTIME isolated: $addresses"
	done
}
