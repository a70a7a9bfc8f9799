#!/usr/bin/env bash
# Usage: status.sh NAME --zone ZONE [FLAGS]
#
# Prints the state of the slice, and of the job on each worker.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '' "$@"
only_look

read_our_request ACTIVE
[[ $STATE != ABSENT ]] || die "There is no slice $NAME in $ZONE."
[[ $DRY_RUN ]] || echo "$NAME: $STATE, $SHAPE${REASON:+ ($REASON)}"
[[ $STATE == ACTIVE ]] || exit 0
read_reports || { show_reports; die "Some workers of $NAME do not answer."; }
show_reports
