#!/bin/bash
# Makes the files of `recorded/`. It needs Node, clang 19, lld, py-spy, Ruby with stackprof, perf and samply.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
work=/tmp/stackmill-json
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"

"$here/record.sh" node clang python ruby samply
for file in node* first.json second.json python-*.json samply.json; do
    gzip -9n <"$file" >"$here/recorded/$file.gz"
done
cp ruby* python-speedscope.log samply.txt known "$here/recorded"
