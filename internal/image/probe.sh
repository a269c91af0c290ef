# shellcheck shell=sh
# Reports what an image has, one finding a line. Its first argument is true if git needs git-lfs.
# For a devcontainer, the container's and the remote user follow.
echo "path ${PATH:-/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin}"
for tool in mkdir chown chmod ln cat rm sleep stty; do
	command -v $tool >/dev/null || echo "needs $tool"
done

# at_least VERSION MAJOR MINOR
at_least() {
	major=${1%%.*} minor=${1#*.}
	[ "$major" -gt "$2" ] || { [ "$major" -eq "$2" ] && [ "${minor%%.*}" -ge "$3" ]; }
} 2>/dev/null

# Agents are installed once, for glibc. On musl they run on the C library that comes with our Node.
node=$(node --version 2>/dev/null)
for loader in /lib/ld-musl-*; do [ ! -e "$loader" ] || [ -e /etc/ld.so.conf ] || node=; done
at_least "${node#v}" 22 0 && command -v npm >/dev/null || echo "lacks node"
git=$(git version 2>/dev/null)
[ "$1" = false ] || git lfs version >/dev/null 2>&1 || git=
at_least "${git#git version }" 2 34 || echo "lacks git"
# shellcheck disable=SC2016
at_least "$(bash -c 'echo $BASH_VERSION' 2>/dev/null)" 5 0 || echo "lacks bash"

[ ! -e /usr/share/zoneinfo/UTC ] || echo zoneinfo
for bundle in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/ca-bundle.pem; do
	[ ! -s $bundle ] || echo bundle
done

[ $# -gt 1 ] || exit 0
case $(setpriv --help 2>&1) in *--ambient-caps*--reuid*) ;; *) echo "lacks setpriv" ;; esac

# account ROLE USER[:GROUP]
account() {
	wanted=${2%%:*}
	[ ! -e /etc/passwd ] || while IFS=: read -r user _ uid gid _ home shell || [ -n "$user" ]; do
		[ "$user" = "$wanted" ] || [ "$uid" = "$wanted" ] || continue
		echo "$1 $user:$uid:$gid:$home:$shell"
		return
	done </etc/passwd
	case $wanted in
	root) echo "$1 root:0:0:/root:" ;;
	*[!0-9]*) echo "stranger $wanted" ;;
	*) echo "$1 :$wanted:$wanted::" ;;
	esac
}
account container "$2"
account remote "$3"
[ ! -e /etc/group ] || [ -z "$user" ] || while IFS=: read -r name _ id members || [ -n "$name" ]; do
	case ,$members, in *,"$user",*) echo "group $id" ;; *) [ "$id" != "$gid" ] || [ "$name" = "$user" ] || echo "group $id" ;; esac
done </etc/group
