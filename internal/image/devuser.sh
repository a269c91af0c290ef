# shellcheck shell=sh disable=SC1091,SC2154
# Sourced by layer.sh for a devcontainer: gives the remote user the caller's ids, and makes room for the project.
. $layer/devuser

if [ -n "$user" ]; then
	# The user goes first, so that theirs is the name of the UID even if another has it too.
	first='' rest=''
	while IFS=: read -r name secret id group tail || [ -n "$name" ]; do
		if [ "$name" = "$user" ]; then first="$name:$secret:$uid:$gid:$tail"; else rest="$rest$name:$secret:$id:$group:$tail
"; fi
	done </etc/passwd
	printf '%s\n%s' "$first" "$rest" >/etc/passwd

	groups='' regroup=''
	while IFS=: read -r name secret id members || [ -n "$name" ]; do
		if [ "$id" = "$old_gid" ] && [ "$name" = "$user" ] && [ "$id" != "$gid" ]; then id=$gid regroup=1; fi
		groups="$groups$name:$secret:$id:$members
"
	done </etc/group
	printf %s "$groups" >/etc/group
fi

# Features and Dockerfiles give the user folders outside the home too.
if [ "$old_uid" != 0 ] && command -v find >/dev/null; then
	[ "$old_uid" = "$uid" ] || find / -xdev -user "$old_uid" -exec chown -h "$uid" {} + || :
	[ -z "${regroup-}" ] || find / -xdev -group "$old_gid" -exec chown -h ":$gid" {} + || :
elif [ "$old_uid" != "$uid" ] && [ -d "$user_home" ]; then
	chown -R "$uid:$gid" "$user_home"
fi

# own FOLDER makes it, and gives the user what was missing.
own() {
	[ -n "$1" ] && [ ! -e "$1" ] || return 0
	own "${1%/*}"
	mkdir -p "$1"
	chown "$uid:$gid" "$1"
}
mkdir -p "$project" "$user_home" $home
chown "$uid:$gid" "$user_home"
for dir; do own "$dir"; done
while IFS= read -r dir; do
	case $dir in app | .local/bin | .npm-global) ;; *) own "$user_home/$dir" ;; esac
done <$layer/home-folders
if [ "$project" != $home/app ]; then
	rm -rf $home/app
	ln -s "$project" $home/app
fi

# Where the user is root, the session is the caller with some of root's rights. The rest is a sudo away.
if [ "$old_uid" = 0 ] && [ "$uid" != 0 ]; then
	mkdir -p /usr/local/bin
	cat $layer/sudo.sh >/usr/local/bin/sudo
	chmod 755 /usr/local/bin/sudo
fi
rm $layer/devuser $layer/devuser.sh $layer/sudo.sh
