#!/bin/bash
# Records the shop for the manual's examples: five runs of two builds, and a fleet of four hosts over two weeks.
# The hosts and dates are only the files' names. The manual shows these figures, so update it after a new recording.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
stackmill=$(command -v "${STACKMILL:-stackmill}")
work=/tmp/stackmill-shop
mkdir "$work"
trap 'rm -r "$work"' EXIT
cd "$work"
cp "$here/shop.c" .

# record OUTPUT BUILD [OPTION...]
record() {
    mkdir -p "$(dirname "$1")"
    env -i "$stackmill" record -q --no-inline --by none --focus '^main$' --root-at '^main$' -o "$1" "${@:3}" -- "$2/shop"
}

mkdir old new old-verbose new-verbose
build() { gcc -O2 -g -fno-optimize-sibling-calls shop.c "$@"; }
build -o old/shop
build -o new/shop -DNEW
build -o old-verbose/shop -DVERBOSE
build -o new-verbose/shop -DNEW -DVERBOSE

for run in 1 2 3 4 5; do
    record "before/$run.pb.gz" old
    record "after/$run.pb.gz" new
done

# The new release comes on the 10th, and web3 logs every request throughout.
for day in {01..14}; do
    for host in web1 web2 web3 web4; do
        if ((10#$day < 10)); then release=old; else release=new; fi
        if [[ $host == web3 ]]; then release+=-verbose; fi
        record "fleet/$host/2026-12-$day.folded" "$release" --weight samples
    done
done

tar --sort=name --owner=0 --group=0 -czf "$here/fleet.tar.gz" fleet
cp -r before after "$here"
