# shellcheck shell=bash disable=SC2154
# Downloads the lab's programs into the cache. Nothing here changes the machine's own git or engines.

git_prefix=$programs/git-2.56
docker_cli_prefix=$programs/docker-cli-29
dockerd_root=$programs/docker-trixie
podman_prefix=$programs/podman-5.8
old_podman_root=$programs/podman-bookworm
kubernetes_version=1.34.3
kubernetes_prefix=$programs/kubernetes-$kubernetes_version

# conda_packages 'PACKAGE...' FOLDER
conda_packages() {
	has micromamba || die "the lab needs micromamba: https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html"
	# shellcheck disable=SC2086
	micromamba create -q -y -p "$2" --always-copy -c conda-forge $1 >&2
}

# debian_packages SUITE PACKAGE,... FOLDER unpacks the packages and what they depend on, and runs none of their scripts.
debian_packages() {
	need mmdebstrap
	local mirror
	mirror=$(debian_mirror)
	mmdebstrap --quiet --variant=extract --include="$2" "$1" "$3" ${mirror:+"$mirror"} </dev/null
}

install_basics() {
	need git curl pgrep:procps ip:iproute2 iptables slirp4netns tini
	provide_base_archive
}

install_new_git() {
	cached "$git_prefix" conda_packages git=2.56
}

# Trixie's runc needs a newer C library than Debian 12 has, so runc comes from conda-forge.
install_docker() {
	cached "$docker_cli_prefix" conda_packages 'docker-cli=29 docker-buildx runc'
	cached "$dockerd_root" debian_packages trixie docker.io,containerd,rootlesskit,tini
}

install_podman() {
	need newuidmap:uidmap catatonit
	cached "$podman_prefix" conda_packages podman=5.8
}

# These packages have the 4.3 client and the script that stands in for docker.
install_old_podman() {
	cached "$old_podman_root" debian_packages bookworm podman,podman-docker
}

install_kubernetes() {
	need docker-registry nft:nftables jq openssl catatonit busybox:busybox-static "$cni_plugins/bridge:containernetworking-plugins"
	cached "$kubernetes_prefix" conda_packages "$(echo kubernetes-{server,node,client}="$kubernetes_version") etcd=3.4.16"
}
