#!/usr/bin/env bash
# Usage: logs.sh NAME --zone ZONE [FLAGS]
#
# Prints the end of each worker's log, with the host's name before each line. JAX's process 0 may be on any worker.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--worker --lines --follow' "$@"
only_look

require_active
show_logs
