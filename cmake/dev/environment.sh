# shellcheck shell=bash
# What every ./dev command stands on: an Open MPI 5, packages, peers and build folders.
: "${source_dir:?}" "${cache:?}"

say() { echo "dev: $*" >&2; }
die() { say "$@" && exit 1; }
as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1

# Usable means 5.0.7 or a later 5.0, with the developer headers.
have_usable_open_mpi() {
  local facts patch
  facts=$(ompi_info --parsable --version --path pkgincludedir 2>/dev/null) || return 1
  patch=$(mpirun --version 2>/dev/null | sed -n 's/.*(Open MPI) 5\.0\.\([0-9]*\).*/\1/p')
  [ "${patch:-0}" -ge 7 ] && [ -f "$(sed -n 's/^path:pkgincludedir://p' <<<"$facts")/opal_config.h" ]
}

install_packages() {
  local package missing=()
  command -v apt-get >/dev/null || return 0 # Elsewhere, CMake names whatever is missing.
  for package; do
    [ "$(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  say "installing ${missing[*]}"
  as_root apt-get -qq update
  as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends "${missing[@]}" >/dev/null
}

install_packages_from() {
  local packages
  mapfile -t packages <"$1"
  install_packages "${packages[@]}"
}

# make_debian_root FOLDER PACKAGE,...
make_debian_root() {
  command -v mmdebstrap >/dev/null || install_packages mmdebstrap debian-archive-keyring
  command -v mmdebstrap >/dev/null || die "install mmdebstrap, or put Open MPI 5.0.7 or later on the PATH"
  as_root rm -rf "$1.partial"
  as_root mmdebstrap --quiet --variant=apt --include="mount,$2" trixie "$1.partial"
  as_root mv "$1.partial" "$1"
}

exec_in_private_root() {
  local root=$cache/debian-13 sudo=()
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  if [ ! -d "$root" ]; then
    say "no Open MPI 5 with developer headers is on the PATH: making a private Debian 13 in $root"
    make_debian_root "$root" "$(paste -sd, "$source_dir/cmake/debian-packages.txt")"
  fi
  say "working in the private Debian 13 in $root; this machine's own MPI is not used"
  exec "${sudo[@]}" "$source_dir/cmake/dev/enter-root" "$root" "$source_dir" "$cache" -- \
    env GODWIT_IN_ROOT=1 GODWIT_CACHE="$cache" GODWIT_BUILD="${GODWIT_BUILD:-}" \
    GODWIT_PREFIX="${GODWIT_PREFIX:-}" GUEST_ONLY="${GUEST_ONLY:-}" "$@"
}

# install_peer NAME SPECIFICATION: puts a conda-forge package in $cache/peers/NAME.
install_peer() {
  [ ! -d "$cache/peers/$1/bin" ] || return 0
  if ! command -v micromamba >/dev/null; then
    say "micromamba is not on the PATH, so whatever needs $2 from conda-forge is skipped"
    return 0
  fi
  say "installing $2 from conda-forge in $cache/peers/$1"
  micromamba create --quiet --yes --prefix "$cache/peers/$1" --channel conda-forge "$2" >/dev/null 2>&1 ||
    die "micromamba cannot install $2"
}

# Each checkout has its own build folders, one for each kind of build.
build_dir() { echo "${GODWIT_BUILD:-$cache/build-$(cksum <<<"$source_dir" | cut -d' ' -f1)}/$1"; }

# configure KIND CMAKE_OPTION...
configure() {
  install_packages ninja-build
  cmake -S "$source_dir" -B "$(build_dir "$1")" -G Ninja --log-level=WARNING --no-warn-unused-cli \
    -DGODWIT_PEERS="$cache/peers" "${@:2}" >/dev/null
}

# build KIND CMAKE_OPTION...: builds everything, or the targets that $build_targets names.
build() {
  local targets
  read -ra targets <<<"${build_targets:-all}"
  configure "$@"
  cmake --build "$(build_dir "$1")" --parallel "$(nproc)" --target "${targets[@]}"
}

# Runs a command with only a loopback interface, where this user may arrange that.
on_loopback() {
  if unshare --net true 2>/dev/null && command -v ip >/dev/null; then
    # UCX finds interfaces in /sys, which shows the network of whoever mounted it.
    unshare --net --mount sh -c 'mount -t sysfs sysfs /sys && ip link set lo up && exec "$@"' sh "$@"
  else
    OMPI_MCA_btl_tcp_if_include=lo "$@"
  fi
}

# The guest's kernel is Debian's, and the guest needs root.
prepare_guest() {
  export RXE_KERNEL=$cache/kernel
  [ -d "$RXE_KERNEL/boot" ] || [ "$(id -u)" != 0 ] || "$source_dir/tests/lab/rxe" --setup
}
