# shellcheck shell=sh
# Copies Node, git and bash, each with its own libraries and loader, so that they run in any image.
set -eu
layer=/opt/agentbox
if ! command -v patchelf >/dev/null || ! command -v git >/dev/null; then
	apt-get update
	apt-get install -y --no-install-recommends ca-certificates git git-lfs patchelf
fi
loader=$(patchelf --print-interpreter /bin/sh)

# carry TOOL PROGRAM DESTINATION
carry() {
	mkdir -p "$layer/$1/lib" "${3%/*}"
	[ -e "$3" ] || cp -L "$2" "$3"
	patchelf --print-interpreter "$2" >/dev/null 2>&1 || return 0 # a script, or linked statically
	for library in "$loader" $(ldd "$2" | sed -n 's/.* => \(\/[^ ]*\).*/\1/p'); do
		[ -e "$layer/$1/lib/${library##*/}" ] || cp -L "$library" "$layer/$1/lib/"
	done
	# An RPATH, unlike a RUNPATH, also holds for the libraries' own dependencies.
	patchelf --set-interpreter "$layer/$1/lib/${loader##*/}" "$3"
	patchelf --force-rpath --set-rpath "$layer/$1/lib" "$3"
}

# wrapper FILE COMMAND
wrapper() {
	mkdir -p "${1%/*}"
	printf '#!/bin/sh\n%s "$@"\n' "$2" >"$1"
	chmod 755 "$1"
}

carry bash "$(command -v bash)" $layer/bash/bin/bash
if command -v setpriv >/dev/null; then carry setpriv "$(command -v setpriv)" $layer/setpriv/bin/setpriv; fi

carry node "$(readlink -f "$(command -v node)")" $layer/node/bin/node
cp -R "$(dirname "$(readlink -f "$(command -v npm)")")/.." $layer/node/npm
for name in npm npx; do
	wrapper $layer/node/bin/$name "exec $layer/node/bin/node $layer/node/npm/bin/$name-cli.js"
done
libraries=$(dirname "$(ldd /bin/sh | sed -n 's/.*libc\.so\.6 => \([^ ]*\).*/\1/p')")
for name in libdl.so.2 libm.so.6 libpthread.so.0 libresolv.so.2 librt.so.1 libutil.so.1; do
	[ -e $layer/node/lib/$name ] || cp -L "$libraries/$name" $layer/node/lib/
done
echo "$loader $libraries" >$layer/node/glibc

core=$layer/git/libexec
mkdir -p $layer/git
cp -a "$(git --exec-path)" $core
(cd $core && rm -f git git-daemon git-http-backend git-http-fetch git-http-push git-imap-send git-shell scalar)
carry git "$(command -v git)" $core/git
for helper in "$core"/git-*; do
	[ -L "$helper" ] || [ -d "$helper" ] || carry git "$(git --exec-path)/${helper##*/}" "$helper"
done
if command -v git-lfs >/dev/null; then carry git "$(command -v git-lfs)" $core/git-lfs; fi
cp -R /usr/share/git-core/templates $layer/git/templates
cp /etc/ssl/certs/ca-certificates.crt $layer/git/ca.crt
wrapper $layer/git/bin/git "GIT_EXEC_PATH=$core GIT_TEMPLATE_DIR=$layer/git/templates exec $core/git"

$layer/bash/bin/bash --version
$layer/node/bin/npm --version
$layer/git/bin/git version
[ ! -e $core/git-lfs ] || $layer/git/bin/git lfs version
