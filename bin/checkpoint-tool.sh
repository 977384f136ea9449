#!/usr/bin/env bash
# Shows a job's offsets, or with --to moves them: checkpoint-tool.sh --config-path=FILE
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" checkpoint "$@"
