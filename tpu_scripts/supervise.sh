#!/usr/bin/env bash
# Usage: supervise.sh NAME --zone ZONE --type TYPE [FLAGS] -- JAXPLAY_ARGUMENTS
#
# Creates a slice, sets it up, runs `jaxplay JAXPLAY_ARGUMENTS` on it and deletes it at the end. A preempted slice is
# replaced and a crashed job restarted. Ctrl-C leaves the job running; the same command picks it up again.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
# shellcheck source=lib/supervisor.sh
. "$SCRIPTS/lib/supervisor.sh"
parse_options '--type --capacity --create-flag --allow-remote-bucket --max-crashes --keep --ownerless --' "$@"

# The project and the code are fixed now: both may change on this machine during a run of several days.
if [[ -z $PROJECT && -z $DRY_RUN ]]; then
    PROJECT=$(cloud config get-value project)
    [[ $PROJECT ]] || misuse 'gcloud has no current project, so --project is required.'
fi
pack_checkout
check_buckets

# An error in the very first request is a mistake to show at once, not bad luck to wait out.
read_our_request ABSENT
if [[ $STATE == ABSENT ]]; then
    create_request
    EXPECTED=1 REACHED=1
fi

if [[ $DRY_RUN ]]; then
    restart_job
    read_reports
    finish 0
fi

farewell="Leaving $NAME as it is. The same command picks it up again, and delete.sh releases it."
trap 'say "$farewell"; exit 130' INT
trap 'say "$farewell"; exit 143' TERM
while :; do
    touch "$SCRATCH/checkout.tar.gz" "$SCRATCH/install.sh" # macOS clears temporary files after three idle days.
    poll
    pause
done
