#!/usr/bin/env bash
# Shows that a program which was recorded on cpu runs elsewhere with no compiler.
#
#   ship.sh pack BUILD_DIR DIR ARCH[,ARCH]   needs no GPU; fills DIR with the program, its bundle and its results on cpu
#   DIR/ship.sh run DEVICE                   needs nothing but DIR, and a driver for a GPU
set -euo pipefail
readonly forms=(recorded sizes strides alignment overlap)

pack() {
  local build=$1 to=$2 form
  mkdir -p "$to"/{bin,lib,results}
  rm -rf "$to/bundle" "$to/calls.jsonl"
  cp "$0" "$to/ship.sh"
  cp "$build/bin/deployed_program" "$to/bin"
  cp -L "$build"/lib/libkiln.so.? "$to/lib"
  KILN_RECORD=$to/calls.jsonl "$to/bin/deployed_program" cpu recorded save "$to/results/recorded"
  for form in "${forms[@]:1}"; do
    "$to/bin/deployed_program" cpu "$form" save "$to/results/$form"
  done
  "$build/bin/kernel-cache" precompile "$to/calls.jsonl" --arch "$3" --bundle "$to/bundle"
}

run() {
  local here form
  here=$(dirname "$0")
  cache=$(mktemp -d)
  trap 'rm -rf "$cache"' EXIT
  for form in "${forms[@]}"; do
    KILN_COMPILE=never KILN_CACHE_DIR=$cache KILN_BUNDLES=$here/bundle \
      "$here/bin/deployed_program" "$1" "$form" compare "$here/results/$form"
  done
}

case ${1:-}:$# in
  pack:4 | run:2) "$@" ;;
  *)
    sed -n '4,5s/^# *//p' "$0" >&2
    exit 2
    ;;
esac
