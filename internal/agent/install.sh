# shellcheck shell=bash
# Installs an agent into the empty folders mounted at ~/.npm-global and ~/.local.
# Standard input is a script that sets the session's variables and pre_start.sh.
binary=$1 package=$2 script=$3 version=${4:-latest}
eval "$(cat)"

# Only its exports count here: it may expect the project, which is not mounted.
if [[ -n ${agentbox_pre_start-} ]]; then
	eval "$(
		trap 'export -p >&3' EXIT
		exec 3>&1 >/dev/null 2>&1
		eval "$agentbox_pre_start"
	)" 2>/dev/null
fi
cd "$HOME" || exit
unset NODE_ENV
export NPM_CONFIG_PREFIX=$HOME/.npm-global

works() {
	local dir
	for dir in "$HOME/.npm-global/bin" "$HOME/.local/bin"; do
		[[ -e $dir/$binary ]] && "$dir/$binary" --version && return
	done
	return 1
}

if [[ -n $package ]]; then
	# Some agents are only a stub until their install script has run, which npm 12 skips by default.
	npm_config_allow_scripts=$package npm install --global --ignore-scripts=false --no-audit --no-fund \
		--no-update-notifier --cache /tmp/npm-cache "$package@$version" && works && exit
	[[ -n $script ]] || exit 1
	echo "the npm package did not work; trying $script"
	rm -rf "$HOME/.npm-global"/*
fi
curl --fail --silent --show-error --location --output /tmp/install.sh "$script" && bash /tmp/install.sh && works
