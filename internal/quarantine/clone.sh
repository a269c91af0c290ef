# shellcheck shell=bash disable=SC2154
# Clones $source, and prints what it has, an empty line, and a pack. Its variables come on standard input.
set -euo pipefail
eval "$(cat)"
export HOME=/tmp GIT_TERMINAL_PROMPT=0 GIT_ALLOW_PROTOCOL=$protocols GIT_HTTP_LOW_SPEED_LIMIT=1 GIT_HTTP_LOW_SPEED_TIME=120
git config --global safe.directory '*'

# A newer git marks a repository whose worktrees have relative paths, and an older one then refuses to read it. The
# mark does not bear on commits, so clone a view of the repository without it.
if [[ -f /mnt/source/config ]] && git config --file /mnt/source/config extensions.relativeworktrees >/dev/null; then
	view=/mnt/scratch/view
	mkdir $view
	ln -s /mnt/source/* $view
	rm -f $view/{HEAD,config,worktrees}
	cat /mnt/source/HEAD >$view/HEAD
	cat /mnt/source/config >$view/config
	git config --file $view/config --unset-all extensions.relativeworktrees
	if [[ $source == /mnt/source/worktrees/* ]]; then
		mkdir -p "$view/${source#/mnt/source/}"
		cp -r "$source"/. "$view/${source#/mnt/source/}"
	fi
	source=$view${source#/mnt/source}
fi
git clone --bare --no-local --template= --progress -- "$source" /mnt/scratch/git >&2
cd /mnt/scratch/git

if ! git rev-parse --quiet --verify 'HEAD^{commit}' >/dev/null; then
	first=$(git for-each-ref --count=1 --sort=-committerdate --format='%(refname)' refs/heads)
	[[ -n $first ]] || { echo; exit; }
	git symbolic-ref HEAD "$first"
fi
echo "format $(git rev-parse --show-object-format)"
echo "head $(git rev-parse HEAD) $(git symbolic-ref --quiet HEAD || echo refs/heads/imported)"
[[ ! -e shallow ]] || sed 's/^/shallow /' shallow
git for-each-ref --format='ref %(objectname) %(refname)' refs/heads refs/tags
echo
git pack-objects --quiet --all --revs --delta-base-offset --stdout </dev/null
