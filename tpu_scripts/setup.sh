#!/usr/bin/env bash
# Usage: setup.sh NAME --zone ZONE [FLAGS]
#
# Installs Python 3.12, libseccomp, the packages in requirements.txt and this checkout on every worker. The checkout
# includes uncommitted changes, but nothing that git ignores. Run it again to send new code.

# shellcheck source=lib/common.sh
. "$(dirname "$0")/lib/common.sh"
parse_options '--ownerless' "$@"

pack_checkout
require_active
set_up_workers || die "Setting up $NAME failed. The workers' messages are above."
