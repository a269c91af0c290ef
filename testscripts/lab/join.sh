#!/usr/bin/env bash
# join.sh scenarios|command [ARGUMENT...]
# Uses an environment that session.sh keeps running. Only lab.sh runs this, in that environment's namespaces.
# shellcheck disable=SC2154
set -euo pipefail
# shellcheck source=setup/common.sh
. "$(dirname "$0")/setup/common.sh"
# shellcheck disable=SC1091
. "$run/variables"
use_environment "$@"
