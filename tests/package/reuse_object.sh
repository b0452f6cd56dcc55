#!/bin/sh
# reuse_object.sh COMPILER ARGUMENT...
# A compiler launcher. In place of compiling an object, it copies the one that the build in
# $RINGBENCH_BUILD made at the same path. It only reads that build.
set -eu
while [ "$1" != -o ]; do shift; done
# Make runs the compiler in a sub-folder of the build, and Ninja at its top.
here=$(pwd -P)
top=$here
until [ -z "$top" ] || [ -f "$top/CMakeCache.txt" ]; do top=${top%/*}; done
cp "$RINGBENCH_BUILD${here#"$top"}/$2" "$2"
