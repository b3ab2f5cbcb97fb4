#!/bin/bash
# Records Known.cs and known.c into DIR, with what mprof-report says of each log.
# Usage: record.sh DIR    Needs mono-runtime, mono-mcs, mono-utils, libmono-profiler and libsysprof-4-dev.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "${1:?usage: record.sh DIR}"
cd "$1"

# log NAME OPTIONS [ARGUMENT]
log() {
    env -i "$(command -v mono)" --profile="log:$2,zip,output=$1.mlpd" Known.exe "${@:3}"
    mprof-report --verbose --reports=jit,gc,sample,alloc,call,exception,monitor "$1.mlpd" >"$1.txt"
}
mcs -out:Known.exe "$here/Known.cs"
log calls calls,alloc,monitor,exception &
calls=$!
log exit nodefaults,calls,alloc,monitor,exception exit &
exit=$!
log traces alloc,monitor,exception,gchandle,heapshot,jit,sample-real=200
wait "$calls"
wait "$exit"

cc -O0 -I/usr/include/sysprof-4 "$here/known.c" -l:libsysprof-capture-4.a -pthread -o known
env -i ./known
chmod 644 known.syscap
