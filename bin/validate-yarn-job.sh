#!/usr/bin/env bash
# Fails unless the job that the config names is healthy: validate-yarn-job.sh --config-path=FILE
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" submit --operation validate "$@"
