#!/bin/bash
# Has a stackmill store the demo in the formats that keep each sample: make.sh STACKMILL VERSION. Those files have to
# open for good, so a new version of Parquet gets new files, and the old ones stay as they are. Version 1 is the
# first release's.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
stackmill=$(realpath "$1")
work=/tmp/stackmill-samples
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

cp "$here"/../demo/{demo,perf.data} .
for ending in parquet jsonl.zst speedscope.json.gz firefox.json.gz; do
    [[ -e $here/version-$2.$ending ]] || env -i "$stackmill" fold perf.data -o "$here/version-$2.$ending"
done
