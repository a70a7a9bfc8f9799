#!/usr/bin/env bash
# Usage: launch.sh NAME --zone ZONE [FLAGS] -- JAXPLAY_ARGUMENTS
#
# Starts `jaxplay JAXPLAY_ARGUMENTS` on every worker and returns. The job goes on without this machine. HF_TOKEN and
# JAXPLAY_API_KEY are sent to the workers if they are set.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--allow-remote-bucket --ownerless --' "$@"

check_buckets
require_active
# Asking first keeps a job from starting on only some of the workers, where it would wait for the rest.
read_reports || die "Some workers of $NAME do not answer."
[[ $REPORTS != *' not-set-up '* ]] || die "$NAME is not set up. Run setup.sh first."
[[ $REPORTS != *' running '* ]] || die "$NAME is already running a job. stop.sh ends it."
start_job || die 'The job did not start on every worker. Run stop.sh, then try again.'
