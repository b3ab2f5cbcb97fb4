#!/bin/sh
# Writes archives of a sparse log, with GNU tar and bsdtar. The log has a hole of 1 MiB, 1,024 lines of
# `main;a 1`, another hole, and 1,024 lines of `main;b 1`. A second member holds `main;c 1`.
set -eu
out=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

truncate -s 1M sparse.folded
yes 'main;a 1' | head -n 1024 >> sparse.folded
truncate -s 2M sparse.folded
{ echo; yes 'main;b 1' | head -n 1024; } >> sparse.folded
echo 'main;c 1' > plain.folded
touch -d 2026-01-01T00:00:00Z ./*.folded

sparse_tar() { tar --sparse --owner=0 --group=0 --numeric-owner "$@"; }
sparse_tar --format=gnu -czf "$out/sparse-gnu.tar.gz" sparse.folded plain.folded
for version in 0.0 0.1 1.0; do
    sparse_tar --format=pax --sparse-version="$version" -czf "$out/sparse-$version.tar.gz" sparse.folded plain.folded
done
# To a pipe, bsdtar pads the compressed stream with zeros.
bsdtar --uid 0 --gid 0 --uname '' --gname '' -czf - sparse.folded plain.folded | cat > "$out/sparse-bsdtar.tar.gz"
