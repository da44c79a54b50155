// SPDX-License-Identifier: BSD-3-Clause
// mpi_checks messages|windows|threads|computing FILE|killed
// What the well-known MPI programs leave out. Rank 0 prints "passed"; a wrong result aborts the
// job.
#include "mpi_check.h"

#include <signal.h>
#include <stddef.h>
#include <string.h>

/// Round the ring. The receiver probes for whoever sends.
static void pass_on(int count, bool synchronous)
{
    const int tag = count * 2 + synchronous;
    MPI_Request sent;
    (synchronous ? MPI_Issend : MPI_Isend)(fill(count, rank), count, MPI_INT, next, tag,
                                           MPI_COMM_WORLD, &sent);
    MPI_Status status;
    // Open MPI 4.1 never acknowledges a synchronous send that a matched probe takes.
    if (synchronous) {
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &status);
        MPI_Recv(in, count, MPI_INT, previous, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        MPI_Message message;
        MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &message, &status);
        MPI_Mrecv(in, count, MPI_INT, &message, MPI_STATUS_IGNORE);
    }
    int found = 0;
    MPI_Get_count(&status, MPI_INT, &found);
    CHECK(status.MPI_SOURCE == previous && status.MPI_TAG == tag && found == count);
    CHECK(holds(in, count, previous));
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
}

static void messages(void)
{
    for (int count = 0; count <= LONGEST; count = count * 3 + 1) {
        pass_on(count, false);
        pass_on(count, true);
    }
    MPI_Barrier(MPI_COMM_WORLD);

    MPI_Request never;
    MPI_Status status;
    int cancelled = 0;
    MPI_Irecv(in, 1, MPI_INT, MPI_ANY_SOURCE, 1, MPI_COMM_WORLD, &never);
    MPI_Cancel(&never);
    MPI_Wait(&never, &status);
    MPI_Test_cancelled(&status, &cancelled);
    CHECK(cancelled);

    MPI_Allreduce(fill(LONGEST, rank), in, LONGEST, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
    CHECK(holds(in, LONGEST, ranks - 1));
}

static MPI_Win open_window(void)
{
    MPI_Win window;
    MPI_Info hints;
    MPI_Info_create(&hints);
    // Without these MPICH sends its atomics as messages.
    MPI_Info_set(hints, "disable_shm_accumulate", "true");
    MPI_Info_set(hints, "which_accumulate_ops", "sum");
    MPI_Win_create(in, sizeof in, sizeof *in, hints, MPI_COMM_WORLD, &window);
    MPI_Info_free(&hints);
    return window;
}

/// With no help from the target.
static void put_add_and_get(MPI_Win window, int target)
{
    static int back[LONGEST];
    const int five = 5;
    int old = -1;
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window);
    MPI_Put(fill(LONGEST, 7), LONGEST, MPI_INT, target, 0, LONGEST, MPI_INT, window);
    MPI_Win_flush(target, window);
    MPI_Fetch_and_op(&five, &old, MPI_INT, target, 0, MPI_SUM, window);
    MPI_Win_flush(target, window);
    MPI_Get(back, LONGEST, MPI_INT, target, 0, LONGEST, MPI_INT, window);
    MPI_Win_unlock(target, window);
    CHECK(old == value(0, 7) && back[0] == old + 5 && holds(back + 1, LONGEST - 1, 7 + 31));
}

static void windows(void)
{
    MPI_Win window = open_window();
    put_add_and_get(window, next);
    MPI_Win_free(&window);
    CHECK(in[0] == value(0, 7) + 5);
}

/// Rank 1 sends, and then makes no call until rank 0 has it all and has used its window. Rank 0
/// says so by making the file, and then waits for rank 1 for longer than a peer may be silent.
static void computing(const char *file)
{
    enum { MESSAGES = 400, COUNT = 200, SILENT_SECONDS = 3 };
    int values[COUNT];
    MPI_Win window = open_window();
    if (rank == 1) {
        for (int id = 0; id < MESSAGES; ++id)
            MPI_Send(fill(COUNT, id), COUNT, MPI_INT, 0, 0, MPI_COMM_WORLD);
        await_file(file);
        sleep(SILENT_SECONDS);
        MPI_Send(NULL, 0, MPI_INT, 0, 1, MPI_COMM_WORLD);
    } else if (rank == 0) {
        for (int id = 0; id < MESSAGES; ++id) {
            MPI_Recv(values, COUNT, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            CHECK(holds(values, COUNT, id));
        }
        put_add_and_get(window, 1);
        make_file(file);
        MPI_Recv(NULL, 0, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    MPI_Win_free(&window);
}

enum { THREADS = 4, ROUNDS = 60 };

static MPI_Comm comms[THREADS];
static MPI_Win tally;

/// Round the ring, in every protocol. Half of the threads share the world's communicator.
static void *work_beside_others(void *number)
{
    const int thread = *(int *)number;
    MPI_Comm comm = thread % 2 == 0 ? MPI_COMM_WORLD : comms[thread];
    int *sent = out + (ptrdiff_t)thread * (LONGEST / THREADS);
    int *received = in + (ptrdiff_t)thread * (LONGEST / THREADS);
    for (int round = 0; round < ROUNDS; ++round) {
        const int count = (int[]){1, 3000, LONGEST / THREADS}[round % 3];
        const int id = (round * THREADS + thread) * ranks;
        fill_at(sent, count, id + rank);
        MPI_Sendrecv(sent, count, MPI_INT, next, thread, received, count, MPI_INT, previous, thread,
                     comm, MPI_STATUS_IGNORE);
        CHECK(holds(received, count, id + previous));

        const long one = 1;
        long before = 0;
        MPI_Fetch_and_op(&one, &before, MPI_LONG, previous, 0, MPI_SUM, tally);
        MPI_Win_flush(previous, tally);
        CHECK(before >= round);
    }
    int sum = 0;
    MPI_Allreduce(&thread, &sum, 1, MPI_INT, MPI_SUM, comms[thread]);
    CHECK(sum == thread * ranks);
    return NULL;
}

static void threads(void)
{
    static long counted;
    MPI_Win_create(&counted, sizeof counted, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &tally);
    MPI_Win_lock_all(0, tally);
    for (int thread = 0; thread < THREADS; ++thread)
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[thread]);
    run_in_threads(THREADS, work_beside_others);
    MPI_Win_unlock_all(tally);
    MPI_Win_free(&tally);
    CHECK(counted == (long)THREADS * ROUNDS);
}

static void killed(void)
{
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 1)
        raise(SIGKILL);
    MPI_Recv(in, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv)
{
    start_mpi(argc, argv);
    for (int at = 1; at < argc; ++at) {
        if (strcmp(argv[at], "messages") == 0)
            messages();
        else if (strcmp(argv[at], "windows") == 0)
            windows();
        else if (strcmp(argv[at], "threads") == 0)
            threads();
        else if (strcmp(argv[at], "computing") == 0 && at + 1 < argc)
            computing(argv[++at]);
        else if (strcmp(argv[at], "killed") == 0)
            killed();
        else
            CHECK(!"a known check");
    }
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == 0)
        puts("passed");
    return MPI_Finalize();
}
