#!/usr/bin/env bash
# Runs kiln and its peers on one GPU, and writes their figures, a table and a chart.
#
#   compare.sh KILN_BENCH DIR
set -euo pipefail
if (($# != 2)); then
  sed -n '4s/^# *//p' "$0" >&2
  exit 2
fi
here=$(dirname "$0")
mkdir -p "$2"
"$1" --json --calls-file "$2/calls.jsonl" >"$2/kiln.json"
python3 "$here/peers.py" --calls "$2/calls.jsonl" --out "$2/peers.json"
python3 "$here/report.py" "$2/kiln.json" "$2/peers.json" --chart "$2/performance.svg" | tee "$2/report.md"
