# shellcheck shell=bash disable=SC2154
# The entry script's part for a box that works on the user's project: its package caches, and its set-up script.

# agentbox_cache VARIABLE FOLDER [USUAL PLACE...] points a tool at a folder of the project's cache. It leaves the tool alone
# if the image or the user has set the variable, or has put something in one of the usual places.
agentbox_cache() {
	local place
	[[ -z ${!1-} ]] || return 1
	for place in "${@:3}"; do [[ ! -e $place ]] || return 1; done
	export "$1=/.agentbox/cache/$2"
}

agentbox_caches() {
	[[ -w /.agentbox/cache ]] || return 0 # a container that an earlier release has kept has no such mount
	local usual=${XDG_CACHE_HOME:-$HOME/.cache} cargo=${CARGO_HOME:-$HOME/.cargo}
	[[ -n ${npm_config_cache-} ]] || agentbox_cache NPM_CONFIG_CACHE npm ~/.npm
	agentbox_cache pnpm_config_store_dir pnpm-store
	# Before version 11, pnpm reads npm's variables. npm warns of one that it does not know, so other projects do without.
	if [[ -e pnpm-lock.yaml || -e pnpm-workspace.yaml ]]; then agentbox_cache npm_config_store_dir pnpm-store; fi
	agentbox_cache YARN_GLOBAL_FOLDER yarn-global ~/.yarn/berry
	agentbox_cache YARN_CACHE_FOLDER yarn "$usual/yarn" .yarnrc.yml # a later yarn may keep its cache in the project on purpose
	agentbox_cache COREPACK_HOME corepack "$usual/node/corepack"
	agentbox_cache BUN_INSTALL_CACHE_DIR bun ~/.bun/install/cache
	agentbox_cache PLAYWRIGHT_BROWSERS_PATH playwright "$usual/ms-playwright"
	agentbox_cache PUPPETEER_CACHE_DIR puppeteer "$usual/puppeteer"
	agentbox_cache CYPRESS_CACHE_FOLDER cypress "$usual/Cypress"
	agentbox_cache GOMODCACHE go-mod "${GOPATH:-$HOME/go}/pkg/mod"
	agentbox_cache GOCACHE go-build "$usual/go-build"
	agentbox_cache PIP_CACHE_DIR pip "$usual/pip"
	agentbox_cache UV_CACHE_DIR uv "$usual/uv" && export UV_LINK_MODE=${UV_LINK_MODE:-copy}
	agentbox_cache UV_PYTHON_INSTALL_DIR uv-python ~/.local/share/uv/python
	agentbox_cache COMPOSER_CACHE_DIR composer "$usual/composer" ~/.composer/cache
	agentbox_cache BUNDLE_USER_CACHE bundle ~/.bundle/cache && export BUNDLE_GLOBAL_GEM_CACHE=true
	agentbox_cache GRADLE_USER_HOME gradle ~/.gradle
	# Rust's images set CARGO_HOME only to say where cargo is installed, so the folder's content decides.
	if [[ ! -e $cargo/registry && ! -e $cargo/config.toml && ! -e $cargo/credentials.toml ]]; then
		export CARGO_HOME=/.agentbox/cache/cargo CARGO_INSTALL_ROOT=${CARGO_INSTALL_ROOT:-$HOME/.local}
	fi
	[[ -e ~/.m2/repository || ${MAVEN_OPTS-} == *maven.repo.local* ]] ||
		export MAVEN_OPTS="-Dmaven.repo.local=/.agentbox/cache/maven${MAVEN_OPTS:+ $MAVEN_OPTS}"
}

# Prints one thing that the set-up has left outside the project and its caches, if there is any. Such a thing goes with
# the container. $1 is a folder that was made just before the script ran.
agentbox_left_outside() {
	local skipped=(-path "$1" -o -path "$PWD" -o -path /.agentbox -o -path '/tmp/hsperfdata_*' -o -path /var/log) name
	for name in .cache/node .cache/node-gyp .cache/pnpm .cache/prisma .cache/rosetta .config/go/telemetry .local/state .npm; do
		skipped+=(-o -path "$HOME/$name")
	done
	if ! find "$1/began" -cnewer "$1/began" &>/dev/null; then
		echo "what this image's find cannot tell"
	elif [[ -n $(grep -las "AGENTBOX_SETUP=$agentbox_setup_key" /proc/[0-9]*/environ) ]]; then
		echo 'a program that is still running'
	else
		find / /tmp ~ ~/.local ~/.npm-global -xdev \( "${skipped[@]}" \) -prune -o ! -type d -cnewer "$1/began" -print 2>/dev/null | head -n 1
	fi
}

agentbox_setup_failed() {
	local answer
	echo failed >|"$agentbox_out/setup-result"
	agentbox_stage setup_failed
	if [[ -n $agentbox_may_ask ]] && read -rp 'agentbox: open a shell in the box to look into it? [Y/n] ' answer && [[ $answer != [nN]* ]]; then
		agentbox_terminal
		"$BASH" -i
	fi
	exit 1
}

# shellcheck disable=SC2016
agentbox_run_setup() {
	local scratch left earlier status=0
	local name_the_step='echo "error: .agentbox/setup.sh:$LINENO: \`$BASH_COMMAND\` failed with status $?" >&2'
	agentbox_stage setup
	echo 'agentbox: running .agentbox/setup.sh' >&2
	rm -f "$agentbox_out"/setup.* /tmp/.agentbox-setup.*
	# What pre_start.sh or a lifecycle command has written must not be saved as the script's work.
	earlier=$(find . -path ./.git -prune -o ! -type d -cnewer "$agentbox_out/$agentbox_run.pid" -print 2>/dev/null | head -n 1)
	scratch=$(mktemp -d) && : >"$scratch/began" && agentbox_let_clock_pass "$scratch/began"
	# Bash would carry on after a step that catches Ctrl-C and ends with status 0, and half a result would be saved.
	AGENTBOX_SETUP=$agentbox_setup_key TMPDIR=$scratch "$BASH" -eE -c 'trap "$1" ERR; trap "exit 130" INT; set --; . "$0"' \
		"$agentbox_in/setup/$agentbox_setup_key.sh" "$name_the_step" </dev/null >&2 || status=$?
	((status != 130)) || exit 130
	((status == 0)) || agentbox_setup_failed
	left=$(agentbox_left_outside "$scratch")
	if [[ -n $left ]]; then
		echo "agentbox: the set-up has left something outside the project ($left), so it runs in each new container" >&2
		: >"/tmp/.agentbox-setup.$agentbox_setup_key"
		echo unsaveable >|"$agentbox_out/setup-result"
		return
	fi
	rm -rf "$scratch"
	: >"$agentbox_out/setup.$agentbox_setup_key"
	if [[ -n $earlier ]]; then
		echo unsaveable >|"$agentbox_out/setup-result"
	else
		echo 'done' >|"$agentbox_out/setup-result"
		agentbox_wait_for_host saving
	fi
}

# Runs the set-up script at the project's root, unless this box or this container has had it.
agentbox_setup() {
	[[ -z $agentbox_setup_anew ]] || rm -f /tmp/.agentbox-setup.*
	[[ ! -e $agentbox_out/setup.$agentbox_setup_key && ! -e /tmp/.agentbox-setup.$agentbox_setup_key ]] || return 0
	(
		[[ -z $agentbox_logged ]] || exec 2>>"$agentbox_out/$agentbox_run.log"
		cd -- "$agentbox_setup_dir" && agentbox_run_setup
	) || exit
}
