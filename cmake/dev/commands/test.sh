# shellcheck shell=bash
# Run every test, the sanitizers and the linters. With arguments, only build and pass them to ctest: -R REGEX.
: "${source_dir:?}" "${cache:?}"

on_host() {
  install_peer openmpi-5.0.11 openmpi=5.0.11
  install_peer ruff ruff
}

main() {
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  prepare_guest
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  on_loopback ctest --test-dir "$(build_dir test)" --output-on-failure --no-tests=error "$@"
  [ $# = 0 ] || return 0
  GODWIT_IN_ROOT=1 "$source_dir/dev" sanitize
  GODWIT_IN_ROOT=1 "$source_dir/dev" lint
}
