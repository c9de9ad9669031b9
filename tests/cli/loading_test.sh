#!/usr/bin/env bash
# What a job sees of the plugins: when they act, their parameters, their report, and their guard.
# shellcheck source=tests/cli/harness.sh
. "$(dirname "$0")/harness.sh"
: "${BUILD:?}" "${SERVED:?}" "${SOURCE:?}"

test_users_selection_wins() {
  echo 'pml = ob1' >.openmpi/mca-params.conf
  succeeds godwit exec mpirun -n 2 --mca osc rdma --mca btl self,sm "$SERVED"
  both_ran_on 'stock components'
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
