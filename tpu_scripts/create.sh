#!/usr/bin/env bash
# Usage: create.sh NAME --zone ZONE --type TYPE [FLAGS]
#
# Requests a slice and waits until it is ready. An earlier request of this name is waited for if it is alive, and
# replaced if it was preempted or has failed. Ctrl-C leaves the request in the queue.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--type --capacity --create-flag --ownerless' "$@"

read_our_request ABSENT
while [[ $STATE == SUSPENDING || $STATE == DELETING ]]; do
    say "$NAME is $STATE."
    pause
    read_our_request ABSENT
done
case $STATE in
    ABSENT) create_request ;;
    SUSPENDED | FAILED) delete_request; create_request ;;
    *) require_shape ;;
esac

shown=''
while :; do
    read_our_request ACTIVE
    [[ $DRY_RUN || $STATE == "$shown" ]] || say "$NAME is $STATE."
    shown=$STATE
    case $STATE in
        ACTIVE) exit ;;
        FAILED | SUSPEND* | DELETING | ABSENT)
            die "$NAME did not start${REASON:+ ($REASON)}. Run this again to replace it, or delete.sh to give up." ;;
    esac
    pause
done
