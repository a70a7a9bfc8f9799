# shellcheck shell=bash
# Hands the script that sources this, and its arguments, to the Python package around it.
command -v python3 >/dev/null || { echo "${0##*/}: this needs python3, version 3.9 or later." >&2; exit 1; }
exec python3 -I -B -c 'import sys; sys.path.insert(0, sys.argv.pop(1)); from launcher.scripts import main; main()' \
    "$(CDPATH='' cd "$(dirname "$0")" && pwd)" "$(basename "$0" .sh)" "$@"
