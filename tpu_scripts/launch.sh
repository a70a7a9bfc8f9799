#!/usr/bin/env bash
# See --help, or docs/launching.md.
# shellcheck source=launcher/run.sh
. "$(dirname "$0")/launcher/run.sh"
