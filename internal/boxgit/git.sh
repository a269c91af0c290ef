# shellcheck shell=bash disable=SC1091,SC2154
# The box's side of git, sourced by the entry script. Each folder in /.agentbox/git is a private
# git dir, and the folder of the same name in the inbox holds what the host has for it.

agentbox_git() { git --git-dir="$dir" -c core.hooksPath=/dev/null -c core.fsmonitor=false "$@"; }

# Before a session. With "main", the container has just started and nothing else runs in it,
# so any lock is left from a kill.
agentbox_git_begin() {
	local dir locks sync settings
	shopt -s nullglob globstar
	for settings in "$agentbox_in"/git/*/system-config; do export GIT_CONFIG_SYSTEM=${GIT_CONFIG_SYSTEM:-$settings}; done
	for dir in /.agentbox/git/*; do
		locks=("$dir"/*.lock "$dir"/{refs,logs,worktrees}/**/*.lock)
		[[ $1 != main || ${#locks[@]} == 0 ]] || rm -f -- "${locks[@]}"
		for sync in "$agentbox_in/git/${dir##*/}"/sync.*; do
			(agentbox_git_sync) || echo "warning: the box's git could not be brought up to date with the host's" >&2
		done
	done
	shopt -u nullglob globstar # pre_start.sh runs in this shell
} </dev/null >&2

# Moves the branch to where the host has it. The files are the host's already.
agentbox_git_sync() {
	local tip='' live='' update='' reset='' tags='' # the image may have variables of these names
	. "$sync"
	cd "$tree" || return
	if [[ -n $tip ]]; then
		local -A cut=()
		for id in $(cat "$dir/shallow" 2>/dev/null) "${shallow[@]}"; do cut[$id]=1; done
		for id in "${deepened[@]}"; do unset "cut[$id]"; done
		if ((${#cut[@]})); then printf '%s\n' "${!cut[@]}" >"$dir/shallow"; else rm -f "$dir/shallow"; fi

		[[ $(cat "$dir/agentbox-updated" 2>/dev/null) != "$update" ]] || update='' reset=''
		[[ -z $reset ]] || agentbox_git_reset || return
		# The agent's own git may hold a lock just now.
		agentbox_git_move || { sleep 0.5 && agentbox_git_move; } || return
		[[ -z $update ]] || agentbox_git_name || return
	fi
	# Blocked files must not look deleted, nor filtered ones changed. Their entries first lose their
	# times, or git would read a file that is as new as the index.
	((${#untouchable[@]})) || return 0
	agentbox_git ls-files -z --stage -- "${untouchable[@]}" | agentbox_git update-index -z --index-info &&
		agentbox_git ls-files -z -- "${untouchable[@]}" | agentbox_git update-index -z --skip-worktree --stdin
}

agentbox_git_reset() {
	local operation
	for operation in am rebase merge cherry-pick; do agentbox_git $operation --quit 2>/dev/null; done
	[[ $ref == HEAD ]] || agentbox_git symbolic-ref HEAD "$ref"
	agentbox_git read-tree --reset -i "$tip"
}

agentbox_git_move() {
	local old
	old=$(agentbox_git rev-parse --quiet --verify "$ref")
	[[ $old != "$tip" && (-z $live || -n $reset || $old == "$expected") ]] || return 0
	[[ -z $old || $old == "$behind" ]] || agentbox_git update-ref "refs/heads/before-host-${old:0:8}" "$old" || return
	if [[ $ref == HEAD || $(<"$dir/HEAD") == "ref: $ref" ]]; then
		agentbox_git read-tree -i -m ${old:+"$old"} "$tip" 2>/dev/null || agentbox_git read-tree "$tip" || return
	fi
	agentbox_git update-ref --no-deref -m 'agentbox: from the host' "$ref" "$tip" "$old" || return
	[[ ! -e $dir/info/sparse-checkout ]] || agentbox_git sparse-checkout reapply 2>/dev/null || true
}

# Names the base and the tags. A name that the box uses for something of its own is left alone.
agentbox_git_name() {
	local id name old
	local -A taken=()
	if [[ -n $base && $(<"$dir/HEAD") != "ref: $base_ref" ]]; then
		old=$(agentbox_git rev-parse --quiet --verify "$base_ref")
		[[ $given_bases != *"$old"* ]] || agentbox_git update-ref -m 'agentbox: from the host' "$base_ref" "$base" "$old"
	fi
	if [[ -n $tags ]]; then
		for name in $(agentbox_git for-each-ref --format='%(refname)' refs/tags); do taken[$name]=1; done
		printf %s "$tags" | while read -r id name; do [[ -n ${taken[$name]} ]] || echo "create $name $id"; done | agentbox_git update-ref --stdin
	fi
	echo "$update" >"$dir/agentbox-updated"
}

# Leaves in agentbox-staged a commit of the index, if that differs from HEAD. The same index gives the same id.
agentbox_git_note_staged() {
	local note=$dir/agentbox-staged tree
	[[ $note -nt $dir/index && $note -nt $dir/logs/HEAD ]] && return
	agentbox_git diff-index --cached --quiet HEAD --
	if (($? == 1)) && tree=$(agentbox_git write-tree); then
		GIT_AUTHOR_DATE='@0 +0000' GIT_COMMITTER_DATE='@0 +0000' agentbox_git commit-tree --no-gpg-sign -p HEAD -m 'Staged in the box' "$tree"
	fi >"$note"
} 2>/dev/null

# Prints what `git show-ref --head` would, if all references are plain files and the host knows their commits.
agentbox_git_known_refs() {
	local file id
	[[ ! -e $dir/packed-refs && ! -e $dir/reftable && ! -e $dir/commondir && ! -L $dir/HEAD ]] && read -r id file <"$dir/HEAD" || return
	[[ $id == ref: && $file == refs/heads/* ]] && read -r id <"$dir/$file" && [[ -n ${known[${id:-none}]} ]] || return
	echo "$id HEAD"
	for file in "$dir"/refs/**; do
		[[ ! -L $file && $file != *[[:space:]]* && $file != *.lock ]] || return
		[[ -d $file && -r $file && -x $file ]] && continue
		[[ -f $file ]] && read -r id <"$file" && [[ -n ${known[${id:-none}]} ]] || return
		echo "$id ${file#"$dir"/}"
	done
} 2>/dev/null

# Has each worktree that the box added name its git dir by the one path that the host knows to be harmless.
agentbox_git_mark_worktrees() {
	local admin pointer
	for admin in "$dir"/worktrees/*; do
		IFS= read -r pointer <"$admin/gitdir" || continue
		[[ $pointer == /* ]] || pointer=$admin/$pointer
		[[ ! -f $pointer || $(<"$pointer") != "gitdir: "*/worktrees/"${admin##*/}" ]] || echo "gitdir: $admin" >"$pointer"
	done
} 2>/dev/null

# After a run: for each git dir, a pack of what the host lacks, and then a list of "id name" lines.
agentbox_git_report() {
	shopt -s nullglob globstar
	local dir files line id log head
	for dir in /.agentbox/git/*; do
		files=$agentbox_out/$agentbox_run.${dir##*/}
		[[ -r $dir/HEAD && -x $dir/objects && -x $dir/refs ]] || chmod -R u+rwX "$dir" 2>/dev/null
		if [[ ! -e $dir/HEAD || ! -d $dir/objects || ! -d $dir/refs ]]; then
			echo broken >"$files.refs"
			continue
		fi
		local -A known=() new=()
		local lines=()
		for id in $(<"$agentbox_in/git/${dir##*/}/known"); do known[$id]=1; done
		if ! agentbox_git_known_refs >"$files.all"; then
			# Git silently passes over references that it may not read.
			chmod -R u+rwX "$dir/refs" "$dir/logs" 2>/dev/null
			# Status 1 means that there is no commit yet.
			agentbox_git show-ref --head >"$files.all" 2>"$files.error" || (($? == 1)) || continue
		fi
		while read -r id line; do
			[[ -z $id || $line == refs/remotes/* || $line == refs/stash ]] || lines+=("$id $line")
		done <"$files.all"
		for head in "$dir/HEAD" "$dir"/worktrees/*/HEAD; do
			[[ $(<"$head") == ref:* ]] || lines+=("$(<"$head") detached")
		done
		agentbox_git_mark_worktrees
		agentbox_git_note_staged
		read -r id <"$dir/agentbox-staged" && lines+=("$id staged")
		if [[ -e $dir/logs/refs/stash ]]; then
			while read -r _ id _; do lines+=("$id stash"); done <"$dir/logs/refs/stash"
		fi
		for log in "$dir"/logs/HEAD* "$dir"/logs/refs/heads/** "$dir"/worktrees/*/logs/HEAD; do
			[[ -f $log ]] || continue
			while read -r _ id _; do [[ $id != *[1-9a-f]* || -n ${known[$id]} ]] || lines+=("$id reflog"); done <"$log"
		done
		for line in "${lines[@]}"; do [[ -n ${known[${line%% *}]} ]] || new[${line%% *}]=1; done
		if ((${#new[@]})); then
			(
				set -o pipefail
				for id in "${!new[@]}" "${!known[@]}"; do echo "${known[$id]:+^}$id"; done |
					agentbox_git --no-replace-objects rev-list --objects --ignore-missing --missing=allow-any --stdin |
					agentbox_git pack-objects --quiet --local --delta-base-offset --stdout >"$files.pack"
			) 2>"$files.error" || continue
		fi
		printf '%s\n' "${lines[@]}" end >"$files.refs"
	done
} </dev/null
