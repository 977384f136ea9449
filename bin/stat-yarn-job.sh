#!/usr/bin/env bash
# Shows how a job is doing: stat-yarn-job.sh APPLICATION_ID
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" status "$@"
