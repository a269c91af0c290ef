# shellcheck shell=bash disable=SC2154,SC2034
# git 2.56 on the host, with docker 26. Hooks in config are set by the scripts in git/.

variants=(reftable relative-worktrees)

install_environment() {
	need git-lfs busybox:busybox-static
	install_new_git
	install_docker
}

store_kind() { echo docker-overlay2; }

start_environment() {
	traits=(git "$1")
	add_program "$git_prefix/bin/git"
	case $1 in
	reftable) as_user git config --global init.defaultRefFormat reftable ;;
	relative-worktrees) as_user git config --global worktree.useRelativePaths true ;;
	esac
	user_variables+=("AGENTBOX_LAB_GITCONFIG=$home/.gitconfig")
	slower_scripts='git-.*|worktrees|stash'
	start_dockerd overlay2
}

stop_environment() { stop_dockerd; }
