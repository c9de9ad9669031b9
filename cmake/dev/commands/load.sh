# shellcheck shell=bash
# Run the loads at full size, which takes 12 GiB, and 64 ranks: [SUITE_OPTION...], such as --percent=10
: "${source_dir:?}"

main() {
  local folder load suite
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  folder=$(build_dir test)
  local launcher=(on_loopback "$folder/bin/godwit" exec mpirun --oversubscribe)
  # A job for each, or the smaller run would find the pools that an earlier load has filled.
  for load in $("$folder/tests/load_suite" --list | cut -d' ' -f1); do
    "${launcher[@]}" -n 2 "$folder/tests/load_suite" --only="$load" --timed --timeout=1200 "$@"
  done
  [ $# = 0 ] || return 0
  for suite in onesided:rdma_windows p2p:p2p_shm partitioned:part_requests random:rdma_windows; do
    say "${suite%:*} on 64 ranks"
    "${launcher[@]}" -n 64 "$folder/tests/${suite%:*}_suite" --only=representative --timeout=1200 \
      --expect="godwit_${suite#*:}"
  done
}
