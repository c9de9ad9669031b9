#!/usr/bin/env bash
# check.sh MODEL [FAULT]: searches all of a model's states for a failed assertion or a deadlock.
# There must be none; with FAULT_name defined there must be one, or the model would prove nothing.
set -euo pipefail
command -v spin >/dev/null || { echo "skipped: spin is not installed" && exit 77; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cp "$1" "$work/model.pml"
cd "$work"
spin ${2:+"-D$2"} -a model.pml
cc -w -O0 -DSAFETY -DNOFAIR -o pan pan.c
./pan -m100000 -w20 | tee result | grep -E 'pan:1|errors:|states, stored'
if [ $# = 1 ]; then
  grep -q 'errors: 0$' result && ! grep -qE 'too small|not completed' result
else
  grep -qE '^pan:1: (assertion violated|invalid end state)' result
fi
