// SPDX-License-Identifier: BSD-3-Clause
// mpi_turns FOLDER JOB JOBS ROUNDS CONTENDER,... TEST:SIZE..., on two ranks that have a core each.
// MPI and Weft's own API take turns, as turns.h says.
//
// A process has only one of MPI's transports, so JOBS jobs also take turns with each other. They
// are numbered from 0 and share an empty FOLDER. Each rank passes its core to the same rank of the
// next job, through a FIFO, and sleeps until the core comes round again. No core falls idle.
#include "../two_cores.h"
#include "turns.h"

#include <errno.h>
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/stat.h>

static int from_last_job, to_next_job;
static bool has_core;

/// Once a job has ended, neither call waits, and the others run on to their own ends.
static void pass_core_round(void)
{
    char token = 0;
    if (has_core && write(to_next_job, &token, 1) < 0 && errno != EPIPE)
        err(EXIT_FAILURE, "cannot wake the next job");
    if (read(from_last_job, &token, 1) < 0)
        err(EXIT_FAILURE, "cannot wait for the last job");
    has_core = true;
}

static int open_fifo(long job, int rank, int direction)
{
    char name[64];
    snprintf(name, sizeof name, "core.%ld.%d", job, rank);
    const int fifo = mkfifo(name, 0600) == 0 || errno == EEXIST ? open(name, direction) : -1;
    if (fifo < 0)
        err(EXIT_FAILURE, "cannot open the FIFO %s", name);
    return fifo;
}

/// Opening waits for the other end, so job 0 opens its two in the other order. It starts, too.
static void join_ring(long job, long jobs, int rank)
{
    signal(SIGPIPE, SIG_IGN);
    // Or the next job would preempt this one as it wakes, and a library would take it for a rival.
    if (sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0}) != 0)
        err(EXIT_FAILURE, "cannot choose SCHED_BATCH");
    has_core = job == 0;
    if (job == 0)
        to_next_job = open_fifo(1, rank, O_WRONLY);
    from_last_job = open_fifo(job, rank, O_RDONLY);
    if (job != 0)
        to_next_job = open_fifo((job + 1) % jobs, rank, O_WRONLY);
}

static struct board *map_board(long job)
{
    char name[64];
    snprintf(name, sizeof name, "board.%ld", job);
    const int file = open(name, O_RDWR | O_CREAT, 0600);
    void *board =
        file >= 0 && ftruncate(file, sizeof(struct board)) == 0
            ? mmap(NULL, sizeof(struct board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
            : MAP_FAILED;
    if (board == MAP_FAILED)
        err(EXIT_FAILURE, "cannot map %s", name);
    return board;
}

int main(int argc, char **argv)
{
    static const struct contender *const known[] = {&with_mpi, &with_weft, &with_weft_pool, NULL};
    if (argc < 4)
        errx(EXIT_FAILURE, "give FOLDER JOB JOBS ROUNDS CONTENDER,... TEST:SIZE...");
    const long job = strtol(argv[2], NULL, 10), jobs = strtol(argv[3], NULL, 10);
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (chdir(argv[1]) != 0)
        err(EXIT_FAILURE, "cannot enter %s", argv[1]);
    if (jobs > 1)
        join_ring(job, jobs, rank);
    const struct pair pair = {map_board(job), rank == 0, known, jobs > 1 ? pass_core_round : NULL};
    take_turns(pair, argc - 4, argv + 4);
    if (jobs > 1)
        close(to_next_job);
    fflush(stdout);
    return MPI_Finalize();
}
