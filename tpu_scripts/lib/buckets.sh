# shellcheck shell=bash
# Every checkpoint and every read of the corpus is billed as egress if the bucket is in another region.

check_buckets() {
    local region=${ZONE%-*} bucket places
    [[ -z $ALLOW_REMOTE_BUCKET ]] || return 0
    for bucket in $(printf '%s\n' "${COMMAND[@]}" | grep -o 'gs://[A-Za-z0-9._-]*' | sort -u); do
        # A dual-region bucket lists its two regions in dataLocations.
        places=$(cloud storage buckets describe "$bucket" --raw \
            '--format=value[separator=" ",delimiter=" "](location,customPlacementConfig.dataLocations)' |
            tr '[:upper:]' '[:lower:]') ||
            die "Could not find where $bucket is. Check its name and your access, or pass --allow-remote-bucket."
        [[ $DRY_RUN || " $places " == *" $region "* ]] ||
            die "$bucket is in ${places% } but the slice is in $region, and traffic between them is billed." \
                "Use a bucket in $region, or pass --allow-remote-bucket."
    done
}
