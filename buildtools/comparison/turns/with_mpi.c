// SPDX-License-Identifier: BSD-3-Clause
// An error ends the job, by MPI's default handler.
#include "contender.h"

#include <mpi.h>

static int peer;
static MPI_Request requests[WIDEST_WINDOW + 2]; // With the signals.
static int pending;

static void connect_to(const void *peer_address, bool leads)
{
    (void)peer_address;
    peer = leads;
}

static void post_send(void *buffer, size_t length, int tag)
{
    MPI_Isend(buffer, (int)length, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests[pending++]);
}

static void post_receive(void *buffer, size_t length, int tag)
{
    MPI_Irecv(buffer, (int)length, MPI_BYTE, peer, tag, MPI_COMM_WORLD, &requests[pending++]);
}

static void finish(void)
{
    MPI_Waitall(pending, requests, MPI_STATUSES_IGNORE);
    pending = 0;
}

static void poll_once(void)
{
    int found = 0;
    MPI_Iprobe(peer, FIRST_IDLE_TAG, MPI_COMM_WORLD, &found, MPI_STATUS_IGNORE);
}

static void send_message(void *buffer, size_t length, int tag)
{
    MPI_Send(buffer, (int)length, MPI_BYTE, peer, tag, MPI_COMM_WORLD);
}

static void receive_message(void *buffer, size_t length, int tag)
{
    MPI_Recv(buffer, (int)length, MPI_BYTE, peer, tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void allreduce(const double *terms, double *sums, size_t count)
{
    MPI_Allreduce(terms, sums, (int)count, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
}

const struct contender with_mpi = {
    .name = "mpi",
    .connect = connect_to,
    .post_send = post_send,
    .post_receive = post_receive,
    .finish = finish,
    .poll = poll_once,
    .send = send_message,
    .receive = receive_message,
    .allreduce = allreduce,
};
