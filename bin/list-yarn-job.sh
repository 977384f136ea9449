#!/usr/bin/env bash
# Lists Grete's jobs, and no other applications.
exec "$(dirname "${BASH_SOURCE[0]}")/run-class.sh" list "$@"
