#!/usr/bin/env bash
# Runs a case in an empty folder, and compares what it prints with NAME.expected beside it.
#
#   run_case.sh PROGRAMS_FOLDER RELEASE/cases/NAME.sh [--record]
set -euo pipefail
case=$(realpath "$2")
programs=$(realpath "$1")
release=${case%/cases/*}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir shm
export programs release PATH=$programs:$PATH LC_ALL=C MILLRACE_SHM_DIR=$work/shm MILLRACE_SHARE_CPUS=1

# `timeout` gives the case a process group, so nothing that a failed case started outlives it.
timeout 300 bash -euo pipefail -c 'source "$release/groups.sh"; source "$0"' "$case" >.printed &
status=0
wait $! || status=$?
((status == 0)) || kill -KILL -- -$! 2>/dev/null || true

if [[ ${3:-} == --record ]]; then
  cp .printed "${case%.sh}.expected"
fi
diff -u "${case%.sh}.expected" .printed
exit "$status"
