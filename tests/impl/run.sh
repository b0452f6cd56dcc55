#!/bin/sh
# run.sh ENVIRONMENT ARGUMENT...
# Runs the Python of the environment that `scripts/setup.sh torch` makes. If that did not finish,
# the test is skipped (exit code 77), or in CI it fails.
environment=$1
shift
[ -f "$environment/holds" ] && exec "$environment/bin/python" "$@"
echo "no PyTorch was installed in $environment; \`make test\` installs it"
[ -n "${CI:-}" ] && exit 1
exit 77
