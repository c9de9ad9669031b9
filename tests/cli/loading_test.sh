#!/usr/bin/env bash
# What a job sees of the plugins: when they act, their parameters, their report, and their guard.
# shellcheck source=tests/cli/harness.sh
. "$(dirname "$0")/harness.sh"
: "${BUILD:?}" "${SERVED:?}" "${SOURCE:?}"

test_inert_until_asked_for() {
  succeeds godwit exec mpirun -n 2 "$SERVED" && both_ran_on Godwit
  export OMPI_MCA_godwit_enable=0
  succeeds godwit exec mpirun -n 2 "$SERVED" && both_ran_on 'stock components'
  succeeds godwit exec mpirun -n 2 --mca osc godwit_rdma "$SERVED" && both_ran_on Godwit
}

test_users_selection_wins() {
  echo 'pml = ob1' >.openmpi/mca-params.conf
  succeeds godwit exec mpirun -n 2 --mca osc rdma --mca btl self,sm "$SERVED"
  both_ran_on 'stock components'
}

test_bad_parameters_are_named() {
  echo 'godwit_use_cma = perhaps' >.openmpi/mca-params.conf
  succeeds godwit exec mpirun -n 2 --mca godwit_reprot 1 --mca osc_godwit_rdma_nonsense 1 \
    --mca godwit_patience 1g --mca godwit_shm_limit ' 1.5 GiB' "$SERVED"
  says_times 1 'no parameter named godwit_reprot'
  says_times 1 'no parameter named osc_godwit_rdma_nonsense'
  says_times 1 'godwit_patience is "1g", but must be a number from 0 to'
  says_times 1 'godwit_use_cma is "perhaps", but must be 0 or 1'
  omits shm_limit && says_times 2 'ran on Godwit'
}

test_every_parameter_has_help() {
  need jq
  local name
  output=$(godwit exec ompi_info --all --parsable)
  for name in $(godwit info --json | jq -r '.parameters[].name'); do
    grep -qE "param:(mpool_)?$name:help:." <<<"$output" || fail "ompi_info has no help for $name"
  done
  [ -n "${name:-}" ] || fail 'godwit info lists no parameter'
}

test_report() {
  succeeds godwit exec mpirun -n 3 --mca godwit_report 1 --mca godwit_report_ranks 2 "$SERVED"
  says_times 2 'report, with pml godwit_cm' && omits 'rank 2): report' && says 'MPI_Alloc_mem would let peers map it'
  succeeds godwit exec mpirun -n 2 --mca godwit_report 1 --mca godwit_enable 0 "$SERVED"
  says 'No Godwit component was asked for'
}

test_guard_refuses_another_open_mpi() {
  local peer=${PEERS:-}/openmpi-5.0.11
  [ -x "$peer/bin/mpirun" ] || skip "no Open MPI in $peer; ./dev test installs one"
  OMPI_CC=cc "$peer/bin/mpicc" "$SOURCE/tests/cli/served.c" -o served
  succeeds godwit exec "$peer/bin/mpirun" -n 2 ./served
  says_times 1 'but the job runs on another installation, Open MPI v5.0.11'
  says "build Godwit again with that installation's mpicc" && says_times 2 'ran on stock components'

  PATH=$peer/bin:$PATH LD_LIBRARY_PATH=$peer/lib run godwit info && ends_with 1
  says 'fails: built for another Open MPI' && says 'The PATH has another MPI'
}

run_named_test "$1"
