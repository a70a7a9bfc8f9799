# shellcheck shell=bash disable=SC2034 # What is read here is used by the scripts.
# The queued-resource request behind a slice. The request and its one node have the same name.

ME=''
ONLY_LOOKS=''

# For a script that changes nothing, and so may look at anyone's slice.
only_look() {
    ONLY_LOOKS=1
}

# Sets ME, the label of this user's slices: gcloud's account, which is the same on all of the user's machines. People
# may share a service account, so there the login name is added. A label has few characters, hence the checksum.
find_me() {
    local account
    [[ -z $ME ]] || return 0
    account=$(cloud config get-value account 2>/dev/null) || die 'Could not ask gcloud for its account.'
    [[ $account && $account != *.gserviceaccount.com ]] || account=${USER:-$(id -un)}${account:+-$account}
    ME=$(printf '%s' "$account" | tr '[:upper:]' '[:lower:]' | LC_ALL=C tr -c 'a-z0-9_-' _ | cut -c 1-50)
    ME=$ME-$(printf '%s' "$account" | cksum | cut -d ' ' -f 1)
}

# Sets STATE (ABSENT if there is no request), INITIATOR, CREATOR, OWNER, SHAPE and REASON. Fails if Google gives no
# answer, which must never be mistaken for a missing request. A dry run assumes the state that is given to it.
read_request() {
    local node='tpu.nodeSpec[0].node' fields answer kind tier
    find_me
    fields="state.state,state.stateInitiator,$node.labels.created-by,$node.acceleratorType,$node.labels.capacity"
    fields="$fields,$node.labels.owner"
    if ! answer=$(cloud compute tpus queued-resources describe "$NAME" "--zone=$ZONE" \
        "--format=value[separator=\"|\"]($fields,state.failedData.error.message)" 2>"$SCRATCH/errors"); then
        grep -q NOT_FOUND "$SCRATCH/errors" || { cat "$SCRATCH/errors" >&2; return 1; }
        answer=ABSENT
    fi
    [[ -z $DRY_RUN ]] || answer="$1||jaxplay|||$ME"
    IFS='|' read -r STATE INITIATOR CREATOR kind tier OWNER REASON <<<"$answer"
    SHAPE="$tier $kind"
}

require_ours() {
    [[ $STATE == ABSENT || $CREATOR == jaxplay ]] ||
        die "$NAME in $ZONE lacks the label created-by=jaxplay, so these scripts did not create it and leave it alone."
    [[ $STATE != ABSENT && $OWNER != "$ME" && -z $ONLY_LOOKS ]] || return 0
    [[ -z $OWNER ]] || die "$NAME in $ZONE belongs to $OWNER, and you are $ME, so it is left alone. Choose another name."
    [[ $OWNERLESS ]] || die "$NAME in $ZONE has no owner label, so it may be a colleague's. If it is yours, add --ownerless."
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
        "--labels=created-by=jaxplay,owner=$ME,capacity=$CAPACITY" ${tier:+"$tier"}
}

# Call this straight after read_request: the labels that were read are the licence to delete.
delete_request() {
    require_ours
    say "Deleting $NAME, which is $STATE."
    cloud compute tpus queued-resources delete "$NAME" "--zone=$ZONE" --force
}
