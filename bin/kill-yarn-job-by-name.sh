#!/usr/bin/env bash
# Kills the job of that name if it is running, and refuses to choose among several: kill-yarn-job-by-name.sh NAME_ID
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" kill --if-running "$@"
