#!/bin/bash
# Writes a sample of batch's state. Run it only for a new version: the old samples stay as they are.
# Usage: make.sh STACKMILL VERSION
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
stackmill=$(realpath "$1")
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"
tar -cf traces.tar -C "$here/../logs/written" perf-script.txt README.md
env -i "$stackmill" batch traces.tar --state "$here/version-$2" -o /dev/null
rmdir "$here/version-$2/scratch"
