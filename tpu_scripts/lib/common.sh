# shellcheck shell=bash
# What every script starts with. Outside worker/, all of this must run on macOS's bash 3.2 and its BSD tools.
# Functions return failures by hand, because `set -e` is off inside a function that is called as a condition.

set -euo pipefail

SCRIPTS=$(CDPATH='' cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
SCRATCH=$(mktemp -d "${TMPDIR:-/tmp}/jaxplay.XXXXXX")
trap 'rm -rf "$SCRATCH"' EXIT

say() {
    printf '%s %s\n' "$(date '+%F %T')${DRY_RUN:+ (dry run)}" "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# The arguments as one line, from which a shell reads the same arguments back.
quoted() {
    local word line='' quote="'" escaped="'\"'\"'" LC_ALL=C
    for word in "$@"; do
        case $word in
            '' | *[!A-Za-z0-9_@%+=:,./-]*) word=$quote${word//$quote/$escaped}$quote ;;
        esac
        line="$line $word"
    done
    printf '%s' "${line# }"
}

# A dry run's commands are shown on this descriptor, even where the caller captures gcloud's output.
exec 3>&1

cloud() {
    if [[ $DRY_RUN ]]; then
        printf '%s\n' "$(quoted gcloud "$@" ${PROJECT:+"--project=$PROJECT"} --quiet)" >&3
    else
        gcloud "$@" ${PROJECT:+"--project=$PROJECT"} --quiet </dev/null 3>&-
    fi
}

pause() {
    sleep "${JAXPLAY_POLL_SECONDS:-60}"
}

# shellcheck source=options.sh
. "$SCRIPTS/lib/options.sh"
# shellcheck source=command.sh
. "$SCRIPTS/lib/command.sh"
# shellcheck source=types.sh
. "$SCRIPTS/lib/types.sh"
# shellcheck source=requests.sh
. "$SCRIPTS/lib/requests.sh"
# shellcheck source=buckets.sh
. "$SCRIPTS/lib/buckets.sh"
# shellcheck source=workers.sh
. "$SCRIPTS/lib/workers.sh"
