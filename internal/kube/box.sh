# shellcheck shell=sh
# The first program of the container "box". Its arguments are the folder of marks, the folder to start in, and the command.
# The command's output is dropped, as the cluster would keep it in its logs.
trap 'exit 143' TERM
until [ -e "$1/start" ]; do sleep 0.05; done
cd "$2" || exit
shift 2
exec "$@" >/dev/null
