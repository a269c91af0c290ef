# shellcheck shell=bash disable=SC2154
# Functions for dev.sh and the lab. The caller sets $root to the checkout and $scratch to a temporary folder.

base_image=$(sed -n 's/^FROM //p' "$root/Containerfile")

# The lab's downloads are kept here, and so is the stand-in for the base image, which dev.sh uses too.
cache=${AGENTBOX_LAB_CACHE:-/var/cache/agentbox-lab}
programs=$cache/programs
base_archive=$programs/base-image.tar

say() { echo "dev.sh: $*" >&2; }
die() { say "$*"; exit 1; }
has() { command -v "$1" >/dev/null; }
is_root() { [ "$(id -u)" = 0 ]; }
as_root() { if is_root; then "$@"; else sudo "$@"; fi; }

# need PROGRAM[:PACKAGE]... installs the packages of the programs that are missing.
need() {
	local item missing=()
	for item; do PATH=$PATH:/usr/sbin has "${item%%:*}" || missing+=("${item##*:}"); done
	[ ${#missing[@]} -gt 0 ] || return 0
	has apt-get || die "install these, then run this again: ${missing[*]}"
	say "installing ${missing[*]}"
	as_root apt-get update -qq >&2 </dev/null || say "some package lists could not be updated"
	as_root env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=600 install -y -qq "${missing[@]}" >"$scratch/apt.log" 2>&1 </dev/null ||
		{ cat "$scratch/apt.log" >&2; die "could not install ${missing[*]}"; }
}

build() {
	has go || die "install Go first: https://go.dev/doc/install"
	(cd "$root" && CGO_ENABLED=0 go build -trimpath -o "$1" .)
}

# cached PATH COMMAND... runs the command with PATH as its last argument, unless an earlier run has finished doing so. It needs root.
cached() {
	local path=$1
	mkdir -p "$programs"
	(
		flock 9
		[ ! -e "$path.complete" ] || exit 0
		say "making $path"
		rm -rf "$path"
		"${@:2}" "$path"
		touch "$path.complete"
	) 9>"$path.lock"
}

# debian_mirror prints the mirror that this machine uses, or nothing on another distribution.
debian_mirror() {
	# shellcheck disable=SC2016
	apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p
}

# build_base_archive FILE packs Debian plus Node 24, shaped like the official image, for machines that reach no image registry.
build_base_archive() {
	has micromamba || die "building a stand-in for $base_image needs micromamba, for Node 24"
	need mmdebstrap
	local mirror
	mirror=$(debian_mirror)
	say "building a stand-in for $base_image from Debian and conda-forge packages"
	micromamba create -q -y -p "$scratch/node" --relocate-prefix /opt/node --always-copy -c conda-forge nodejs=24 >&2
	rm -rf "$scratch"/node/{include,share,conda-meta}
	# shellcheck disable=SC2016
	mmdebstrap --quiet --variant=minbase --format=tar --include=ca-certificates \
		--customize-hook="copy-in $scratch/node /opt" \
		--customize-hook='for p in node npm npx; do ln -s /opt/node/bin/$p "$1/usr/local/bin/$p"; done' \
		--customize-hook='chroot "$1" useradd --uid 1000 --create-home node' \
		trixie "$1" ${mirror:+"$mirror"} </dev/null
}

# provide_base_archive needs root.
provide_base_archive() { cached "$base_archive" build_base_archive; }

# import_base_archive RUNNER ENGINE
import_base_archive() {
	"$@" import --change 'CMD ["node"]' \
		--change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' \
		- "$base_image" <"$base_archive" >&2
}
