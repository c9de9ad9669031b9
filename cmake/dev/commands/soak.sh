# shellcheck shell=bash
# Run random programs for a long time, and check that nothing grows: [MINUTES [MPIRUN_OPTION...]]
: "${source_dir:?}"

main() {
  local folder
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  folder=$(build_dir test)
  on_loopback "$folder/bin/godwit" exec mpirun --oversubscribe -n 3 "${@:2}" \
    "$folder/tests/random_suite" --only=soak --seconds=$((${1:-20} * 60)) \
    --expect=godwit_rdma_windows+godwit_ucx_windows,godwit_part_requests
}
