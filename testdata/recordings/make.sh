#!/bin/bash
# Records busy.c in the ways that the decoder's tests read. Needs gcc and perf 5.9 or later.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
perf=$(command -v "${PERF:-perf}")
work=/tmp/stackmill-recordings
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here/busy.c" .
gcc -O0 -fno-omit-frame-pointer -pthread busy.c -o busy

record() { env -i "$perf" record -q -N "$@" ./busy; }

record -o dated.data -k mono -e cpu-clock:u -c 20000000 -g
env -i TZ=UTC "$perf" script -i dated.data --header --ns -F +pid,+tod >dated.txt
record -o two-events.data -e cpu-clock:u,page-faults:u -F 99 --sample-cpu -g
record -o no-period.data -e cpu-clock/name=ticks/u -F 49 --no-period
record -o compressed.data -e cpu-clock:u -F 199 -g -z
record -o build-ids.data -e cpu-clock:u,page-faults:u -F 49 -g -d --buildid-mmap
record -o - -e cpu-clock:u -F 49 --call-graph dwarf,512 | cat >piped.data

chmod 644 ./*.data
cp ./*.data dated.txt "$here"
