# shellcheck shell=bash
# Time Godwit against other MPI libraries: [node|startup|tcp|tcp-p2p|ofi|ucx|tcp-ucx]... [-- OPTION...]
: "${source_dir:?}" "${cache:?}"

all_scenarios=(node startup tcp tcp-p2p ofi ucx tcp-ucx)
results=$cache/bench
ob1='--mca pml ob1 --mca osc sm,rdma'
ucx='--mca opal_common_ucx_tls any --mca opal_common_ucx_devices any --mca pml ucx'

on_host() {
  install_peer openmpi-5.0.11 openmpi=5.0.11
  install_peer mpich-5.0.2 mpich=5.0.2
}

# Builds the benchmark program with each peer that is installed, unless it is up to date.
build_for_peers() {
  local peer program
  mkdir -p "$results"
  for peer in openmpi-5.0.11 mpich-5.0.2; do
    program=$results/$peer-$(cat "$source_dir"/bench/*.[ch] | cksum | cut -d' ' -f1)
    [ -x "$cache/peers/$peer/bin/mpicc" ] || continue
    programs[$peer]=$program
    [ -x "$program" ] || OMPI_CC=cc MPICH_CC=cc "$cache/peers/$peer/bin/mpicc" -O2 -pthread \
      "$source_dir"/bench/*.c -Wl,-rpath,"$cache/peers/$peer/lib" -o "$program"
  done
}

# enter NAME LIBRARY WORDS: adds a contender, whose program the shell words WORDS start.
enter() {
  local path=$cache/peers/$2/bin:$PATH
  [ -n "${programs[$2]:-}" ] || return 0
  arguments+=(--contender "$1=env PATH=${path@Q} $3 ${programs[$2]@Q} $program_options")
}

enter_godwit() { enter godwit system "${godwit@Q} exec $mpirun $*"; }

# enter_open_mpi NAME OPTIONS: the Open MPI that Godwit is built for, and conda-forge's.
enter_open_mpi() {
  enter "stock-$1" system "$mpirun $2"
  enter "openmpi-5.0.11-$1" openmpi-5.0.11 "$mpirun $2"
}

enter_six_peers() {
  enter_open_mpi ob1 "$ob1 --mca btl $btls"
  enter_open_mpi ucx "$ucx --mca osc ucx"
  enter mpich-5.0.2-ucx mpich-5.0.2 "MPIR_CVAR_CH4_NETMOD=ucx $hydra"
  enter mpich-5.0.2-ofi mpich-5.0.2 "MPIR_CVAR_CH4_NETMOD=ofi $hydra"
}

on_one_node() {
  mpirun='mpirun -n 2' hydra='mpiexec -n 2 -bind-to core' btls=self,sm program_options=''
  arguments=(--samples "$results/one-node.jsonl")
}

# Each node has one rank, on a core of its own.
on_two_nodes() {
  local nodes=$source_dir/tests/lab/nodes
  nodes="env NODES_SLOTS=1 UCX_TLS=tcp,self FI_PROVIDER=tcp OMPI_MCA_mpi_yield_when_idle=0 ${nodes@Q}"
  mpirun="$nodes -n 2" hydra="NODES_HYDRA=1 $nodes -n 2" btls=self,tcp program_options=--pin
  arguments=(--samples "$results/two-nodes.jsonl" --no-floors)
  install_packages iproute2
}

plan_scenario() {
  case $1 in tcp*) on_two_nodes ;; *) on_one_node ;; esac
  case $1 in
    node)
      enter_godwit && enter_six_peers
      arguments+=(--group rma/allocate=1.4 --group rma/alloc_mem=10 --group rma/dynamic=10
        --group rma/malloc=2 --group p2p=1.5 --group part=2
        --group app/matrix=2 --group app/hash_table=2 --group app/halo=2 --group rewritten)
      ;;
    startup)
      enter_godwit && enter stock system "$mpirun"
      arguments+=(--group startup=0.95 --no-floors)
      turns=15
      ;;
    tcp)
      enter_godwit "--mca btl $btls" && enter_six_peers
      arguments+=(--group rma=2)
      turns=2
      ;;
    tcp-p2p)
      enter_godwit "--mca btl $btls" && enter_open_mpi ob1 "$ob1 --mca btl $btls"
      arguments+=(--group p2p=1)
      ;;
    ofi)
      local ofi="--mca mtl ofi --mca opal_common_ofi_provider_include 'tcp;ofi_rxm'"
      enter_godwit "--mca pml godwit_cm $ofi" && enter_open_mpi cm "--mca pml cm $ofi"
      arguments+=(--group p2p=1 --no-floors)
      ;;
    ucx | tcp-ucx)
      enter_godwit "$ucx --mca osc godwit_ucx" && enter_open_mpi ucx "$ucx --mca osc ucx"
      if [ "$1" = ucx ]; then arguments+=(--group rma=3 --no-floors); else arguments+=(--group rma=2); fi
      turns=2
      ;;
  esac
}

# OPTION... go to `godwit bench`, after those of the scenario.
run_scenario() {
  local arguments mpirun hydra btls program_options turns=4
  plan_scenario "$1"
  [[ " ${*:2}" == *' --turns'* ]] || arguments+=(--turns "$turns")
  [[ " ${*:2}" == *' --limit'* ]] || arguments+=(--limit 2)
  [[ " ${*:2}" == *' --svg'* ]] || arguments+=(--svg "$results/$1.svg")
  say "scenario $1"
  on_loopback "$godwit" bench "${arguments[@]}" "${@:2}" | tee "$results/$1.txt"
}

main() {
  local scenario scenarios=() status=0 godwit
  local -A programs
  for scenario; do
    shift
    [ "$scenario" != -- ] || break
    [[ " ${all_scenarios[*]} " == *" $scenario "* ]] ||
      die "no scenario is called $scenario; there are: ${all_scenarios[*]}"
    scenarios+=("$scenario")
  done
  [ ${#scenarios[@]} -gt 0 ] || scenarios=("${all_scenarios[@]}")
  [ -n "${GODWIT_PREFIX:-}" ] || build product -DBUILD_TESTING=OFF >&2
  godwit=${GODWIT_PREFIX:-$(build_dir product)}/bin/godwit
  programs[system]=${godwit%/bin/godwit}/libexec/godwit/godwit-bench
  build_for_peers
  export PRTE_MCA_odls_base_sigkill_timeout=0 # Or each crash of a peer costs seconds.
  for scenario in "${scenarios[@]}"; do run_scenario "$scenario" "$@" || status=1; done
  say "the tables and charts are in $results"
  return $status
}
