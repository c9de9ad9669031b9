"""Ranks draw tasks from a shared counter on rank 0 until none is left.

godwit exec mpirun -n 2 python3 work_queue.py
"""

import sys
from array import array

from mpi4py import MPI

TASKS = 1000


def next_task(counter: MPI.Win) -> int:
    """Return a number that no other call on any rank returns."""
    task = array("q", [0])
    one = array("q", [1])
    counter.Fetch_and_op(one, task, target_rank=0, op=MPI.SUM)
    counter.Flush(0)
    return task[0]


def main() -> int:
    """Sum the squares of the tasks' numbers, and check the total."""
    world = MPI.COMM_WORLD
    counter = MPI.Win.Allocate(8, comm=world)
    counter.Lock_all()
    counter.tomemory()[:] = bytes(8)
    counter.Sync()
    world.Barrier()

    subtotal = 0
    while (task := next_task(counter)) < TASKS:
        subtotal += task * task
    counter.Unlock_all()
    counter.Free()

    total = world.allreduce(subtotal)
    if world.rank == 0:
        print(f"the squares below {TASKS} add up to {total}")
    return 0 if total == sum(task * task for task in range(TASKS)) else 1


if __name__ == "__main__":
    sys.exit(main())
