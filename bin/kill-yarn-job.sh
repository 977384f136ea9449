#!/usr/bin/env bash
# Kills one of Grete's applications: kill-yarn-job.sh APPLICATION_ID
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" kill "$@"
