#!/bin/sh
# Usage: get-nccl-header.sh DEST
# Puts nccl.h in DEST/include, for the test of the product's declarations of NCCL, unless the CUDA
# toolkit finds one of 2.17 or later. Without it that one test is skipped, so a failed download is a
# warning and not an error.
set -eu

version=2.21.5
sha256=8579076d30a8c24988834445f8d633c697d42397e92ffc3f63fa26766d25e0a0
dest=${1:?usage: get-nccl-header.sh DEST}

[ -f "$dest/include/nccl.h" ] && exit 0
PATH=$PATH:/usr/local/cuda/bin
nvcc -E -x c++ -include nccl.h /dev/null 2>/dev/null | grep -q cgaClusterSize && exit 0

mkdir -p "$dest/include"
work=$(mktemp -d "$dest/download.XXXXXX")
trap 'rm -rf "$work"' EXIT
echo "nvidia-nccl-cu12==$version --hash=sha256:$sha256" > "$work/requirements.txt"

# The header is the same for every processor.
echo "Downloading nvidia-nccl-cu12 $version (190 MB) for its header"
if python3 -m pip download --quiet --disable-pip-version-check --retries 1 --no-deps \
    --only-binary :all: --platform manylinux2014_x86_64 --requirement "$work/requirements.txt" \
    --dest "$work" &&
  python3 -m zipfile --extract "$work"/*.whl "$work"; then
  mv "$work/nvidia/nccl/include/nccl.h" "$dest/include"
else
  echo "warning: pip could not get nvidia-nccl-cu12 $version; NCCL's declarations will not be checked" >&2
fi
