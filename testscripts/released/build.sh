#!/usr/bin/env bash
# Builds the released agentbox from the repository's history, once, and prints the folder that
# holds the program (agentbox) and its source (source/).
set -euo pipefail

commit=8ae5a64b38cdcb8f113bd8a66a0814ad915ad34d

root=$(cd "$(dirname "$0")/../.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/agentbox-tests
folder=$cache/released-$commit-$(go env GOOS)-$(go env GOARCH)

if [ ! -x "$folder/agentbox" ]; then
	# CI runs this as root, in a checkout that belongs to another user.
	git=(git -c "safe.directory=$root" -C "$root")
	if ! "${git[@]}" cat-file -e "$commit^{commit}" 2>/dev/null; then
		echo "error: the released commit $commit is not in the history of $root" >&2
		echo "hint: use a full clone; in a shallow one, run: git fetch --unshallow" >&2
		exit 3
	fi
	mkdir -p "$cache"
	scratch=$(mktemp -d "$cache/building.XXXXXX")
	trap 'rm -rf "$scratch"' EXIT
	mkdir "$scratch/source"
	"${git[@]}" archive "$commit" | tar -x -C "$scratch/source"
	(cd "$scratch/source" && CGO_ENABLED=0 go build -trimpath -buildvcs=false -o ../agentbox .)
	# The program comes last and by rename, so a folder that has it is complete.
	mkdir -p "$folder"
	cp -R "$scratch/source" "$folder"
	mv "$scratch/agentbox" "$folder"
fi
echo "$folder"
