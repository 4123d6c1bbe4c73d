# shellcheck shell=bash
# What tests/run, .ci/run and bench/compare need from the machine. Source it from the repository's root.

die() {
  echo "error: $*" >&2
  exit 1
}

step() {
  echo "== $*" >&2
}

# install_packages PACKAGE...: installs Debian packages if that needs no password, or else says how.
install_packages() {
  local sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo -n)
  if ! command -v apt-get >/dev/null || ! "${sudo[@]}" true 2>/dev/null; then
    die "system packages are missing. On Debian or Ubuntu, run: sudo apt-get install $*"
  fi
  step "installing $*"
  "${sudo[@]}" apt-get update -qq >&2
  "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "$@" >&2
}

# require COMMAND:PACKAGE...: installs, in one go, the package of each command that is missing.
require() {
  local pair missing=()
  for pair in "$@"; do
    command -v "${pair%%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} = 0 ] || install_packages "${missing[@]}"
}

# require_version NAME FOUND LEAST
require_version() {
  printf '%s\n' "$3" "$2" | sort --check=quiet --version-sort ||
    die "$1 $3 or later is needed, but the one on PATH is ${2:-of an unknown version}"
}

require_rust() {
  command -v cargo >/dev/null || die "Rust is missing. Install it with rustup: https://rustup.rs"
  require cc:build-essential
}

# require_cargo_tool NAME VERSION: builds a cargo subcommand into target/tools, unless it is on PATH.
require_cargo_tool() {
  PATH=$PATH:$PWD/target/tools/bin
  command -v "$1" >/dev/null && return
  step "building $1"
  cargo install --quiet --locked --debug --root target/tools "$1@$2"
}

# unpack_package NAME: unpacks a Debian package into target/tools, unless it is on PATH. Installed, it would
# start a service.
unpack_package() {
  PATH=$PATH:$PWD/target/tools/usr/bin
  command -v "$1" >/dev/null && return
  step "fetching $1"
  mkdir -p target/tools
  apt-cache show "$1" >/dev/null 2>&1 || install_packages
  (cd target/tools && apt-get download -qq "$1" && dpkg-deb --extract "$1"_*.deb . && rm "$1"_*.deb) ||
    die "$1 is missing, and apt-get could not fetch it"
}

require_python() {
  require python3:python3
  require_version Python "$(python3 -c 'import platform; print(platform.python_version())')" 3.11
}

require_java() {
  require javac:default-jdk-headless mvn:maven
  require_version Java "$(java -version 2>&1 | sed -n 's/.* version "\([0-9]*\).*/\1/p')" 17
}

# From 1.21 on, Go fetches the toolchain that go.mod asks for.
require_go() {
  require go:golang-go
  require_version Go "$(go env GOVERSION | sed 's/^go//')" 1.21
}

# python_env DIRECTORY REQUIREMENTS: a virtual environment, made again when the pins change or it has moved.
python_env() {
  local stamp
  stamp=$(realpath -m "$1" && cat "$2")
  [ "$stamp" != "$(cat "$1/stamp" 2>/dev/null)" ] || return 0
  require_python
  python3 -c 'import ensurepip' 2>/dev/null || install_packages python3-venv
  step "fetching $2"
  python3 -m venv --clear "$1"
  "$1/bin/pip" install --quiet --disable-pip-version-check --requirement "$2"
  echo "$stamp" >"$1/stamp"
}
