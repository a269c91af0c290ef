# shellcheck shell=bash disable=SC2154,SC2034
# Starts a registry and a Kubernetes cluster of one node, and gives the user kubectl.

# These ports are in the lab's own network, so two labs do not compete for them.
registry=localhost:5000
api_port=6443
etcd_url=http://127.0.0.1:2379

# The cluster's settings, keys and sockets are here, in the lab's own /run.
cluster=/run/kubernetes
pause_image=$registry/lab/pause:1

# The words that run a program of the cluster. It inherits no proxy, and no kubeconfig of the real machine.
in_cluster=(env --ignore-environment "HOME=$cluster" "PATH=$kubernetes_prefix/bin:$cluster/bin:/usr/sbin:/usr/bin")

admin_kubectl() { "${in_cluster[@]}" kubectl --kubeconfig "$cluster/kubeconfig" "$@"; }

node_ctr() { "${in_cluster[@]}" ctr --address "$cluster/containerd.sock" --namespace k8s.io "$@"; }

start_registry() {
	cat >"$run/registry.yaml" <<-END
		version: 0.1
		http: {addr: "127.0.0.1:${registry#*:}"}
		storage: {filesystem: {rootdirectory: "$store/registry"}, delete: {enabled: true}}
	END
	in_background registry docker-registry serve "$run/registry.yaml"
	wait_for registry ask_registry /v2/
	user_variables+=("AGENTBOX_LAB_REGISTRY=$registry")
}

ask_registry() { curl --silent --show-error --fail --noproxy '*' "http://$registry$1"; }

start_cluster() {
	mkdir -p "$cluster/bin"
	# The kubelet and the CNI plugins write to fixed places in these folders.
	mount -t tmpfs -o mode=755 tmpfs /var/lib
	mount -t tmpfs -o mode=755 tmpfs /var/log
	make_credentials
	make_pod_network
	start_containerd
	push_pause_image
	start_control_plane
	start_kubelet
	function_in_background network-policies enforce_network_policies
	wait_for kube-controller-manager admin_kubectl get serviceaccount default
	wait_for kubelet node_accepts_pods
	add_kubectl
}

# make_credentials writes the keys, and a kubeconfig for the cluster's own programs, which all act as the admin.
make_credentials() {
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=agentbox-lab \
		-addext "subjectAltName=IP:127.0.0.1,IP:$node_address,IP:$api_service_address" \
		-keyout "$cluster/server.key" -out "$cluster/server.crt" 2>>"$run/logs/openssl"
	openssl ecparam -name prime256v1 -genkey -noout -out "$cluster/service-accounts.key"
	admin_token=$(openssl rand -hex 16)
	developer_token=$(openssl rand -hex 16)
	cat >"$cluster/tokens.csv" <<-END
		$admin_token,admin,admin,system:masters
		$developer_token,developer,developer
	END
	print_kubeconfig admin >"$cluster/kubeconfig"
}

# print_kubeconfig admin|developer prints both contexts, and makes the named one current.
print_kubeconfig() {
	cat <<-END
		apiVersion: v1
		kind: Config
		current-context: $1
		clusters:
		- {name: lab, cluster: {server: "https://127.0.0.1:$api_port", certificate-authority-data: "$(base64 --wrap 0 "$cluster/server.crt")"}}
		users:
		- {name: admin, user: {token: "$admin_token"}}
		- {name: developer, user: {token: "$developer_token"}}
		contexts:
		- {name: admin, context: {cluster: lab, user: admin}}
		- {name: developer, context: {cluster: lab, user: developer}}
	END
}

add_kubectl() {
	local kubeconfig=$home/lab-kubeconfig
	add_program "$kubernetes_prefix/bin/kubectl"
	print_kubeconfig developer | as_user tee "$kubeconfig" >/dev/null
	user_variables+=("AGENTBOX_LAB_KUBECONFIG=$kubeconfig" "KUBECONFIG=$kubeconfig")
}

