#!/usr/bin/env bash
# Submits, or with --operation status or kill, addresses the job that the config names.
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" submit "$@"
