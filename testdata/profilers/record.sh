#!/usr/bin/env bash
# Records heap.c, Shop.java and waits.go with each profiler, and keeps what the profilers' own tools say of the files.
# Needs a JDK, Go, and Debian's heaptrack, zstd, valgrind, libgoogle-perftools-dev and libjemalloc2.
#
# Usage: record.sh DIR    The fixtures are DIR/recorded of a run in /tmp/shop.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
mkdir -p "${1:?usage: record.sh DIR}"
cd "$1"
cp "$here"/{heap.c,Shop.java,shop.jfc,waits.go} .
clean() { env -i PATH="$PATH" "$@"; }

javac -encoding UTF-8 Shop.java
for part in first second; do
  clean java -Xlog:jfr+startup=off -XX:StartFlightRecording=settings=shop.jfc,filename=$part.jfr Shop 1500
  # Given both runs in one file, jfr would take the first one's constants for the second's.
  jfr print --json --stack-depth 64 --events 'ExecutionSample,NativeMethodSample,ObjectAlloc*,JavaMonitorEnter,ThreadPark' \
    $part.jfr | python3 "$here/jfr_answers.py" >$part.answers
done
cat first.jfr second.jfr >shop.jfr
cat first.answers second.answers >shop.answers

gcc -g -O0 heap.c -o heap
clean heaptrack -o heaptrack ./heap >/dev/null 2>&1
heaptrack_print heaptrack.zst | tail -n 8 >heaptrack.answers
zstd -dc heaptrack.zst >heaptrack.txt
clean valgrind -q --tool=massif --time-unit=ms --detailed-freq=3 --massif-out-file=massif.txt ./heap
clean CPUPROFILE=gperftools.cpu LD_PRELOAD=libprofiler.so.0 ./heap cpu 2>/dev/null
clean HEAPPROFILE=gperftools LD_PRELOAD=libtcmalloc.so.4 ./heap 2>/dev/null
mv gperftools.0001.heap gperftools.heap
clean MALLOC_CONF=prof:true,prof_final:true,prof_accum:true,lg_prof_sample:0 LD_PRELOAD=libjemalloc.so.2 ./heap
mv jeprof.*.f.heap jemalloc.heap

go build -trimpath -o waits waits.go
clean ./waits

mkdir -p recorded
for name in shop.{jfr,answers} heaptrack.{txt,answers} massif.txt gperftools.{cpu,heap} jemalloc.heap go-*.txt; do
  gzip -9n <"$name" >"recorded/$name.gz"
done
cp go-*.pb.gz recorded