# start_containerd starts the node's runtime, which shares no socket and no folder with the containerd that docker runs.
start_containerd() {
	ln -s "$dockerd_root"/usr/bin/{containerd,containerd-shim-runc-v2,ctr} "$docker_cli_prefix/bin/runc" "$cluster/bin"
	cat >"$cluster/containerd.toml" <<-END
		version = 2
		root = "$store/containerd"
		state = "$cluster/containerd"
		# This plugin would make a folder in the real machine's /opt.
		disabled_plugins = ["io.containerd.internal.v1.opt"]
		[grpc]
		address = "$cluster/containerd.sock"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "$pause_image"
		# The lab must load no profile into the real machine's kernel, and may lack the right to lower an OOM score.
		disable_apparmor = true
		restrict_oom_score_adj = true
		[plugins."io.containerd.grpc.v1.cri".cni]
		bin_dir = "$cni_plugins"
		conf_dir = "$cluster/cni"
		[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
		runtime_type = "io.containerd.runc.v2"
	END
	in_background containerd "${in_cluster[@]}" containerd --config "$cluster/containerd.toml"
	containerd_pid=$!
	wait_for containerd node_ctr version
}

# push_pause_image provides the image of the idle container that holds each Pod's namespaces.
push_pause_image() {
	! ask_registry /v2/lab/pause/manifests/1 >/dev/null 2>&1 || return 0
	tar --create --dereference --directory "$(dirname "$(command -v catatonit)")" catatonit |
		as_user docker import --change 'ENTRYPOINT ["/catatonit", "-P"]' - "$pause_image" >/dev/null
	as_user docker push --quiet "$pause_image" >/dev/null
	as_user docker rmi "$pause_image" >/dev/null
}

# start_control_plane turns leader election off, because a leader exits when the API server is slow or away.
start_control_plane() {
	local flags=(--kubeconfig "$cluster/kubeconfig" --leader-elect=false --secure-port 0)
	in_background etcd "${in_cluster[@]}" etcd --data-dir "$cluster/etcd" --listen-client-urls "$etcd_url" --advertise-client-urls "$etcd_url" \
		--listen-peer-urls http://127.0.0.1:2380
	wait_for etcd curl --silent --show-error --fail --noproxy '*' "$etcd_url/health"
	add_api_server_command
	"$run/bin/lab-api-server" start
	in_background kube-scheduler "${in_cluster[@]}" kube-scheduler "${flags[@]}"
	in_background kube-controller-manager "${in_cluster[@]}" kube-controller-manager "${flags[@]}" --root-ca-file "$cluster/server.crt" \
		--service-account-private-key-file "$cluster/service-accounts.key" --flex-volume-plugin-dir "$cluster/volume-plugins"
}

start_kubelet() {
	make_kubelet_cgroup
	cat >"$cluster/kubelet.yaml" <<-END
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$cluster/containerd.sock
		volumePluginDir: $cluster/volume-plugins
		cgroupDriver: cgroupfs
		cgroupRoot: /$cgroup
		failSwapOn: false
		oomScoreAdj: 0
		makeIPTablesUtilChains: false
		# The cluster has no DNS server.
		resolvConf: ""
		# The kubelet listens only on the lab's loopback, and asks for no login there.
		address: 127.0.0.1
		healthzPort: 0
		authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
		authorization: {mode: AlwaysAllow}
		# A nearly full disk on the real machine must not evict Pods or remove images.
		evictionHard: {nodefs.available: "0%"}
		imageGCHighThresholdPercent: 100
	END
	# The API server finds the kubelet by the node's name.
	in_background kubelet "${in_cluster[@]}" unshare --mount --propagation unchanged \
		bash -euc "$(declare -f pretend_sysctls); pretend_sysctls; exec \"\$@\"" bash \
		kubelet --config "$cluster/kubelet.yaml" --kubeconfig "$cluster/kubeconfig" --root-dir "$run/kubelet" \
		--hostname-override localhost --node-ip "$node_address"
	kubelet_pid=$!
}

# make_kubelet_cgroup makes the lab's cgroup in every hierarchy, because the kubelet only makes the cgroups below it.
make_kubelet_cgroup() {
	local hierarchy
	for hierarchy in $(findmnt --noheadings --list --types cgroup,cgroup2 --output TARGET); do
		[[ $hierarchy != /sys/fs/cgroup* ]] || mkdir -p "$hierarchy/$cgroup"
	done
}

# pretend_sysctls runs in the kubelet's own mount namespace. The kubelet sets these machine-wide values unless it finds them set,
# so it is shown plain files that hold them, in a /proc/sys that it cannot write. Its other mounts still reach containerd.
pretend_sysctls() {
	local setting file
	mount --make-rprivate /proc
	mount --bind -o ro /proc/sys /proc/sys
	for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		file=$(mktemp --tmpdir=/run)
		echo "${setting#*=}" >"$file"
		mount --bind "$file" "/proc/sys/${setting%=*}"
	done
}

# node_accepts_pods succeeds once the node is ready and the controller manager has removed the taint of a new node.
node_accepts_pods() {
	[ "$(admin_kubectl get node localhost --output 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}')" = True ]
}

# stop_cluster leaves only images in containerd's store. It does not need the API server, which a scenario may have stopped.
stop_cluster() {
	local container
	kill -KILL "$kubelet_pid"
	wait "$kubelet_pid" 2>/dev/null || true
	for container in $(node_ctr containers list --quiet); do
		node_ctr tasks delete --force "$container" >>"$run/logs/ctr" 2>&1 || true # A container that has ended has no task.
		node_ctr containers delete "$container" >>"$run/logs/ctr" 2>&1
	done
	kill "$containerd_pid"
	wait "$containerd_pid" || true
}
