# SPDX-License-Identifier: BSD-3-Clause
import asyncio
import threading

import numpy
import pytest
from support import PATIENCE, SEED, free_port

import weft

SIZE = 3


def run_member(master, rank, function):
    group = weft.join(master, rank, SIZE, timeout=PATIENCE)
    with group.endpoint, group:
        assert (group.rank, group.size, group.peers[rank]) == (rank, SIZE, weft.Peer(group.endpoint.address))
        function(group)
        group.barrier().wait(PATIENCE)


def numbers(rank, count, dtype="i8"):
    return numpy.random.default_rng([SEED, rank]).integers(0, 4, count).astype(dtype)


def of_all(count, dtype="i8"):
    return numpy.stack([numbers(rank, count, dtype) for rank in range(SIZE)])


def check(operation, out, expected):
    operation.wait(PATIENCE)
    numpy.testing.assert_array_equal(out, expected)


def reductions(group):
    arithmetic = {"sum": numpy.add, "product": numpy.multiply}
    ordered = {**arithmetic, "min": numpy.minimum, "max": numpy.maximum}
    bitwise = {**ordered, "and": numpy.bitwise_and, "or": numpy.bitwise_or, "xor": numpy.bitwise_xor}
    bitwise["logical_xor"] = numpy.logical_xor
    for dtypes, operators in (("?bBhHiIlLqQ", bitwise), ("efdg", ordered), ("FDG", arithmetic)):
        for dtype in dtypes:
            for op, combine in operators.items():
                data = numbers(group.rank, 50, dtype)
                expected = combine.reduce(of_all(50, dtype)).astype(dtype)
                check(group.allreduce(data, op=op), data.view("u1") if dtype == "?" else data, expected)


def equal_blocks(group):
    rank = group.rank
    for count in (0, 6, 300_000):
        everyone, block = of_all(count), count // SIZE
        data, out, whole = numbers(rank, count), numpy.empty(count, "i8"), numpy.empty((SIZE, count), "i8")
        check(group.allreduce(data, out), out, everyone.sum(0))
        check(group.reduce(data, out, op="max", root=1), out, everyone.max(0) if rank == 1 else everyone.sum(0))
        check(group.allgather(data, whole), whole, everyone)
        check(group.scatter(everyone[::-1].copy() if rank == 2 else None, out, root=2), out, everyone[2 - rank])
        check(group.gather(out, whole if rank == 0 else None), whole, everyone[::-1] if rank == 0 else everyone)
        own = everyone[:, rank * block : (rank + 1) * block]
        check(group.alltoall(data, out), out, own.ravel())
        check(group.reduce_scatter(data, out[:block]), out[:block], own.sum(0))
        check(group.broadcast(data.tobytes() if rank == 1 else data, root=1), data, everyone[1])


def different_blocks(group):
    rank, counts = group.rank, [40_000, 0, 7]
    parts = [numbers(each, count) for each, count in enumerate(counts)]
    whole, own = numpy.empty(sum(counts), "i8"), numpy.empty(counts[rank], "i8")
    check(group.gather(parts[rank], whole, counts=counts), whole, numpy.concatenate(parts) if rank == 0 else whole)
    check(group.allgather(parts[rank], whole, counts=counts), whole, numpy.concatenate(parts))
    check(group.scatter(whole, own, root=2, counts=counts), own, parts[rank])
    check(group.reduce_scatter(whole, own, counts=numpy.array(counts)), own, SIZE * parts[rank])
    out = numpy.empty(SIZE * counts[rank], "i8")
    expected = numpy.concatenate([parts[rank] + each for each in range(SIZE)])
    check(group.alltoall(whole + rank, out, counts=counts, out_counts=[counts[rank]] * SIZE), out, expected)


def mistakes(group):
    with pytest.raises(weft.MismatchError):
        group.allreduce(numpy.zeros(1 + group.rank)).wait(PATIENCE)
    with pytest.raises(weft.InvalidError if group.rank == 1 else weft.MismatchError):
        group.allreduce(numpy.zeros(8)[:: 2 if group.rank == 1 else 1]).wait(PATIENCE)
    with pytest.raises(TypeError if group.rank == 2 else weft.MismatchError):
        group.broadcast(numpy.zeros(8), root=None if group.rank == 2 else 0).wait(PATIENCE)
    data = numpy.ones(1)
    check(group.allreduce(data), data, [SIZE])


