#!/usr/bin/env bash
# Usage: stop.sh NAME --zone ZONE [FLAGS]
#
# Sends the job SIGTERM on every worker, and SIGKILL if it still runs a minute later. Its supervisor ends too. The
# slice is kept, and billed, until delete.sh.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--ownerless' "$@"

require_active
stop_job || die "The job may still be running on some workers of $NAME."
