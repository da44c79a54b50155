# SPDX-License-Identifier: BSD-3-Clause
"""One rank of an mpi4py job that uses windows. Rank 0 prints "passed"."""

from array import array

from mpi4py import MPI

ROUNDS = 200
WORDS = 50_000
COUNTER, OWNER, SUMS, BLOCK = 0, 1, 2, 10

world = MPI.COMM_WORLD
rank, ranks = world.rank, world.size
following, previous = (rank + 1) % ranks, (rank - 1) % ranks


def words(*values: int) -> array:
    return array("q", values)


def block_of(owner: int) -> array:
    return words(*range(owner, owner + WORDS))


# On one host MPI.Win.Allocate would bypass the provider.
memory = words(0) * (BLOCK + WORDS)
window = MPI.Win.Create(memory, memory.itemsize, comm=world)

mine, back = block_of(rank), words(0) * WORDS
window.Fence()
window.Put(mine, following, BLOCK)
window.Fence()
assert memory[BLOCK:] == block_of(previous)
window.Get(back, following, BLOCK)
window.Fence(MPI.MODE_NOSUCCEED)
assert back == mine

tickets, old = [], words(0)
one, zero, claim, addends = words(1), words(0), words(rank + 1), words(1, 2, 3)
window.Lock_all()
for _ in range(ROUNDS):
    window.Fetch_and_op(one, old, 0, COUNTER)
    window.Accumulate(addends, 0, SUMS)
    window.Flush(0)
    tickets.append(old[0])
# Open MPI 4.1 crashes on a rank's own window here, before it calls the provider.
if rank != 0:
    window.Compare_and_swap(claim, zero, old, 0, OWNER)
window.Unlock_all()

total = ranks * ROUNDS
assert sorted(world.allreduce(tickets)) == list(range(total))
winners = world.allgather(rank != 0 and old[0] == 0)
assert winners.count(True) == 1
window.Free()
if rank == 0:
    assert memory[: SUMS + 3] == words(total, winners.index(True) + 1, total, 2 * total, 3 * total)
    print("passed")
