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
    libfmt-dev libcli11-dev catch2
  need_boost
  cmake -S "$root" --preset "$1" --log-level=WARNING >/dev/null
}

# build PRESET [TARGET...]
build() {
  [[ -f $root/build/$1/build.ninja ]] || configure "$1"
  cmake --build "$root/build/$1" -j "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" ${2:+--target "${@:2}"}
}
