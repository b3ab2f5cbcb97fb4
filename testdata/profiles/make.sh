#!/bin/bash
# Has Go write two profiles, and `go tool pprof` write down their flat and cumulative values.
# Given a stackmill, it also stores the demo. Files of that version have to open for good, so a new
# version gets a new file, and the old ones stay as they are.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
stackmill=${1:+$(realpath "$1")}
work=/tmp/stackmill-profiles
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

cp "$here/busy.go" .
go build -trimpath -o busy busy.go
env -i ./busy
top() {
    go tool pprof -top -nodefraction 0 -unit "$2" "$1.pb.gz" |
        awk 'listed { print $1 + 0, $4 + 0, $6 } $1 == "flat" { listed = 1 }' >"$here/$1.txt"
    cp "$1.pb.gz" "$here"
}
top go-cpu ns
top go-heap B

if [[ -n $stackmill && ! -e $here/version-1.pb.gz ]]; then
    cp "$here"/../demo/{demo,perf.data} .
    env -i "$stackmill" fold perf.data -o "$here/version-1.pb.gz"
fi
if [[ -n $stackmill && ! -e $here/version-2.pb.gz ]]; then
    cp "$here"/../logs/written/perf-script.txt .
    env -i "$stackmill" fold perf-script.txt --event cycles:u,page-faults --by event --label service=demo \
        -o "$here/version-2.pb.gz"
fi
