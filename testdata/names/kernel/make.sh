#!/bin/bash
# Builds the stand-ins, and has llvm-symbolizer name each byte of their functions.
# Needs x86-64, gcc, binutils, xz and llvm-19.
set -euo pipefail
cd "$(dirname "$0")"

build() {
    gcc -O2 -g -fno-pie -no-pie -mcmodel=kernel -nostdlib -ffile-prefix-map="$PWD"=/tmp/kernel kernel.c "$@"
}
build -o vmlinux -static -Wl,--build-id=0x1111111111111111111111111111111111111111 \
    -Wl,-Ttext-segment=0xffffffff80fff000,--defsym=_text=read_block,-e,read_block
build -o block.ko -r -Wl,--build-id=0x2222222222222222222222222222222222222222
xz --check=crc32 --stdout block.ko >block.ko.xz

# A line for each byte: its offset into the code, and its functions from the outermost.
nm -S --defined-only block.ko | while read -r start size kind _; do
    [ "$kind" = T ] || continue
    for ((offset = 0x$start; offset < 0x$start + 0x$size; offset++)); do
        chain=$(llvm-symbolizer-19 --obj block.ko --output-style GNU "$offset" | sed -n '1~2p' | tac | paste -sd';')
        echo "$offset $chain"
    done
done >expected.txt
