#!/bin/sh
# sudo for a session that stands in for root. The image's own takes over if it has one.
root="/opt/agentbox/become --reuid=0 --regid=0 --keep-groups --inh-caps=-all --securebits=-no_setuid_fixup"
[ "$(id -u)" != 0 ] || root=
# shellcheck disable=SC2086
[ ! -x /usr/bin/sudo ] || exec $root /usr/bin/sudo --preserve-env "$@"
user=
while :; do
	case $1 in
	-u) user=$2 && shift ;;
	-v | -k | -K) [ $# -gt 1 ] || exit 0 ;;
	-i | -s) [ $# -gt 1 ] || set -- "$1" bash ;;
	-[EHnS] | --) ;;
	-*) echo "sudo: this box has a minimal sudo, which lacks the option $1; install the sudo package to get it" >&2 && exit 1 ;;
	*) break ;;
	esac
	shift
done
[ -z "$user" ] || set -- /opt/agentbox/become --reuid="$user" --regid="$(id -g "$user")" --init-groups env HOME="$(getent passwd "$user" | cut -d: -f6)" "$@"
# shellcheck disable=SC2086
exec $root env "$@"
