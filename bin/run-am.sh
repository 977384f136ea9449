#!/usr/bin/env bash
# Started by YARN: the application master, which reads its config from SAMZA_CONFIG.
export SAMZA_CONTAINER_NAME=${SAMZA_CONTAINER_NAME:-application-master}
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" am "$@"
