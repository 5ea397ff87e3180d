# Shared by ./dev and its commands, which set $root first. Messages go to standard error.

say() { printf 'dev: %s\n' "$*" >&2; }
die() { say "$*"; exit 1; }

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed ]]; }

refresh_package_lists() {
  [[ -n ${package_lists_fresh:-} ]] || as_root apt-get update -qq >&2
  package_lists_fresh=1
}

# need PACKAGE...: installs those of these Debian packages that are missing.
need() {
  if ! command -v apt-get >/dev/null; then
    say "this is not Debian; make sure that you have the equivalents of: $*"
    return
  fi
  local package missing=()
  for package in "$@"; do installed "$package" || missing+=("$package"); done
  ((${#missing[@]})) || return 0
  say "installing ${missing[*]}"
  refresh_package_lists
  as_root env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends --no-remove "${missing[@]}" >&2
}

# unpack FOLDER PACKAGE...: puts packages' files under FOLDER without installing them.
unpack() {
  local folder=$1 archive
  shift
  say "unpacking $* into $folder"
  refresh_package_lists
  mkdir -p "$folder/archives"
  (cd "$folder/archives" && apt-get download -qq "$@" >&2)
  for archive in "$folder"/archives/*.deb; do dpkg-deb -x "$archive" "$folder"; done
  rm -r "$folder/archives"
}

need_boost() {
  local header=usr/include/boost/unordered/unordered_flat_map.hpp
  [[ -f /$header || -f $root/build/boost/$header ]] && return
  if [[ -d /usr/include/boost ]] && command -v apt-get >/dev/null; then
    unpack "$root/build/boost" libboost1.81-dev # Installing it would remove the user's Boost.
  elif grep -qs '^VERSION_CODENAME=bookworm' /etc/os-release; then
    need libboost1.81-dev
  else
    need libboost-dev
  fi
}

# configure PRESET: also looks again for what is optional, such as MPI.
configure() {
  need g++ cmake ninja-build pkg-config libconcurrentqueue-dev libhwloc-dev libxxhash-dev \
    libfmt-dev libcli11-dev catch2 \
    libsimdjson-dev libfast-float-dev libhowardhinnant-date-dev zlib1g-dev libzstd-dev
  need_boost
  cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null
}

# build PRESET [TARGET...]
build() {
  [[ -f $root/build/$1/build.ninja ]] || configure "$1"
  cmake --build "$root/build/$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"}
}

# need_python: build/python, with the linters and what the Python package's tests use.
need_python() {
  need python3 python3-venv python3-dev
  local tools=$root/build/python wanted=$root/python/requirements.txt
  cmp -s "$wanted" "$tools/requirements.txt" && return
  say "installing Python packages into $tools"
  [[ -x $tools/bin/pip ]] || python3 -m venv "$tools"
  "$tools/bin/pip" install --quiet --disable-pip-version-check -r "$wanted" >&2
  cp "$wanted" "$tools"
}

# need_python_package LEVEL: the same, with this checkout installed at that level of optimisation.
need_python_package() {
  need_python
  configure release
  "$root/build/python/bin/pip" install --quiet --disable-pip-version-check --no-build-isolation \
    --config-settings=build-dir="$root/build/wheel$1" \
    --config-settings=cmake.define.CMAKE_CXX_FLAGS_RELEASE="$1" \
    --config-settings=cmake.define.MILLRACE_WERROR=ON "$root" >&2
}
