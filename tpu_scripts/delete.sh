#!/usr/bin/env bash
# Usage: delete.sh NAME --zone ZONE [FLAGS]
#
# Deletes a slice and its request, if you made it with these scripts. Its supervisor ends too. Buckets are not touched.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--ownerless' "$@"

read_our_request ACTIVE
if [[ $STATE == ABSENT ]]; then
    say "There is no slice $NAME in $ZONE."
else
    delete_request
fi
