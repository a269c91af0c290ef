# shellcheck shell=bash disable=SC2154,SC2034
# A Kubernetes cluster of one node, a registry, and docker 26 to build the images.

variants=(one-node)

install_environment() {
	install_docker
	install_kubernetes
}

store_kind() { echo docker-overlay2; }

start_environment() {
	traits=(kubernetes)
	# The scenarios share the cluster, and one that stops the API server would disturb the others.
	test_flags=(-test.parallel=1)
	start_timeout=600
	start_dockerd overlay2
	start_registry
	start_cluster
}

stop_environment() {
	stop_cluster
	stop_dockerd
}
