// SPDX-License-Identifier: BSD-3-Clause
// mpi_pair pingpong|stream SIZE COUNT, on two ranks.
// Prints the seconds that one message takes, in a ping-pong half a round trip.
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

int main(int argc, char **argv)
{
    const int size = argc == 4 ? atoi(argv[2]) : -1;
    if (size < 0 || size > MOST_BYTES) {
        fprintf(stderr, "give pingpong|stream SIZE COUNT, with a size up to %d\n", MOST_BYTES);
        return EXIT_FAILURE;
    }
    const bool streams = strcmp(argv[1], "stream") == 0;
    void (*mode)(bool, int, int) = streams ? stream : pingpong;
    const int count = atoi(argv[3]);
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
        rounds[round] = (MPI_Wtime() - start) / count / (streams ? 1 : 2);
    }
    if (rank == 0)
        printf("%g\n", median(rounds));
    return MPI_Finalize();
}
