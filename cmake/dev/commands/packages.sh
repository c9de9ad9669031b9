# shellcheck shell=bash
# Build the .deb and the tarball from the last commit, and try every way to install in clean roots.
: "${source_dir:?}" "${cache:?}"

# in_root ROOT STEP
in_root() {
  say "$2"
  as_root "$source_dir/cmake/dev/enter-root" "$work/$1" "$work/shared" "$cache/peers" -- \
    env PEERS="$cache/peers" "$work/shared/clean_root.sh" "$2"
}

# It makes roots of its own, so it never enters the usual one.
on_host() {
  local work=$cache/packages step
  install_peer openmpi-5.0.7 openmpi=5.0.7
  as_root rm -rf --one-file-system "$work"
  mkdir -p "$work/shared" "$cache/peers"
  git clone --quiet --bare "$source_dir" "$work/shared/godwit.git"
  cp "$source_dir/tests/install/clean_root.sh" "$work/shared"
  say "making two clean Debian 13 roots in $work"
  make_debian_root "$work/cluster" openmpi-bin,iproute2
  as_root cp -a "$work/cluster" "$work/builder"

  for step in clone linked package; do in_root builder $step; done
  for step in tarball module deb; do in_root cluster $step; done
  if [ -d "$cache/peers/openmpi-5.0.7" ]; then in_root builder conda; fi
  in_root builder tests_on
  as_root rm -rf --one-file-system "$work/cluster" "$work/builder"
  say "all passed; the packages are:"
  ls "$work"/shared/*.{deb,tar.gz}
  exit
}
