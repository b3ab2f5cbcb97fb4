#!/bin/bash
# Has other profilers record the programs of `programs/` into the current folder, and has each profile counted by
# something other than stackmill. Usage: record.sh node|clang|python|ruby|samply...
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
cp "$here"/programs/* .

clean() { env -i PATH="$PATH" "$@"; }

record_node() {
    clean node --cpu-prof --cpu-prof-name node.cpuprofile --heap-prof --heap-prof-name node.heapprofile \
        --heap-prof-interval 65536 known.js
    # The timeline gets the profile of `--cpu-prof`, and as a second one its own.
    clean node --trace-event-categories disabled-by-default-v8.cpu_profiler --trace-event-file-pattern node-timeline.json \
        --cpu-prof --cpu-prof-name node-timeline.cpuprofile known.js
    for profile in node.cpuprofile node.heapprofile node-timeline.cpuprofile; do
        python3 "$here/count.py" "$profile" >"$profile.txt"
    done
    rm node-timeline.cpuprofile
    mv node-timeline.cpuprofile.txt node-timeline.json.txt
}

record_clang() {
    clean "${CLANG:-clang++-19}" -c -ftime-trace -ftime-trace-granularity=0 first.cpp second.cpp
}

record_python() {
    for format in speedscope chrometrace; do
        # py-spy fails if the program ends between two of its own steps, though it has written the profile by then.
        clean "${PY_SPY:-py-spy}" record --format "$format" --output "python-$format.json" -- /usr/bin/python3 -S known.py \
            >"python-$format.log" 2>&1 || grep --quiet 'Samples:' "python-$format.log"
    done
}

record_ruby() {
    clean ruby known.rb
    clean stackprof --stackcollapse ruby.dump >ruby.txt
}

# lld places code at another address than its offset in the file.
record_samply() {
    clean clang-19 -g -O1 -fno-omit-frame-pointer -fno-optimize-sibling-calls -fuse-ld=lld -Wl,--build-id known.c -o known
    clean perf record -q -N -e cpu-clock:u -F 500 -g -o perf.data ./known
    clean HOME="$PWD" samply import --save-only --output samply.json perf.data
    clean perf script -F ip,sym | python3 "$here/count.py" - >samply.txt
}

for tool in "$@"; do
    "record_$tool"
done
