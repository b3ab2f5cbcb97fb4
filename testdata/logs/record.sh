#!/bin/bash
# Records the logs in recorded/. Needs gcc, perf, gdb, eu-stack, valgrind, a JDK, Go and Python 3.11.
# Ids and times differ from run to run: copy the new ones into crates/cli/tests/logs/.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
out=$here/recorded
work=/tmp/stackmill-logs
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here"/programs/* .

clean() { env -i PATH=/usr/bin:/bin "$@"; }

gcc -O0 -g -fno-omit-frame-pointer -pthread work.c -o work
clean perf record -q -N -e cpu-clock:u -c 20000000 -g -o perf.data ./work spin
clean perf script -F +pid >"$out/perf-script.txt"
clean valgrind -q --leak-check=full --time-stamp=yes ./work leak 2>"$out/valgrind.txt"
clean valgrind -q --tool=massif --time-unit=B --detailed-freq=1 --massif-out-file=massif.txt ./work leak
cp massif.txt "$out"
clean gdb -nx -batch -ex 'break ready' -ex run -ex 'thread apply all bt' --args ./work wait >"$out/gdb.txt" 2>&1

env -i ./work wait &
sleep 1
clean eu-stack -i -s -p $! >"$out/eu-stack.txt"
kill $!

clean javac Dump.java
env -i /usr/bin/java -XX:+UseSerialGC Dump &
sleep 2
clean jstack $! >"$out/jstack.txt"
kill $!

go build -trimpath -o dump dump.go
clean ./dump 2 >"$out/go.txt"
clean ./dump 1 >"$out/go-profile.txt"
clean python3 stuck.py dump 2>"$out/faulthandler.txt"
clean python3 stuck.py raise 2>"$out/traceback.txt" || true
