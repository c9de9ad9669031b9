"""Times MPI through mpi4py on two ranks, and prints lines of: case, nanoseconds."""

from array import array
from collections.abc import Callable

from mpi4py import MPI

WORLD = MPI.COMM_WORLD
RANK = WORLD.Get_rank()
OTHER = 1 - RANK
BATCHES = 9
ROUNDS = 500


def measure(name: str, step: Callable[[], object]) -> None:
    times = []
    for _ in range(BATCHES):
        WORLD.Barrier()
        start = MPI.Wtime()
        for _ in range(ROUNDS):
            step()
        times.append(MPI.Wtime() - start)
    WORLD.Barrier()
    if RANK == 0:
        print(f"mpi4py/{name} {min(times) / ROUNDS * 1e9:.0f}")


def require_every_round(count: float) -> None:
    if count != BATCHES * ROUNDS:
        print(f"rank {RANK} has wrong data", flush=True)
        WORLD.Abort(1)


def time_round_trips(words: int) -> None:
    ball = array("f", [0]) * words

    def step() -> None:
        if RANK == 0:
            WORLD.Send(ball, OTHER)
        WORLD.Recv(ball, OTHER)
        if RANK == 1:
            ball[-1] += 1
            WORLD.Send(ball, OTHER)

    measure(f"round_trip/{4 * words}", step)
    require_every_round(ball[-1])


def time_partitions(partitions: int, each: int) -> None:
    data = array("f", [0]) * (partitions * each)
    send = WORLD.Psend_init(data, partitions, OTHER, 0)
    receive = WORLD.Precv_init(data, partitions, OTHER, 0)

    def step() -> None:
        for request in (send, receive) if RANK == 0 else (receive, send):
            request.Start()
            if request is send:
                data[-1] += RANK
                request.Pready_range(0, partitions - 1)
            request.Wait()

    measure(f"partitions/{partitions}x{4 * each}", step)
    require_every_round(data[-1])
    send.Free()
    receive.Free()


def time_accumulates(name: str, window: MPI.Win, words: int) -> None:
    ones = array("f", [1]) * words
    sums = array("f", [0]) * words
    window.Lock_all()

    def step() -> None:
        if RANK == 0:
            window.Accumulate(ones, OTHER, op=MPI.SUM)
            window.Flush(OTHER)

    if RANK == 0:
        window.Put(sums, OTHER)
        window.Flush(OTHER)
    measure(f"accumulate/{name}/{4 * words}", step)
    window.Get(sums, 1)
    window.Unlock_all()
    require_every_round(sums[-1])
    window.Free()


for size in (5, 5000, 75000):
    time_round_trips(size)
time_partitions(50, 100)
for size in (5, 5000):
    time_accumulates("allocate", MPI.Win.Allocate(4 * size, comm=WORLD), size)
    time_accumulates("array", MPI.Win.Create(array("f", [0]) * size, comm=WORLD), size)
