// SPDX-License-Identifier: BSD-3-Clause
// mpi_pair pingpong|stream|allreduce SIZE COUNT, on two ranks.
// Prints the seconds that one message or sum takes, in a ping-pong half a round trip.
#include "median.h"

#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

enum { DATA = 1, CONTROL = 2, WINDOW = 64, MOST_BYTES = 1 << 20 };

static _Alignas(4096) char buffers[2 * MOST_BYTES];

static void pingpong(bool leads, int size, int count)
{
    for (int i = 0; i < count; ++i) {
        if (leads)
            MPI_Send(buffers, size, MPI_BYTE, 1, DATA, MPI_COMM_WORLD);
        MPI_Recv(buffers + size, size, MPI_BYTE, leads, DATA, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        if (!leads)
            MPI_Send(buffers, size, MPI_BYTE, 0, DATA, MPI_COMM_WORLD);
    }
}

/// The receiver posts a window of receives, and then asks for it.
static void stream(bool leads, int size, int count)
{
    MPI_Request window[WINDOW];
    for (int i = 0; i < count; i += WINDOW) {
        if (leads)
            MPI_Recv(NULL, 0, MPI_BYTE, 1, CONTROL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (MPI_Request *each = window; each < window + WINDOW; ++each) {
            if (leads)
                MPI_Isend(buffers, size, MPI_BYTE, 1, DATA, MPI_COMM_WORLD, each);
            else
                MPI_Irecv(buffers, size, MPI_BYTE, 0, DATA, MPI_COMM_WORLD, each);
        }
        if (!leads)
            MPI_Send(NULL, 0, MPI_BYTE, 0, CONTROL, MPI_COMM_WORLD);
        MPI_Waitall(WINDOW, window, MPI_STATUSES_IGNORE);
    }
}

static void allreduce(bool leads, int size, int count)
{
    (void)leads;
    for (int i = 0; i < count; ++i)
        MPI_Allreduce(buffers, buffers + MOST_BYTES, size / (int)sizeof(double), MPI_DOUBLE,
                      MPI_SUM, MPI_COMM_WORLD);
}

int main(int argc, char **argv)
{
    const int size = argc == 4 ? (int)strtol(argv[2], NULL, 10) : -1;
    if (size < 0 || size > MOST_BYTES) {
        fprintf(stderr, "give pingpong|stream|allreduce SIZE COUNT, with a size up to %d\n",
                MOST_BYTES);
        return EXIT_FAILURE;
    }
    void (*mode)(bool, int, int) = strcmp(argv[1], "stream") == 0 ? stream : pingpong;
    if (strcmp(argv[1], "allreduce") == 0)
        mode = allreduce;
    const int count = (int)strtol(argv[3], NULL, 10);
    int rank = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    memset(buffers, 1, sizeof buffers);

    double rounds[ROUNDS];
    mode(rank == 0, size, count);
    for (int round = 0; round < ROUNDS; ++round) {
        MPI_Barrier(MPI_COMM_WORLD);
        const double start = MPI_Wtime();
        mode(rank == 0, size, count);
        MPI_Barrier(MPI_COMM_WORLD);
        rounds[round] = (MPI_Wtime() - start) / count / (mode == pingpong ? 2 : 1);
    }
    if (rank == 0)
        printf("%g\n", median(rounds));
    return MPI_Finalize();
}