def subgroups_and_asyncio(group):
    async def main():
        members = [group.peers[2], group.peers[0]]
        everyone, pair = numpy.array([group.rank]), numpy.array([group.rank + 1])
        if group.rank == 1:
            return await group.allreduce(everyone)
        with weft.Group(group.endpoint, members) as subgroup:
            await asyncio.gather(subgroup.broadcast(pair), group.allreduce(everyone))
            assert (subgroup.rank, pair[0], everyone[0]) == (1 - group.rank // 2, 3, 3)

    asyncio.run(asyncio.wait_for(main(), PATIENCE))


@pytest.mark.parametrize("function", [reductions, equal_blocks, different_blocks, mistakes, subgroups_and_asyncio])
def test_in_a_job(new_helper, function):
    master, helpers = f"127.0.0.1:{free_port()}", [new_helper() for _ in range(1, SIZE)]
    for rank, helper in enumerate(helpers, 1):
        helper.start(run_member, master, rank, function)
    run_member(master, 0, function)
    for helper in helpers:
        helper.result()


def test_joining_from_asyncio():
    async def main():
        master = f"127.0.0.1:{free_port()}"
        groups = await asyncio.gather(*(weft.join_async(master, rank, 2) for rank in range(2)))
        await asyncio.gather(*(group.barrier() for group in groups))
        with pytest.raises(asyncio.TimeoutError):  # And asyncio.run() would wait for its thread.
            await asyncio.wait_for(weft.join_async(master, 0, 2, timeout=1e6), 0.01)

    asyncio.run(main())


def test_a_missing_rank_is_named():
    with pytest.raises(weft.PeerError, match="rank 1"):
        weft.join(f"127.0.0.1:{free_port()}", 0, 2, timeout=0.05)
    with pytest.raises(weft.InvalidError, match="go together"):
        weft.join(rank=0)


def test_a_wrong_argument_at_the_limit_keeps_the_members_in_step(other, endpoint):
    limit = 4096
    full, late = (weft.Group(each, [endpoint.address, other.address]) for each in (endpoint, other))
    is_posting, theirs = threading.Event(), []

    class WrongRoot:
        def __index__(self):
            is_posting.set()
            return -1

    def catch_up():
        is_posting.wait(PATIENCE)
        for _ in range(limit):
            late.barrier()
        theirs.append(late.broadcast(bytearray(1)))

    for _ in range(limit):
        full.barrier()
    (thread := threading.Thread(target=catch_up)).start()
    with pytest.raises(weft.InvalidError, match="root cannot be -1"):
        full.broadcast(bytearray(1), root=WrongRoot())
    thread.join()
    barriers = full.barrier(), late.barrier()
    with pytest.raises(weft.MismatchError, match="refused there"):
        theirs[0].wait(PATIENCE)
    for barrier in barriers:
        barrier.wait(PATIENCE)


EIGHT = numpy.zeros(8)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda group: group.allreduce(EIGHT, numpy.zeros(7)), "out has 56 bytes, and must have 64"),
        (lambda group: group.allreduce(EIGHT, numpy.zeros(8, "i8")), "different types"),
        (lambda group: group.allreduce(EIGHT.view("S8")), "cannot compute with"),
        (lambda group: group.allreduce(EIGHT, op="xor"), "cannot reduce double"),
        (lambda group: group.allgather(EIGHT, numpy.zeros(8)), "out has 64 bytes, and must have 128"),
        (lambda group: group.scatter(EIGHT, numpy.zeros(8)), "data has 64 bytes, and must have 128"),
        (lambda group: group.alltoall(EIGHT[:7], numpy.zeros(7)), "does not divide into 2"),
        (lambda group: group.allgather(EIGHT, numpy.zeros(9), counts=[8, 2]), "do not add up to its 9"),
        (lambda group: group.allgather(EIGHT, numpy.zeros(7), counts=[8, 2**64 - 1]), "do not add up"),
        (lambda group: group.allgather(EIGHT, numpy.zeros(8), counts=[8]), "one for each of the 2"),
        (lambda group: group.broadcast(EIGHT, root=2), "root 2 is outside"),
        (lambda group: (group.close(), group.barrier()), "the group is closed"),
    ],
)
def test_a_wrong_argument_is_named(other, endpoint, call, words):
    with pytest.raises(weft.InvalidError, match=words):
        call(weft.Group(endpoint, [endpoint.address, other.address]))
