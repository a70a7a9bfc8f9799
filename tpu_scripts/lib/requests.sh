# shellcheck shell=bash disable=SC2034 # What is read here is used by the scripts.
# The queued-resource request behind a slice. The request and its one node have the same name.

# Sets STATE (ABSENT if there is no request), INITIATOR, CREATOR, SHAPE and REASON. Fails if Google gives no answer,
# which must never be mistaken for a missing request. A dry run assumes the state that is given as the argument.
read_request() {
    local node='tpu.nodeSpec[0].node' fields answer kind tier
    fields="state.state,state.stateInitiator,$node.labels.created-by,$node.acceleratorType,$node.labels.capacity"
    if ! answer=$(cloud compute tpus queued-resources describe "$NAME" "--zone=$ZONE" \
        "--format=value[separator=\"|\"]($fields,state.failedData.error.message)" 2>"$SCRATCH/errors"); then
        grep -q NOT_FOUND "$SCRATCH/errors" || { cat "$SCRATCH/errors" >&2; return 1; }
        answer=ABSENT
    fi
    [[ -z $DRY_RUN ]] || answer="$1||jaxplay"
    IFS='|' read -r STATE INITIATOR CREATOR kind tier REASON <<<"$answer"
    SHAPE="$tier $kind"
}

require_ours() {
    [[ $STATE == ABSENT || $CREATOR == jaxplay ]] ||
        die "$NAME in $ZONE lacks the label created-by=jaxplay, so these scripts did not create it and leave it alone."
}

read_our_request() {
    read_request "$1" || die "Could not look up $NAME in $ZONE."
    require_ours
}

require_active() {
    read_our_request ACTIVE
    [[ $STATE != ABSENT ]] || die "There is no slice $NAME in $ZONE. create.sh makes one."
    [[ $STATE == ACTIVE ]] || die "$NAME is $STATE, not ACTIVE. create.sh waits for it, or replaces it if it has ended."
}

require_shape() {
    [[ $SHAPE == "$CAPACITY $ACCELERATOR" ]] ||
        die "$NAME exists as $SHAPE, not $CAPACITY $ACCELERATOR. Choose another name, or run delete.sh first."
}

# A request can still be ACTIVE when its node is gone.
node_is_lost() {
    local state
    state=$(cloud compute tpus tpu-vm describe "$NAME" "--zone=$ZONE" '--format=value(state)') || return
    [[ $state == PREEMPTED || $state == TERMINATED ]]
}

create_request() {
    local tier=''
    [[ $CAPACITY == on-demand ]] || tier=--$CAPACITY
    say "Requesting $NAME: $CAPACITY $ACCELERATOR in $ZONE."
    # The last of two equal flags wins, so --create-flag can replace the runtime version but nothing after it.
    cloud compute tpus queued-resources create "$NAME" "--runtime-version=$RUNTIME" \
        ${CREATE_FLAGS[@]+"${CREATE_FLAGS[@]}"} "--zone=$ZONE" "--node-id=$NAME" "--accelerator-type=$ACCELERATOR" \
        "--labels=created-by=jaxplay,capacity=$CAPACITY" ${tier:+"$tier"}
}

# Call this straight after read_request: the label that was read is the licence to delete.
delete_request() {
    require_ours
    say "Deleting $NAME, which is $STATE."
    cloud compute tpus queued-resources delete "$NAME" "--zone=$ZONE" --force
}
