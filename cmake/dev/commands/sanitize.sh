# shellcheck shell=bash
# Run tests under sanitizers: [address|thread] [CTEST_OPTION...]. With no argument, both.
: "${source_dir:?}"

# sanitize KIND SANITIZERS CTEST_OPTION...
sanitize() {
  local flags='-Og -g1 -D_GLIBCXX_ASSERTIONS' # Quick to compile, and a report still has line numbers.
  build "$1" -DGODWIT_SANITIZE="$2" -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="$flags" -DCMAKE_CXX_FLAGS="$flags"
  on_loopback ctest --test-dir "$(build_dir "$1")" --output-on-failure --no-tests=error "${@:3}"
}

# Open MPI leaks by itself, tests ask for impossible sizes, and the verbs emulator is preloaded.
check_addresses() {
  export ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:verify_asan_link_order=0
  export UBSAN_OPTIONS=print_stacktrace=1
  export OMPI_MCA_memory=^patcher UCX_MEM_EVENTS=no # Their hooks would overwrite the sanitizer's.
  [ $# -gt 0 ] || set -- -L '^(unit|onesided|p2p|partitioned|random)$' \
    -E 'huge|chaos|^faults|^openib\.(ob1|cm)\..*4$'
  build_targets='product unit_tests mpi_suites verbs_emulator' sanitize address address,undefined "$@"
}

# Only unit tests that do not start MPI: ThreadSanitizer sees neither Open MPI's atomics nor other processes.
check_threads() {
  build_targets=unit_tests sanitize thread thread -L '^unit$' -E pml_completion "$@"
}

main() {
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  case ${1:-} in
    address) check_addresses "${@:2}" ;;
    thread) check_threads "${@:2}" ;;
    '') check_addresses; check_threads ;;
    *) die "the first argument is address or thread, not $1" ;;
  esac
}
