# shellcheck shell=sh
# Gives an image the caller's user and home. It uses no useradd, which many images lack.
set -eu
uid=$1 gid=$2 home=/home/agentbox layer=/opt/agentbox

if [ -e $layer/bash ]; then bash=$layer/bash/bin/bash; else bash=$(command -v bash); fi
ln -sf "$bash" $layer/shell
[ -e /bin/bash ] || ln -s "$bash" /bin/bash
mkdir -p /etc/profile.d /usr/bin /tmp
[ -e /usr/bin/env ] || ln -s "$(command -v env)" /usr/bin/env
chmod 1777 /tmp

user_home=$home user_shell=/bin/bash
# shellcheck disable=SC1091
[ ! -e $layer/devuser ] || . $layer/devuser.sh
if [ -e $layer/setpriv ]; then setpriv=$layer/setpriv/bin/setpriv; else setpriv=$(command -v setpriv || :); fi
[ -z "$setpriv" ] || ln -sf "$setpriv" $layer/become

# A user who has this UID already keeps their name, and with it any sudo rule.
: >>/etc/passwd
passwd='' found=''
while IFS=: read -r name secret id group info dir shell || [ -n "$name" ]; do
	if [ "$id" = "$uid" ] && [ -z "$found" ]; then
		found=1 group=$gid dir=$user_home shell=$user_shell
	elif [ "$name" = agentbox ]; then
		continue
	fi
	passwd="$passwd$name:$secret:$id:$group:$info:$dir:$shell
"
done </etc/passwd
printf %s "$passwd" >/etc/passwd
[ -n "$found" ] || echo "agentbox:x:$uid:$gid::$user_home:$user_shell" >>/etc/passwd
[ -n "$found" ] || [ ! -e /etc/shadow ] || echo 'agentbox:*:1::::::' >>/etc/shadow

: >>/etc/group
found='' group_name=agentbox
while IFS=: read -r name secret id members || [ -n "$name" ]; do
	[ "$id" != "$gid" ] || found=1
	[ "$name" != agentbox ] || group_name=agentbox$gid
	: "$members"
done </etc/group
[ -n "$found" ] || echo "$group_name:x:$gid:" >>/etc/group

# The engine would make a mount's missing parents as root.
while IFS= read -r dir; do mkdir -p "$home/$dir"; done <$layer/home-folders
[ -e $home/.bashrc ] || [ ! -e /etc/skel/.bashrc ] || cat /etc/skel/.bashrc >$home/.bashrc
chown -hR "$uid:$gid" $home

# In a VM's shared folder the project may seem to belong to root.
printf '\n[safe]\n\tdirectory = *\n' >>/etc/gitconfig

# A login shell, as agents use, would otherwise reset PATH.
printf %s "$AGENTBOX_PATH" >$layer/path
echo "PATH=\${AGENTBOX_SESSION_PATH:-\$(cat $layer/path)}" >/etc/profile.d/00-agentbox.sh

for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem $layer/git/ca.crt; do
	[ -s $bundle ] || continue
	{ echo; cat $layer/extra-ca.crt; } >>$bundle
	[ -e $layer/ca.crt ] || ln -sf $bundle $layer/ca.crt
done
if [ -s $layer/extra-ca.crt ] && [ -d /usr/local/share/ca-certificates ]; then
	cat $layer/extra-ca.crt >/usr/local/share/ca-certificates/agentbox.crt # survives update-ca-certificates
fi

# Where the image has no glibc, lend ours to the agents' own programs. musl looks in neither place.
if [ -e $layer/node ]; then
	read -r loader libraries <$layer/node/glibc
	if [ ! -e "$loader" ] && [ ! -e "$libraries" ]; then
		mkdir -p "${loader%/*}" "${libraries%/*}"
		ln -s $layer/node/lib/"${loader##*/}" "$loader"
		ln -s $layer/node/lib "$libraries"
	fi
fi
rm $layer/layer.sh
