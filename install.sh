#!/bin/sh
# Installs agentbox for this user, from the address or folder that holds a release's files.
set -eu

die() { echo "install.sh: $*" >&2; exit 1; }

release=${1:-}
[ -n "$release" ] || die "usage: sh install.sh URL|FOLDER, which is where checksums.txt and the archives are"
case $(uname -s) in Linux) os=linux ;; Darwin) os=darwin ;; *) die "there is no build for $(uname -s)" ;; esac
case $(uname -m) in x86_64 | amd64) arch=amd64 ;; aarch64 | arm64) arch=arm64 ;; *) die "there is no build for $(uname -m)" ;; esac

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

get() {
	if [ -d "$release" ]; then
		cp -- "$release/$1" "$scratch/$1"
	elif command -v curl >/dev/null; then
		curl -fsSL --proto-redir =https -o "$scratch/$1" -- "${release%/}/$1"
	else
		wget -q -O "$scratch/$1" -- "${release%/}/$1"
	fi || die "cannot get $1 from $release"
}

get checksums.txt
line=$(tr -d '\r' <"$scratch/checksums.txt" | grep -E "^[0-9a-f]{64}  agentbox_[0-9A-Za-z.+~-]+_${os}_$arch\.tar\.gz\$" | head -n 1)
[ -n "$line" ] || die "checksums.txt lists no archive for $os/$arch"
archive=${line##* }
get "$archive"
if command -v sha256sum >/dev/null; then sum=$(sha256sum <"$scratch/$archive"); else sum=$(shasum -a 256 <"$scratch/$archive"); fi
[ "${sum%% *}" = "${line%% *}" ] || die "$archive does not match its checksum, so nothing has been installed"

tar -xzf "$scratch/$archive" -C "$scratch"
"$scratch/agentbox" self install
