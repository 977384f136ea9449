#!/usr/bin/env bash
# Started by the application master: a container, which gets its tasks from SAMZA_COORDINATOR_URL.
export SAMZA_CONTAINER_NAME=${SAMZA_CONTAINER_NAME:-samza-container-${SAMZA_CONTAINER_ID:-0}}
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" container "$@"
