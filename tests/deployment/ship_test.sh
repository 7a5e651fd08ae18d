#!/usr/bin/env bash
# Packs a program for the device under test, moves it, and runs it with compiling off.
set -euo pipefail

device=${KILN_TEST_DEVICE:-cpu}
architectures=cpu
if [[ $device != cpu ]]; then
  architectures=$("$KILN_BUILD_DIR/bin/kernel-cache" doctor | sed -n 's/^ok *cuda:.*, //p' | paste -sd ,)
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

bash "$(dirname "$0")/ship.sh" pack "$KILN_BUILD_DIR" "$work/built" "$architectures"
mv "$work/built" "$work/shipped"
bash "$work/shipped/ship.sh" run "$device"
