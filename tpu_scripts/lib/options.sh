# shellcheck shell=bash disable=SC2034 # The settings are read by the other files.
# One parser and one help text, so that a flag means the same in every script.

NAME='' ZONE='' PROJECT='' DRY_RUN='' OWNERLESS=''
TYPE='' CAPACITY=spot CREATE_FLAGS=()
ALLOW_REMOTE_BUCKET='' COMMAND=()
MAX_CRASHES=3 KEEP=''
WORKER=all LOG_LINES=40 FOLLOW=''

describe_flag() {
    local row='  %-23s %s\n'
    # shellcheck disable=SC2059
    case $1 in
        --zone) printf "$row" '--zone ZONE' "The slice's zone, such as us-east5-b." ;;
        --project) printf "$row" '--project PROJECT' "Default: gcloud's current project." ;;
        --type) printf "$row" '--type TYPE' 'v4-N, v5e-N, v5p-N or v6e-N.' ;;
        --capacity) printf "$row" '--capacity KIND' 'spot (default), reserved or on-demand.' ;;
        --create-flag) printf "$row" '--create-flag FLAG' "For gcloud's create, such as --network=NET. Repeatable." ;;
        --allow-remote-bucket) printf "$row" "$1" "Do not check that buckets are in the slice's region." ;;
        --max-crashes) printf "$row" '--max-crashes N' "Give up at N crashes within a day. Default: $MAX_CRASHES." ;;
        --keep) printf "$row" "$1" 'Do not delete the slice at the end.' ;;
        --worker) printf "$row" '--worker N' 'One worker, counted from 0. Default: all.' ;;
        --lines) printf "$row" '--lines N' "Lines from each worker. Default: $LOG_LINES." ;;
        --follow) printf "$row" "$1" 'Keep printing new lines.' ;;
        --ownerless) printf "$row" "$1" 'Take a slice whose labels name no owner as yours.' ;;
        --dry-run) printf "$row" "$1" 'Print the gcloud commands and run none.' ;;
        --help) printf "$row" "$1" 'Print this text.' ;;
    esac
}

# The comment that opens a script is its help.
show_help() {
    local flag
    sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
    echo
    for flag in $1; do describe_flag "$flag"; done
}

misuse() {
    printf '%s: %s See --help.\n' "${0##*/}" "$*" >&2
    exit 2
}

require_match() {
    [[ $2 =~ $3 ]] || misuse "$1 must be $4, not '$2'."
}

set_option() {
    case $1 in
        --zone) require_match "$1" "$2" '^[a-z]+-[a-z]+[0-9]+-[a-z0-9]+$' 'a zone such as us-east5-b'; ZONE=$2 ;;
        --project) PROJECT=$2 ;;
        --type) TYPE=$2 ;;
        --capacity) require_match "$1" "$2" '^(spot|reserved|on-demand)$' 'spot, reserved or on-demand'; CAPACITY=$2 ;;
        --create-flag) require_match "$1" "$2" '^--.' 'one flag such as --network=NET'; CREATE_FLAGS+=("$2") ;;
        --max-crashes) require_match "$1" "$2" '^[1-9][0-9]*$' 'a positive number'; MAX_CRASHES=$2 ;;
        --worker) require_match "$1" "$2" '^([0-9]+|all)$' 'a number or all'; WORKER=$2 ;;
        --lines) require_match "$1" "$2" '^[0-9]+$' 'a number'; LOG_LINES=$2 ;;
    esac
}

# The first argument lists the script's own flags, with `--` if it takes a jaxplay command line.
parse_options() {
    local accepted=" --zone --project $1 --dry-run --help " flag
    shift
    while (($#)); do
        flag=${1%%=*}
        [[ $1 != -* || $1 == -h || $accepted == *" $flag "* ]] || misuse "There is no flag $flag."
        case $1 in
            -h | --help) show_help "$accepted"; exit ;;
            --) shift; COMMAND=("$@"); break ;;
            --dry-run) DRY_RUN=1 ;;
            --allow-remote-bucket) ALLOW_REMOTE_BUCKET=1 ;;
            --keep) KEEP=1 ;;
            --ownerless) OWNERLESS=1 ;;
            --follow) FOLLOW=1 ;;
            --help=* | --=* | --dry-run=* | --allow-remote-bucket=* | --keep=* | --follow=* | --ownerless=*)
                misuse "$flag takes no value." ;;
            --*=*) set_option "$flag" "${1#*=}" ;;
            --*)
                [[ $# -gt 1 && ($2 != --* || $1 == --create-flag) ]] || misuse "$1 needs a value."
                set_option "$1" "$2"
                shift ;;
            *)
                [[ -z $NAME ]] || misuse "'$1' is unexpected after the slice's name, $NAME."
                NAME=$1 ;;
        esac
        shift
    done

    [[ $NAME ]] || misuse 'Give the slice a name.'
    require_match 'The name' "$NAME" '^[[:lower:]]([-[:lower:]0-9]{0,61}[[:lower:]0-9])?$' \
        'up to 63 lower-case letters, digits and inner hyphens, starting with a letter'
    [[ $ZONE ]] || misuse '--zone is required.'
    [[ $accepted != *' --type '* ]] || resolve_type
    [[ $accepted != *' -- '* ]] || check_command
    [[ $DRY_RUN ]] || command -v gcloud >/dev/null || die 'gcloud is not on PATH. Install the Google Cloud CLI.'
}
