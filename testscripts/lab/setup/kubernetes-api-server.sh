# shellcheck shell=bash disable=SC2154,SC2034
# Runs the API server, and gives the user `lab-api-server stop|start`. That command asks the lab's root side through two FIFOs.

# add_api_server_command writes the command, and starts the loop that serves it.
# Each request carries its sender's process id, so that the reply to an interrupted command is not taken for another's.
add_api_server_command() {
	mkfifo -m 660 "$cluster"/{requests,replies}
	chgrp "$user" "$cluster"/{requests,replies}
	cat >"$run/bin/lab-api-server" <<-END
		#!/bin/sh
		case "\$*" in
		stop | start) ;;
		*) echo 'usage: lab-api-server stop|start' >&2; exit 2 ;;
		esac
		exec 3<>$cluster/requests 4<>$cluster/replies
		flock 3
		echo "\$\$ \$1" >&3
		while read -r sender status <&4 && [ "\$sender" != \$\$ ]; do :; done
		[ "\$status" = 0 ] && exit
		echo "lab-api-server: could not \$1 the API server. Its log ends with:" >&2
		tail -n 30 "$run/logs/kube-apiserver" >&2
		exit 1
	END
	chmod 755 "$run/bin/lab-api-server"
	function_in_background lab-api-server serve_api_server_requests
}

serve_api_server_requests() {
	local sender action status api_server_pid=
	exec 3<>"$cluster/requests" 4<>"$cluster/replies"
	while read -r sender action <&3; do
		status=0
		case $action in
		start) start_api_server || status=$? ;;
		stop) kill_api_server || status=$? ;;
		*) status=2 ;;
		esac
		echo "$sender $status" >&4
	done
}

api_server_is_running() { [ -n "$api_server_pid" ] && kill -0 "$api_server_pid" 2>/dev/null; }

# start_api_server returns when the server is ready, also if it was running already. The admission plugins are the default ones.
start_api_server() {
	if ! api_server_is_running; then
		in_background kube-apiserver "${in_cluster[@]}" kube-apiserver --etcd-servers "$etcd_url" \
			--secure-port "$api_port" --advertise-address "$node_address" --service-cluster-ip-range "$service_range" \
			--tls-cert-file "$cluster/server.crt" --tls-private-key-file "$cluster/server.key" \
			--token-auth-file "$cluster/tokens.csv" --authorization-mode RBAC --kubelet-preferred-address-types Hostname \
			--service-account-issuer https://kubernetes.default.svc --service-account-key-file "$cluster/service-accounts.key" \
			--service-account-signing-key-file "$cluster/service-accounts.key"
		api_server_pid=$!
	fi
	# The subshell keeps a timeout from ending the loop that serves the requests.
	(wait_for kube-apiserver api_server_is_ready_or_gone) && api_server_is_running
}

api_server_is_ready_or_gone() { ! api_server_is_running || ask_api_server /readyz; }

kill_api_server() {
	api_server_is_running || return 0
	kill -KILL "$api_server_pid"
	wait "$api_server_pid" || true
	api_server_pid=
}

# ask_api_server PATH prints the answer as it arrives. curl starts much faster than kubectl does.
ask_api_server() {
	curl --silent --show-error --fail --no-buffer --noproxy '*' --cacert "$cluster/server.crt" \
		--header "Authorization: Bearer $admin_token" "https://127.0.0.1:$api_port$1"
}
