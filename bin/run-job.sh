#!/usr/bin/env bash
# Submits this package's job: run-job.sh --config-path=file://$PWD/config/JOB.properties
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" submit "$@"
