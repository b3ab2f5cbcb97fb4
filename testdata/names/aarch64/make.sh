#!/bin/bash
# Builds the programs with signed return addresses, and has gdb capture them under qemu.
# Needs gcc-aarch64-linux-gnu, clang-19, qemu-user and gdb-multiarch.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=/tmp/stackmill-aarch64
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

capture() {
    rm -f socket
    env -i timeout 60 qemu-aarch64 -cpu "max,$1" -g "$work/socket" ./program &
    until [ -S socket ]; do sleep 0.1; done
    gdb-multiarch -q -nx -batch -ex "set osabi GNU/Linux" -ex "target remote $work/socket" \
        -x "$here/capture.py" program >/dev/null
    wait
}

# Takes the folder of a program, qemu's features, and a compiler with its flags.
make_fixture() {
    local folder=$1 features=$2
    shift 2
    cp "$folder/program.c" .
    "$@" -O2 -g -static -nostdlib -fomit-frame-pointer \
        -Wl,-z,max-page-size=4096,--build-id=0x3333333333333333333333333333333333333333 -o program program.c
    capture "$features,pauth=on"
    cp program perf.data "$folder"
    # qemu does not tell gdb how to strip signatures, so the backtraces come from a run without them.
    capture "$features,pauth=off"
    cp expected.txt "$folder"
}

make_fixture "$here" sve=off aarch64-linux-gnu-gcc -mbranch-protection=pac-ret
make_fixture "$here/sve" sve=on clang-19 --target=aarch64-linux-gnu -mbranch-protection=pac-ret+b-key -march=armv8.2-a+sve
