# shellcheck shell=bash disable=SC2034 # The results are read by requests.sh.
# Slice types. gcloud sends any name to the server, and a wrong runtime version boots a slice that JAX cannot use.

# Sets ACCELERATOR and RUNTIME from TYPE.
resolve_type() {
    local generation=${TYPE%-*} size=${TYPE##*-} sizes='1 4 8 16 32 64 128 256' largest=0 larger=''
    [[ $TYPE ]] || misuse '--type is required.'
    require_match --type "$TYPE" '^(v4|v5e|v5litepod|v5p|v6e)-[1-9][0-9]{0,5}$' 'v4-N, v5e-N, v5p-N or v6e-N'
    ACCELERATOR=$TYPE
    case $generation in
        v4) RUNTIME=tpu-ubuntu2204-base sizes='8 16 32 64' largest=8192 ;;
        v5p) RUNTIME=v2-alpha-tpuv5 sizes='8 16 32 64' largest=12288 ;;
        v5e | v5litepod) RUNTIME=v2-alpha-tpuv5-lite ACCELERATOR=v5litepod-$size ;;
        v6e) RUNTIME=v2-alpha-tpuv6e ;;
    esac
    if [[ " $sizes " == *" $size "* ]] || ((size % 128 == 0 && size <= largest)); then return; fi
    ((largest == 0)) || larger=" and multiples of 128 up to $largest"
    misuse "There is no $TYPE. The sizes of $generation are ${sizes// /, }$larger."
}
