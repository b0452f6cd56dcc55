#!/bin/sh
# Usage: get-cutlass.sh DEST
# Puts CUTLASS's headers in DEST/include, for the test that calibrates the GPU simulator. Without
# them that one test is skipped, so a failed download is a warning and not an error.
set -eu

version=4.2.0.0
sha256=f9599ada45c7bcb6bf53f7d3f0a7d154183e53451c01bfa59eecd37dd4a693f6
dest=${1:?usage: get-cutlass.sh DEST}

[ -f "$dest/include/cute/tensor.hpp" ] && exit 0

mkdir -p "$dest"
work=$(mktemp -d "$dest/download.XXXXXX")
trap 'rm -rf "$work"' EXIT
echo "nvidia-cutlass==$version --hash=sha256:$sha256" > "$work/requirements.txt"

if python3 -m pip download --quiet --disable-pip-version-check --retries 1 --no-deps \
    --only-binary :all: --requirement "$work/requirements.txt" --dest "$work" &&
  python3 -m zipfile --extract "$work"/*.whl "$work"; then
  rm -rf "$dest/include"
  mv "$work/cutlass_library/source/include" "$dest/include"
else
  echo "warning: pip could not get nvidia-cutlass $version; calibration will be skipped" >&2
fi
