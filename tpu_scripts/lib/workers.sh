# shellcheck shell=bash disable=SC2034 # What is read here is used by the scripts.
# The laptop's side of worker/. gcloud repeats a command when its connection drops, so each one is safe to repeat.

# One account whatever the local user is called, so that a job can be seen from another machine.
ACCOUNT=jaxplay
JOB_SCRIPT=.jaxplay/checkout/tpu_scripts/worker/job.sh
REPORTS=''

on_workers() {
    cloud compute tpus tpu-vm ssh "$ACCOUNT@$NAME" "--zone=$ZONE" "--worker=$WORKER" \
        --ssh-flag=-oConnectTimeout=20 --ssh-flag=-oServerAliveInterval=30 "--command=$1"
}

# Runs job.sh with the arguments after the first, which is the shell command for a worker that is not set up.
on_jobs() {
    local otherwise=$1
    shift
    on_workers "if test -f $JOB_SCRIPT; then bash $JOB_SCRIPT $(quoted "$@"); else $otherwise; fi"
}

# gcloud copies to several workers only if a running ssh agent holds its key.
offer_key() {
    local key=$HOME/.ssh/google_compute_engine held fingerprint
    [[ -z $DRY_RUN && -f $key ]] && held=$(ssh-add -l 2>/dev/null) || return 0
    fingerprint=$(ssh-keygen -lf "$key" | cut -d ' ' -f 2) || return
    [[ $held == *"$fingerprint"* ]] || ssh-add "$key"
}

upload() {
    offer_key || return
    cloud compute tpus tpu-vm scp "$@" "$ACCOUNT@$NAME:.jaxplay/" "--zone=$ZONE" --worker=all \
        --scp-flag=-oConnectTimeout=20 --scp-flag=-oServerAliveInterval=30
}

# The working tree as it is now, without what git ignores.
pack_checkout() {
    local file
    git -C "$SCRIPTS" ls-files --error-unmatch worker/install.sh >/dev/null ||
        die "${SCRIPTS%/*} is not a git checkout. Clone jaxplay, so that git can say which files to send."
    (
        cd "$SCRIPTS/.." || exit
        git ls-files -z --cached --others --exclude-standard |
            while IFS= read -r -d '' file; do [[ ! -e $file ]] || printf './%s\0' "$file"; done |
            COPYFILE_DISABLE=1 tar -czf "$SCRATCH/checkout.tar.gz" --null -T -
    )
    cp "$SCRIPTS/worker/install.sh" "$SCRATCH/"
}

set_up_workers() {
    say "Setting up the workers of $NAME."
    on_workers 'install -d -m 700 .jaxplay' &&
        upload "$SCRATCH/checkout.tar.gz" "$SCRATCH/install.sh" &&
        on_workers 'bash .jaxplay/install.sh'
}

# send_secret VARIABLE FILE. It travels as a file, and the shell never expands it, so not even `bash -x` shows it.
send_secret() {
    [[ ${!1:+set} ]] || return 0
    (umask 077 && printenv "$1" >"$SCRATCH/$2") && upload "$SCRATCH/$2" && rm "$SCRATCH/$2"
}

# A job's id starts with this, which lets a restarted supervisor recognise its own command.
command_digest() {
    quoted "${COMMAND[@]}" | cksum | cut -d ' ' -f 1
}

# Sets JOB to the new job's id.
start_job() {
    JOB=$(command_digest)-$(date +%s)-$RANDOM
    say "Starting on $NAME: jaxplay $(quoted "${COMMAND[@]}")"
    send_secret HF_TOKEN hf_token && send_secret JAXPLAY_API_KEY api_key &&
        on_jobs 'echo This worker is not set up. Run setup.sh. >&2; exit 1' start "$JOB" "${COMMAND[@]}"
}

# Sets REPORTS to lines of `HOST STATE JOB EXIT_STATUS`. Fails if some worker did not answer.
read_reports() {
    local status=0
    # shellcheck disable=SC2016 # The worker expands it.
    on_jobs 'echo report $HOSTNAME not-set-up - -' status >"$SCRATCH/reports" 2>"$SCRATCH/errors" || status=$?
    REPORTS=$(sed -n 's/^report //p' "$SCRATCH/reports" | sort -V)
    ((status == 0)) || tail -n 5 "$SCRATCH/errors" >&2
    return "$status"
}

show_reports() {
    [[ -z $REPORTS ]] || awk '{ print $1 ": " $2 ($4 == "-" ? "" : " (exit status " $4 ")") }' <<<"$REPORTS"
}

stop_job() {
    on_jobs true stop
}

show_logs() {
    on_jobs 'echo This worker is not set up. >&2' logs "$LOG_LINES" ${FOLLOW:+follow}
}
