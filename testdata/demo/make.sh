#!/bin/bash
# Builds and records the demo, and has perf and llvm-symbolizer write down its stacks.
# Needs x86-64, gcc, binutils, llvm-19, and a perf that writes a table of build IDs, such as 6.1.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
perf=$(command -v "${PERF:-perf}")
work=/tmp/stackmill-demo
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here/demo.c" .

build() {
    gcc -O2 -g -static -nostdlib -ffreestanding -fno-optimize-sibling-calls \
        -Wl,--build-id,--eh-frame-hdr demo.c "$@"
}
build -o demo
env -i "$perf" record -q -N -e cpu-clock:u -F 999 --call-graph dwarf,1536 -o perf.data ./demo

# For the tests: another build, and this one without its names.
mkdir variants
build -DROUNDS=41 -o variants/rebuilt
objcopy --only-keep-debug demo variants/demo.debug
strip -o variants/stripped demo
strip --strip-debug -o variants/symbols-only demo

# A line for each sample, from the leaf. perf prints offsets into a file that loads at 0x400000.
"$perf" script -F ip --no-inline |
    while read -r offset; do
        if [ -n "$offset" ]; then printf '0x%x\n' $((0x$offset + 0x400000)); else echo 0; fi
    done |
    llvm-symbolizer-19 --obj demo --basenames --pretty-print --output-style GNU |
    sed -E 's/ \(discriminator [0-9]+\)//; s/^ \(inlined by\) /</; s/ at /@/' |
    awk '$0 != "??@??:0" { line = line " " $0; next } line { print substr(line, 2); line = "" }' |
    sort | uniq -c | sed 's/^ *//' >expected.txt

chmod 644 perf.data
cp -r demo perf.data expected.txt variants "$here"
