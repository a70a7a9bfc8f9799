# shellcheck shell=bash
# Checks the jaxplay command line that follows `--`.

check_command() {
    [[ ${COMMAND[0]:-} != jaxplay ]] || COMMAND=("${COMMAND[@]:1}")
    [[ ${COMMAND[0]:-} ]] || misuse "Give jaxplay's arguments after --, as in: -- train CONFIG --workdir gs://..."
    refuse_secrets
    case ${COMMAND[0]} in
        train) require_bucket --workdir ;;
        eval | export | report | index) require_bucket --out ;;
    esac
}

# The last use of the flag counts, and jaxplay also takes any beginning of it, such as --ou.
require_bucket() {
    local word previous='' target=''
    for word in "${COMMAND[@]}"; do
        [[ $previous != --?* || $1 != "$previous"* ]] || target=$word
        [[ $word != --?*=* || $1 != "${word%%=*}"* ]] || target=${word#*=}
        previous=$word
    done
    [[ $target == gs://?* ]] ||
        misuse "${COMMAND[0]} needs $1 gs://BUCKET/PATH: workers share no disk, and their disks go with the slice."
}

# The command line is printed here, and kept in the logs of gcloud and of each worker. A worker fills in the placeholder.
refuse_secrets() {
    local word previous='' key='{JAXPLAY_API_KEY}' url='^ *([^ =]*=)*[Hh][Tt][Tt][Pp][Ss]?:/'
    local password='^([^ =]*=)*([A-Za-z0-9+]+://[^/]*|[A-Za-z0-9._-]+:[^/ ][^ ]*)@'
    for word in "${COMMAND[@]}"; do
        if [[ $word =~ $url || $word =~ $password ]]; then
            [[ ($word != *@* || ${word%@*} == *[/:]"$key") && ($word != *\?* || ${word#*\?} == *="$key"*) ]] ||
                misuse "A URL after -- has a password or a query, and the command line is logged." \
                    "Export the secret as JAXPLAY_API_KEY, and write $key in its place."
        fi
        [[ $previous != *key-variable ]] || word=key-variable=$word
        [[ ! $word =~ key[-_]variable=(.*[^A-Z0-9_].*)$ ]] ||
            misuse "A key's variable is given by its name, JAXPLAY_API_KEY, and not by its value."
        previous=$word
    done
}
