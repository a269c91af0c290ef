#!/bin/sh
# Stands in for pnpm and yarn, at the version that the project names. Once fetched, they need no network.
name=${0##*/} dir=$PWD version=
while [ -z "$version" ] && [ -n "$dir" ]; do
	version=$(sed -n 's/.*"packageManager" *: *"'"$name"'@\([0-9][0-9.]*\).*/\1/p' "$dir/package.json" 2>/dev/null)
	[ -n "$version" ] || [ "$name" = pnpm ] || ! grep -qs '^__metadata:' "$dir/yarn.lock" || version=4
	dir=${dir%/*}
done
cache=/.agentbox/cache
[ -w $cache ] || cache=$HOME/.cache
unset npm_config_store_dir # npx would warn of it
case $name@$version in
pnpm@*)
	# Without a store of its own, pnpm would make one in the project.
	XDG_CACHE_HOME=$cache XDG_DATA_HOME=$cache exec npx --yes --prefer-offline "pnpm@${version:-latest}" --config.store-dir="$cache/pnpm-store" "$@"
	;;
yarn@ | yarn@1.*) exec npx --yes --prefer-offline "yarn@${version:-1}" "$@" ;;
*)
	YARN_NPM_REGISTRY_SERVER=${YARN_NPM_REGISTRY_SERVER:-$(npm config get registry)} YARN_HTTPS_PROXY=$HTTPS_PROXY YARN_HTTP_PROXY=$HTTP_PROXY \
		exec npx --yes --prefer-offline --package "@yarnpkg/cli-dist@$version" yarn "$@"
	;;
esac
