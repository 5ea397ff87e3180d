#!/usr/bin/env bash
# Fails if a file in a release's folder was edited, added or removed: check_frozen.sh RELEASE
set -euo pipefail
cd "$1"
find . -type f -print0 | LC_ALL=C sort -z | xargs -0 sha256sum | diff -u "$PWD.sha256" - || {
  echo "The files of a release never change. Mend the library so that they pass as they are." >&2
  exit 1
}
