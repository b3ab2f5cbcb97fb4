#!/bin/bash
# Builds the program, has llvm-symbolizer name its code from the DWARF, and strips it.
# Needs x86-64, Go 1.27, binutils and llvm-19.
set -euo pipefail
cd "$(dirname "$0")"

CGO_ENABLED=0 GOTOOLCHAIN=local go build -trimpath -buildvcs=false -o unstripped program.go

# Every byte of the program's own functions, and every seventh of two of the runtime's.
nm -S unstripped | while read -r start size _ name; do
    case $name in
    main.spin | main.main) step=1 ;;
    runtime.newstack | runtime.gcDrain) step=7 ;;
    *) continue ;;
    esac
    for ((offset = 0; offset < 0x$size; offset += step)); do
        printf '%#x\n' $((0x$start + offset))
    done
done | llvm-symbolizer-19 --obj unstripped --addresses --pretty-print | sed -E 's/:[0-9]+$//' >expected.txt

strip -o program unstripped
rm unstripped
