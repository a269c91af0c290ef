# shellcheck shell=bash disable=SC2154,SC2034
# docker 26 as root, with BuildKit and either image store.

variants=(overlay2 containerd)

install_environment() { install_docker; }

store_kind() { echo "docker-$1"; }

start_environment() { start_dockerd "$1"; }

stop_environment() { stop_dockerd; }
