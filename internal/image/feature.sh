# shellcheck shell=sh disable=SC1091,SC2154
# Installs the devcontainer feature in the folder $1.
. "$1/options.sh"

home_of() {
	while IFS=: read -r name _ id _ _ dir _ || [ -n "$name" ]; do
		[ "$name" = "$1" ] || [ "$id" = "$1" ] || continue
		echo "$dir"
		break
	done </etc/passwd
}
_CONTAINER_USER_HOME=$(home_of "$_CONTAINER_USER") _REMOTE_USER_HOME=$(home_of "$_REMOTE_USER")
export _CONTAINER_USER_HOME _REMOTE_USER_HOME

echo "installing the feature $agentbox_feature"
chmod -R 755 "$1" && cd "$1/files" && ./install.sh
status=$?
[ $status = 0 ] || echo "the feature $agentbox_feature failed with status $status" >&2
rm -rf "$1"
exit $status
