# shellcheck shell=bash
# The supervisor's loop. Each poll reads the request and the workers afresh, and takes at most one step.

# A preempted slice kills its job some time before its request says so. A fault is a crash only after this many polls.
GRACE_POLLS=2
MAX_FAILED_REQUESTS=10
CRASH_WINDOW_SECONDS=86400

JOB=''       # The job being watched. Empty when one has to be started.
STARTED=''   # The last job watched, whose remains must not be taken for a healthy job.
FAULT=''     # What went wrong, while it may still turn out to be a preemption.
FAULT_POLLS=0
CRASH_TIMES=''
FAILED_REQUESTS=0
EXPECTED=''  # Set while the request should exist: if it then goes, somebody deleted it on purpose.
REACHED=''   # Set once this supervisor has made the slice or heard from a worker.
LAST_NEWS=''

news() {
    [[ $1 == "$LAST_NEWS" ]] || say "$1"
    LAST_NEWS=$1
}

# Ends with the given status. A failed deletion is tried again, since a forgotten slice is billed by the hour.
finish() {
    local attempt
    if [[ $KEEP ]]; then
        say "Keeping $NAME. delete.sh releases it."
        exit "$1"
    fi
    for attempt in 1 2 3 4 5; do
        ((attempt == 1)) || pause
        if read_request ACTIVE && { [[ $STATE == ABSENT ]] || delete_request; }; then exit "$1"; fi
    done
    die "Could not delete $NAME, and it may still be billed. Run delete.sh."
}

count_failed_request() {
    FAILED_REQUESTS=$((FAILED_REQUESTS + 1))
    ((FAILED_REQUESTS >= MAX_FAILED_REQUESTS)) || return 0
    say "Giving up: $FAILED_REQUESTS requests in a row have failed."
    finish 1
}

count_crash() {
    local now time recent='' count=1
    now=$(date +%s)
    for time in $CRASH_TIMES; do
        if ((now - time < CRASH_WINDOW_SECONDS)); then recent="$recent $time" count=$((count + 1)); fi
    done
    CRASH_TIMES="$recent $now"
    say "Crash $count of $MAX_CRASHES: $FAULT"
    show_reports
    [[ -z $JOB ]] || show_logs || true
    JOB='' FAULT=''
    ((count >= MAX_CRASHES)) || return 0
    say 'Giving up.'
    stop_job || true
    finish 1
}

discard_slice() {
    JOB='' FAULT='' EXPECTED=''
    delete_request || say 'The deletion failed, and will be tried again.'
}

# The id of a job that runs on some worker, if there is one.
running_job() {
    # A worker whose disk is going away may report a job with no id.
    awk '$2 == "running" && $3 != "-" { print $3; exit }' <<<"$REPORTS"
}

# One word for the watched job over all workers. A worker that reports another job never started this one.
job_outcome() {
    awk -v job="$JOB" '
        NF { workers++; seen[$3 == job ? $2 : "other"]++ }
        END {
            if (seen["stopped"]) print "stopped"
            else if (seen["running"] + seen["finished"] < workers) print "broken"
            else if (workers && seen["finished"] == workers) print "finished"
            else print "running"
        }' <<<"$REPORTS"
}

note_fault() {
    [[ $FAULT ]] || FAULT=$1 FAULT_POLLS=0
}

restart_job() {
    # What is left of a crashed job would keep hold of the chips.
    if [[ $(running_job) ]] && ! stop_job; then
        note_fault 'the previous job could not be stopped.'
    elif ! set_up_workers; then
        note_fault 'setting up failed.'
    elif ! start_job; then
        note_fault 'launching failed.'
    fi
}

tend_slice() {
    local answered=1 running
    read_reports || answered=''
    if [[ -z $answered ]] && node_is_lost; then
        news "$NAME has lost its node."
        discard_slice
        return
    fi

    # A slice that was found, and never heard from, may be running a healthy job behind this machine's firewall.
    [[ -z $REPORTS ]] || REACHED=1
    if [[ -z $REACHED ]]; then
        news 'No worker answers. Waiting.'
        return
    fi

    running=$(running_job)
    [[ -z $running || $running == "$(command_digest)"-* ]] ||
        die "$NAME is running another command, and is left as it is. stop.sh ends that command."
    if [[ $running && $running != "$JOB" && $running != "$STARTED" ]]; then
        say 'Watching the job that is already running.'
        JOB=$running STARTED=$running FAULT=''
    fi

    if [[ $JOB ]]; then
        case $(job_outcome) in
            stopped)
                say "The job was stopped with stop.sh. $NAME is kept; delete.sh releases it."
                exit 0 ;;
            broken) note_fault 'the job ended without finishing.' ;;
            finished)
                if [[ $answered ]]; then
                    show_logs || true
                    say 'The job has finished.'
                    finish 0
                fi ;;
            running) [[ -z $answered ]] || FAULT='' ;;
        esac
    fi

    if [[ $FAULT ]]; then
        FAULT_POLLS=$((FAULT_POLLS + 1))
        ((FAULT_POLLS <= GRACE_POLLS)) || count_crash
    elif [[ -z $JOB ]]; then
        restart_job
        STARTED=$JOB
    elif [[ $answered ]]; then
        news 'The job is running. logs.sh shows its output.'
    else
        news 'Some workers do not answer. Waiting.'
    fi
}

poll() {
    if ! read_request ACTIVE; then
        news "Could not look up $NAME. Waiting."
        FAULT='' # The fault may have been this machine's network. A real one will show again.
        return
    fi
    require_ours
    case $EXPECTED:$STATE:$INITIATOR in
        1:ABSENT:* | 1:DELETING:* | 1:SUSPEND*:USER) die "Somebody deleted $NAME, so it is not created again." ;;
    esac
    case $STATE in
        ABSENT) if create_request; then EXPECTED=1 REACHED=1; else count_failed_request; fi ;;
        FAILED)
            news "$NAME is FAILED${REASON:+: $REASON}"
            [[ -z $EXPECTED ]] || count_failed_request
            discard_slice ;;
        SUSPENDED)
            news "$NAME is SUSPENDED."
            discard_slice ;;
        SUSPENDING | DELETING) news "$NAME is $STATE." ;;
        ACTIVE)
            require_shape
            EXPECTED=1 FAILED_REQUESTS=0
            tend_slice ;;
        *)
            require_shape
            EXPECTED=1
            news "$NAME is $STATE." ;;
    esac
}
