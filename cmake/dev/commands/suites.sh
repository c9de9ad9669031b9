# shellcheck shell=bash
# Run MPICH's and mpi4py's test suites: [default|ucx|xrc|stock [PATTERN]], or all but stock.
: "${source_dir:?}" "${cache:?}"

run_suites() {
  local folder launcher proof
  folder=$(build_dir test)
  launcher=("$folder/bin/godwit" exec mpirun --oversubscribe --bind-to none --mca mpi_yield_when_idle 1)
  case $1 in
    default) proof=godwit_rdma_windows,godwit_p2p_shm,godwit_part_requests ;;
    ucx)
      launcher+=(--mca pml ucx --mca osc godwit_ucx --mca opal_common_ucx_tls any
        --mca opal_common_ucx_devices any)
      proof=godwit_ucx_windows,godwit_part_requests
      ;;
    xrc)
      launcher+=(-x "LD_PRELOAD=$folder/tests/libverbs_emulator.so" --mca godwit_use_shm 0
        --mca btl "openib,self" --mca btl_openib_receive_queues "X,4096,1024:X,12288,512:X,65536,512")
      proof=godwit_rma_rdma,godwit_p2p_btl,godwit_part_requests
      ;;
    stock) launcher=("${launcher[@]:2}") ;;
    *) die "no configuration is called $1; there are: default ucx xrc stock" ;;
  esac
  say "configuration $1"
  # The outside tests read no counters, so one of ours shows what this launcher selects.
  [ "$1" = stock ] || on_loopback "${launcher[@]}" -n 2 "$folder/tests/random_suite" --expect="$proof" || return
  on_loopback "$source_dir/tests/outside/run" "$cache/outside" "$2" "${launcher[@]}"
}

main() {
  local configuration status=0
  install_packages_from "$source_dir/cmake/debian-test-packages.txt"
  install_packages python3-mpi4py python3-numpy
  build test -DCMAKE_COMPILE_WARNING_AS_ERROR=ON
  "$source_dir/tests/outside/fetch" "$cache/outside"
  for configuration in ${1:-default ucx xrc}; do run_suites "$configuration" "${2:-.}" || status=1; done
  return $status
}
