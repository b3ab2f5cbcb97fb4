#!/bin/bash
# Builds the program with signed return addresses, and has gdb capture it under qemu.
# Needs gcc-aarch64-linux-gnu, qemu-user and gdb-multiarch.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=/tmp/stackmill-aarch64
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here/program.c" .

aarch64-linux-gnu-gcc -O2 -g -static -nostdlib -mbranch-protection=pac-ret -fomit-frame-pointer \
    -Wl,-z,max-page-size=4096,--build-id=0x3333333333333333333333333333333333333333 -o program program.c

capture() {
    env -i timeout 60 qemu-aarch64 -cpu "max,sve=off,pauth=$1" -g "$work/socket-$1" ./program &
    until [ -S "socket-$1" ]; do sleep 0.1; done
    gdb-multiarch -q -nx -batch -ex "set osabi GNU/Linux" -ex "target remote $work/socket-$1" \
        -x "$here/capture.py" program >/dev/null
    wait
}
capture on
cp program perf.data "$here"
# qemu does not tell gdb how to strip signatures, so the backtraces come from a run without them.
capture off
cp expected.txt "$here"
