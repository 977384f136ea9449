#!/bin/sh
# Starts a task container as if its NodeManager had a machine to itself, with its own host name and state folder.
# Samza's host affinity asks YARN for the host name that the container saw.
export LOGGED_STORE_BASE_DIR="$LOCAL_DIRS/../samza-state"
# shellcheck disable=SC2016 # the inner shell expands these
exec unshare --uts sh -c 'hostname "$NM_HOST" && exec "$0"' "$(dirname "$0")/run-container.sh"
