# shellcheck shell=bash
# Check many random programs on every transport: [PROGRAMS [FIRST_SEED [CTEST_OPTION...]]]
: "${source_dir:?}"

main() {
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  export GODWIT_TEST_PROGRAMS=${1:-1000} GODWIT_TEST_SEED=${2:-$((RANDOM * 32768 + RANDOM))}
  say "$GODWIT_TEST_PROGRAMS programs from seed $GODWIT_TEST_SEED"
  on_loopback ctest --test-dir "$(build_dir test)" --output-on-failure --no-tests=error \
    --timeout 1000000 -L '^random$' "${@:3}"
}
