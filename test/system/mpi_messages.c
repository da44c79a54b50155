// SPDX-License-Identifier: BSD-3-Clause
// mpi-messages CHECK...
// MPI's point-to-point calls, with every payload checked. Most checks send round a ring of any
// number of ranks. Rank 0 prints "passed" after MPI_Finalize.
#include "mpi_check.h"

#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <string.h>
#include <sys/random.h>

#define WORLD MPI_COMM_WORLD

/// An empty message, and one for each of Weft's protocols.
static const int counts[] = {0, 2, 300, 5000, LONGEST};
enum { UNTOUCHED = -1 };

static char *program;

static int *cleared(void) { return memset(in, UNTOUCHED, sizeof in); }

static bool describes(const MPI_Status *status, int source, int tag, int count)
{
    int found = -1;
    MPI_Get_count(status, MPI_INT, &found);
    return status->MPI_SOURCE == source && status->MPI_TAG == tag && found == count;
}

/// The message from `previous` is in `in`, and nothing is behind it.
static bool has_arrived(const MPI_Status *status, int tag, int count)
{
    return describes(status, previous, tag, count) && holds(in, count, previous + tag % 1000) &&
           (count == LONGEST || in[count] == UNTOUCHED);
}

static int *payload(int count, int tag) { return fill(count, rank + tag % 1000); }

static void receive(int count, int tag, MPI_Comm comm)
{
    MPI_Status status;
    MPI_Recv(cleared(), LONGEST, MPI_INT, previous, tag, comm, &status);
    CHECK(has_arrived(&status, tag, count));
}

static void pass_on(int count, int tag, MPI_Comm comm)
{
    MPI_Request sent;
    MPI_Isend(payload(count, tag), count, MPI_INT, next, tag, comm, &sent);
    receive(count, tag, comm);
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
}

static bool was_cancelled(MPI_Request *request)
{
    MPI_Status status;
    int cancelled = false;
    MPI_Cancel(request);
    MPI_Wait(request, &status);
    MPI_Test_cancelled(&status, &cancelled);
    return cancelled;
}

static int class_of(int error)
{
    MPI_Error_class(error, &error);
    return error;
}

static void attach_buffer(void)
{
    static char space[3 * (sizeof out + MPI_BSEND_OVERHEAD)];
    MPI_Buffer_attach(space, sizeof space);
}

static void detach_buffer(void)
{
    void *space = NULL;
    int size = 0;
    MPI_Buffer_detach(&space, &size);
}

typedef int Blocking(const void *, int, MPI_Datatype, int, int, MPI_Comm);
typedef int Nonblocking(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);

static const struct Mode {
    Blocking *send;
    Nonblocking *isend;
    Nonblocking *init;
} send_modes[] = {{MPI_Send, MPI_Isend, MPI_Send_init},
                  {MPI_Bsend, MPI_Ibsend, MPI_Bsend_init},
                  {MPI_Ssend, MPI_Issend, MPI_Ssend_init},
                  {MPI_Rsend, MPI_Irsend, MPI_Rsend_init}};

static void send_in_every_form(const struct Mode *mode, int count)
{
    enum { BLOCKING, NONBLOCKING, PERSISTENT, RESTARTED };
    MPI_Request received;
    MPI_Request persistent;
    MPI_Recv_init(in, LONGEST, MPI_INT, previous, MPI_ANY_TAG, WORLD, &received);
    mode->init(out, count, MPI_INT, next, PERSISTENT, WORLD, &persistent);
    for (int form = BLOCKING; form <= RESTARTED; ++form) {
        const int tag = form == RESTARTED ? PERSISTENT : form;
        cleared();
        MPI_Start(&received);
        MPI_Barrier(WORLD); // A ready send needs its receive posted.
        MPI_Request sent = MPI_REQUEST_NULL;
        payload(count, tag);
        if (form == BLOCKING)
            mode->send(out, count, MPI_INT, next, tag, WORLD);
        else if (form == NONBLOCKING)
            mode->isend(out, count, MPI_INT, next, tag, WORLD, &sent);
        else
            MPI_Startall(1, &persistent);
        MPI_Wait(form < PERSISTENT ? &sent : &persistent, MPI_STATUS_IGNORE);
        memset(out, 0, sizeof out);
        MPI_Status status;
        MPI_Wait(&received, &status);
        CHECK(has_arrived(&status, tag, count));
    }
    MPI_Request_free(&received);
    MPI_Request_free(&persistent);
}

static void modes(void)
{
    attach_buffer();
    for (int mode = 0; mode < LENGTH(send_modes); ++mode)
        for (int size = 0; size < LENGTH(counts); ++size)
            send_in_every_form(&send_modes[mode], counts[size]);
    detach_buffer();
}

static void synchronous(void)
{
    MPI_Request sent;
    int is_done = false;
    MPI_Issend(payload(1, 1), 1, MPI_INT, next, 1, WORLD, &sent);
    MPI_Probe(previous, 1, WORLD, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
    MPI_Test(&sent, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Barrier(WORLD);
    receive(1, 1, WORLD);
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
}

static void buffered(void)
{
    attach_buffer();
    for (int tag = 0; tag < 2; ++tag)
        MPI_Bsend(payload(LONGEST, tag), LONGEST, MPI_INT, next, tag, WORLD);
    for (int tag = 1; tag >= 0; --tag)
        receive(LONGEST, tag, WORLD);
    detach_buffer();

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(class_of(MPI_Bsend(out, LONGEST, MPI_INT, next, 0, WORLD)) == MPI_ERR_BUFFER);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/// They are all sent before the first receive.
static void order(void)
{
    enum { MESSAGES = 70000 };
    static MPI_Request sent[MESSAGES];
    fill(MESSAGES, rank);
    for (int at = 0; at < MESSAGES; ++at)
        MPI_Isend(&out[at], 1, MPI_INT, next, at, WORLD, &sent[at]);
    for (int at = 0; at < MESSAGES; ++at) {
        MPI_Status status;
        MPI_Recv(&in[at], 1, MPI_INT, at % 2 ? previous : MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD,
                 &status);
        CHECK(describes(&status, previous, at, 1));
    }
    CHECK(holds(in, MESSAGES, previous));
    MPI_Waitall(MESSAGES, sent, MPI_STATUSES_IGNORE);
}

static void wildcards(void)
{
    MPI_Comm other;
    MPI_Request any;
    int stray = 0;
    MPI_Irecv(&stray, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &any);
    MPI_Comm_dup(WORLD, &other);
    pass_on(1, 0, other);
    MPI_Allreduce(fill(9, rank), in, 9, MPI_INT, MPI_MAX, WORLD);
    CHECK(holds(in, 9, ranks - 1));
    CHECK(was_cancelled(&any));
    MPI_Comm_free(&other);
}

static void limits(void)
{
    int *largest_tag = NULL;
    int is_set = false;
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, (void *)&largest_tag, &is_set);
    CHECK(is_set && *largest_tag == INT_MAX);
    pass_on(2, INT_MAX, WORLD);

    // The two communicators' ids differ in more than their low 16 bits.
    static MPI_Comm comms[(1 << 16) + 1];
    const int last = LENGTH(comms) - 1;
    for (int at = 0; at <= last; ++at)
        MPI_Comm_dup(at == 0 || at == last ? WORLD : MPI_COMM_SELF, &comms[at]);
    MPI_Request other;
    int stray = 0;
    MPI_Irecv(&stray, 1, MPI_INT, previous, 0, comms[0], &other);
    pass_on(2, 0, comms[last]);
    CHECK(was_cancelled(&other));
    for (int at = 0; at <= last; ++at)
        MPI_Comm_free(&comms[at]);
}

static void probe_and_claim(int count, Nonblocking *isend, bool is_blocking)
{
    MPI_Request sent;
    MPI_Status status;
    MPI_Message message;
    int found = false;
    isend(payload(count, 5), count, MPI_INT, next, 5, WORLD, &sent);
    if (is_blocking)
        MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &status);
    while (!is_blocking && !found)
        MPI_Iprobe(previous, 5, WORLD, &found, &status);
    CHECK(describes(&status, previous, 5, count));

    if (is_blocking)
        MPI_Mprobe(previous, 5, WORLD, &message, &status);
    else
        MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, &message, &status);
    CHECK(describes(&status, previous, 5, count));
    MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(!found);

    if (is_blocking) {
        MPI_Mrecv(cleared(), count, MPI_INT, &message, &status);
    } else {
        MPI_Request received;
        MPI_Imrecv(cleared(), count, MPI_INT, &message, &received);
        MPI_Wait(&received, &status);
    }
    CHECK(message == MPI_MESSAGE_NULL && has_arrived(&status, 5, count));
    MPI_Wait(&sent, MPI_STATUS_IGNORE);
    MPI_Barrier(WORLD);
}

static void probes(void)
{
    for (int size = 0; size < LENGTH(counts); ++size) {
        const int count = counts[size];
        for (int form = 0; form < 4; ++form)
            probe_and_claim(count, form < 2 ? MPI_Isend : MPI_Issend, form % 2);
    }
}

static void cancel_receives(void)
{
    MPI_Request request;
    MPI_Status status;
    MPI_Recv_init(cleared(), 2, MPI_INT, previous, 1, WORLD, &request);
    MPI_Start(&request);
    CHECK(was_cancelled(&request) && in[0] == UNTOUCHED);
    MPI_Barrier(WORLD);

    // It starts again, and then cancelling comes too late.
    MPI_Start(&request);
    MPI_Ssend(payload(2, 1), 2, MPI_INT, next, 1, WORLD);
    MPI_Barrier(WORLD);
    MPI_Cancel(&request);
    MPI_Wait(&request, &status);
    CHECK(has_arrived(&status, 1, 2));
    MPI_Request_free(&request);
}

/// Each send is either cancelled or received, and never both.
static void cancel_sends(void)
{
    enum { SENDS = 2000, COUNT = 1000 };
    static MPI_Request sent[SENDS];
    static MPI_Status statuses[SENDS];
    static int cancelled[SENDS];
    int theirs[SENDS] = {0};
    payload(COUNT, 0);
    for (int tag = 0; tag < SENDS; ++tag)
        MPI_Isend(out, COUNT, MPI_INT, next, tag, WORLD, &sent[tag]);
    for (int tag = SENDS - 1; tag >= 0; --tag)
        MPI_Cancel(&sent[tag]);
    MPI_Request end;
    MPI_Isend(NULL, 0, MPI_INT, next, SENDS, WORLD, &end);

    for (MPI_Status status = {0}; status.MPI_TAG != SENDS;) {
        memset(in, UNTOUCHED, COUNT * sizeof *in);
        MPI_Recv(in, COUNT, MPI_INT, previous, MPI_ANY_TAG, WORLD, &status);
        CHECK(status.MPI_TAG == SENDS || (holds(in, COUNT, previous) && !theirs[status.MPI_TAG]++));
    }
    MPI_Wait(&end, MPI_STATUS_IGNORE);
    MPI_Waitall(SENDS, sent, statuses);
    for (int tag = 0; tag < SENDS; ++tag)
        MPI_Test_cancelled(&statuses[tag], &cancelled[tag]);
    MPI_Sendrecv_replace(cancelled, SENDS, MPI_INT, next, 0, previous, 0, WORLD, MPI_STATUS_IGNORE);
    for (int tag = 0; tag < SENDS; ++tag)
        CHECK(cancelled[tag] != theirs[tag]);
}

static MPI_Datatype every_other(int count)
{
    MPI_Datatype type;
    MPI_Type_vector(count, 1, 2, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static bool holds_every_other(int count, int id)
{
    for (int at = 0; at < LONGEST; ++at)
        if (in[at] != (at % 2 == 0 && at / 2 < count ? value(at / 2, id) : UNTOUCHED))
            return false;
    return true;
}

/// The requests, their datatype and their communicator are all freed before the message moves.
static void freed(void)
{
    enum { COUNT = LONGEST / 2 };
    MPI_Comm comm;
    MPI_Request request;
    MPI_Datatype type = every_other(COUNT);
    MPI_Comm_dup(WORLD, &comm);
    MPI_Irecv(cleared(), 1, type, previous, 0, comm, &request);
    MPI_Request_free(&request);
    MPI_Type_free(&type);
    MPI_Barrier(WORLD);
    MPI_Ssend_init(payload(COUNT, 0), COUNT, MPI_INT, next, 0, comm, &request);
    MPI_Start(&request);
    MPI_Request_free(&request);
    MPI_Comm_free(&comm);
    for (int found = false; in[LONGEST - 2] == UNTOUCHED;)
        MPI_Iprobe(previous, 0, WORLD, &found, MPI_STATUS_IGNORE);
    CHECK(holds_every_other(COUNT, previous));
}

/// The second communicator has the context id of the first, which leaves a message unreceived.
static void unreceived(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Send(out, 1, MPI_INT, next, 0, comm);
    MPI_Probe(previous, 0, comm, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
    MPI_Comm_dup(WORLD, &comm);
    pass_on(2, 0, comm);
    MPI_Comm_free(&comm);
}

static void strided(int count)
{
    MPI_Status status;
    MPI_Datatype type = every_other(LONGEST / 2);
    // It fills only a part of the receive's type.
    MPI_Sendrecv(payload(count, 0), count, MPI_INT, next, 0, cleared(), 1, type, previous, 0, WORLD,
                 &status);
    CHECK(describes(&status, previous, 0, count) && holds_every_other(count, previous));
    MPI_Type_free(&type);

    type = every_other(count);
    MPI_Sendrecv(in, 1, type, previous, 0, memset(out, 0, sizeof out), count, MPI_INT, next, 0,
                 WORLD, &status);
    CHECK(describes(&status, next, 0, count) && holds(out, count, rank));
    MPI_Type_free(&type);
}

/// So many blocks of 100 values, by their addresses. A single block is contiguous.
static MPI_Datatype absolute(int *values, int blocks)
{
    MPI_Aint addresses[2];
    MPI_Datatype type;
    MPI_Get_address(values + 100, &addresses[0]);
    MPI_Get_address(values, &addresses[1]);
    MPI_Type_create_hindexed_block(blocks, 100, addresses + 2 - blocks, MPI_INT, &type);
    MPI_Type_commit(&type);
    return type;
}

static void datatypes(void)
{
    for (int size = 0; size < LENGTH(counts); ++size)
        strided(counts[size] / 2);
    for (int blocks = 1; blocks <= 2; ++blocks) {
        MPI_Status status;
        MPI_Datatype from = absolute(payload(200, 0), blocks);
        MPI_Datatype to = absolute(cleared(), blocks);
        MPI_Sendrecv(MPI_BOTTOM, 1, from, next, 0, MPI_BOTTOM, 1, to, previous, 0, WORLD, &status);
        CHECK(has_arrived(&status, 0, blocks * 100));
        MPI_Type_free(&from);
        MPI_Type_free(&to);
    }
}

static void truncation(void)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int size = 1; size < LENGTH(counts); ++size) {
        const int count = counts[size];
        const int half = count / 2;
        MPI_Request requests[3];
        MPI_Status status;
        for (int at = 0; at < 2; ++at)
            MPI_Isend(payload(count, 0), count, MPI_INT, next, 0, WORLD, &requests[at]);
        int error = MPI_Recv(cleared(), half, MPI_INT, previous, 0, WORLD, &status);
        CHECK(class_of(error) == MPI_ERR_TRUNCATE && has_arrived(&status, 0, half));

        MPI_Datatype type = every_other(half);
        MPI_Irecv(cleared(), 1, type, previous, 0, WORLD, &requests[2]);
        error = MPI_Wait(&requests[2], MPI_STATUS_IGNORE);
        CHECK(class_of(error) == MPI_ERR_TRUNCATE && holds_every_other(half, previous));
        MPI_Type_free(&type);
        CHECK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE) == MPI_SUCCESS);
    }
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

/// Requests of every kind in one wait, and then a failure that ends a wait early.
static void waits(void)
{
    MPI_Request requests[6] = {[3] = MPI_REQUEST_NULL};
    MPI_Status statuses[6];
    int values[2] = {0};
    MPI_Isend(payload(LONGEST, 0), 1, MPI_INT, next, 1, WORLD, &requests[0]);
    MPI_Irecv(&values[0], 1, MPI_INT, previous, 1, WORLD, &requests[1]);
    MPI_Irecv(cleared(), LONGEST, MPI_INT, previous, 0, WORLD, &requests[2]);
    MPI_Isend(out, LONGEST, MPI_INT, next, 0, WORLD, &requests[4]);
    MPI_Ibarrier(WORLD, &requests[5]);
    CHECK(MPI_Request_f2c(MPI_Request_c2f(requests[1])) == requests[1]);
    MPI_Waitall(LENGTH(requests), requests, statuses);
    CHECK(describes(&statuses[1], previous, 1, 1) && values[0] == value(0, previous));
    CHECK(has_arrived(&statuses[2], 0, LONGEST));
    CHECK(describes(&statuses[3], MPI_ANY_SOURCE, MPI_ANY_TAG, 0));
    for (int at = 0; at < LENGTH(requests); ++at)
        CHECK(requests[at] == MPI_REQUEST_NULL);

    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Irecv(&values[0], 1, MPI_INT, previous, 2, WORLD, &requests[0]);
    MPI_Irecv(&values[1], 1, MPI_INT, previous, 3, WORLD, &requests[1]);
    MPI_Send(out, 2, MPI_INT, next, 3, WORLD);
    CHECK(MPI_Waitall(2, requests, statuses) != MPI_SUCCESS);
    CHECK(statuses[0].MPI_ERROR == MPI_ERR_PENDING && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    CHECK(was_cancelled(&requests[0]));
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void self(void)
{
    MPI_Status status;
    for (int size = 0; size < LENGTH(counts); ++size) {
        const int count = counts[size];
        MPI_Sendrecv(fill(count, 3), count, MPI_INT, rank, 4, cleared(), count, MPI_INT, rank, 4,
                     WORLD, &status);
        CHECK(describes(&status, rank, 4, count) && holds(in, count, 3));
    }
    MPI_Sendrecv(out, 1, MPI_INT, MPI_PROC_NULL, 0, cleared(), 1, MPI_INT, MPI_PROC_NULL, 0, WORLD,
                 &status);
    CHECK(describes(&status, MPI_PROC_NULL, MPI_ANY_TAG, 0) && in[0] == UNTOUCHED);
}

/// Every rank of each side sends to every rank of the other.
static void exchange_across(MPI_Comm inter)
{
    int own = 0;
    int others = 0;
    MPI_Comm_rank(inter, &own);
    MPI_Comm_remote_size(inter, &others);
    fill(LONGEST, own);
    for (int other = 0; other < others; ++other) {
        MPI_Request sent;
        MPI_Isend(out, LONGEST, MPI_INT, other, own, inter, &sent);
        MPI_Request_free(&sent);
    }
    for (int other = 0; other < others; ++other) {
        MPI_Status status;
        MPI_Recv(cleared(), LONGEST, MPI_INT, other == 0 ? 0 : MPI_ANY_SOURCE, other, inter,
                 &status);
        CHECK(describes(&status, other, other, LONGEST) && holds(in, LONGEST, other));
    }
    MPI_Barrier(inter);
}

static void intercommunicator(void)
{
    MPI_Comm half;
    MPI_Comm inter;
    MPI_Comm_split(WORLD, rank % 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &inter);
    exchange_across(inter);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static MPI_Comm spawn_job(char *check, int children)
{
    MPI_Comm inter;
    MPI_Comm_spawn(program, (char *[]){check, NULL}, children, MPI_INFO_NULL, 0, WORLD, &inter,
                   MPI_ERRCODES_IGNORE);
    return inter;
}

static void spawn_from(char *check, int children)
{
    MPI_Comm inter = spawn_job(check, children);
    exchange_across(inter);
    MPI_Comm_disconnect(&inter);
}

/// Two children, which spawn one grandchild.
static void spawn(void) { spawn_from("child", 2); }

static void grandchild(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    exchange_across(parent);
    MPI_Comm_disconnect(&parent);
}

static void child(void)
{
    spawn_from("grandchild", 1);
    grandchild();
}

/// It ends while it is still connected to its parent.
static void worker(void)
{
    MPI_Comm parent;
    MPI_Comm_get_parent(&parent);
    const int pid = getpid();
    MPI_Send(&pid, 1, MPI_INT, 0, 0, parent);
    MPI_Recv(NULL, 0, MPI_INT, 0, 0, parent, MPI_STATUS_IGNORE);
    MPI_Send(payload(2, 1), 2, MPI_INT, 0, 1, parent);
}

/// Its parent never receives the last message.
static void unheard_worker(void)
{
    MPI_Comm parent;
    MPI_Request request;
    MPI_Comm_get_parent(&parent);
    worker();
    MPI_Isend(out, LONGEST, MPI_INT, 0, 3, parent, &request);
    MPI_Request_free(&request);
}

/// Lets the worker go on, and returns when it has exited.
static void await_worker(MPI_Comm inter)
{
    int pid = 0;
    MPI_Recv(&pid, 1, MPI_INT, 0, 0, inter, MPI_STATUS_IGNORE);
    MPI_Send(NULL, 0, MPI_INT, 0, 0, inter);
    while (kill(pid, 0) == 0)
        poll(NULL, 0, 10);
}

static void ignore_worker(void) { await_worker(spawn_job("unheard_worker", 1)); }

/// For one rank, whose worker finalizes first.
static void outlive(void)
{
    MPI_Request requests[3];
    int found = false;
    MPI_Comm inter = spawn_job("worker", 1);
    for (int at = 0; at < 2; ++at)
        MPI_Irecv(NULL, 0, MPI_INT, 0, 2, inter, &requests[at]);
    await_worker(inter);
    CHECK(was_cancelled(&requests[0]));
    for (int round = 0; round < 100; ++round) {
        MPI_Iprobe(0, 2, inter, &found, MPI_STATUS_IGNORE);
        CHECK(!found);
    }
    MPI_Irecv(NULL, 0, MPI_INT, 0, 2, inter, &requests[2]);
    for (int at = 1; at < 3; ++at) {
        MPI_Test(&requests[at], &found, MPI_STATUS_IGNORE);
        CHECK(!found && was_cancelled(&requests[at]));
    }
    receive(2, 1, inter);
}

static int draws_to_bias;

/// Weft takes its port from the low bits of a draw, so biased processes come to the same one.
int getentropy(void *buffer, size_t length)
{
    if (getrandom(buffer, length, 0) != (ssize_t)length)
        return -1;
    if (length == sizeof(uint64_t) && draws_to_bias > 0) {
        --draws_to_bias;
        memset(buffer, 0x5a, sizeof(uint16_t));
    }
    return 0;
}

/// Each child has the address of the one before, which has exited.
static void respawn(void)
{
    for (int round = 0; round < 3; ++round)
        spawn_from("twin", 1);
}

static void twin(void) { grandchild(); }

/// The port's name passes through a file, so the two sides may be of different jobs.
static void meet(MPI_Comm side, bool accepts)
{
    char port[MPI_MAX_PORT_NAME] = "";
    int own = 0;
    MPI_Comm inter;
    MPI_Comm_rank(side, &own);
    if (own == 0 && accepts) {
        MPI_Open_port(MPI_INFO_NULL, port);
        CHECK(symlink(port, "port") == 0);
        make_file("listening");
    } else if (own == 0) {
        await_file("listening");
        CHECK(readlink("port", port, sizeof port - 1) > 0);
        CHECK(unlink("listening") == 0 && unlink("port") == 0);
    }
    (accepts ? MPI_Comm_accept : MPI_Comm_connect)(port, MPI_INFO_NULL, 0, side, &inter);
    exchange_across(inter);
    MPI_Comm_disconnect(&inter);
}

static void accept_job(void) { meet(WORLD, true); }
static void connect_job(void) { meet(WORLD, false); }

/// Open MPI's coll/adapt posts its sends and receives from the callbacks of completed ones.
static void collectives(void)
{
    MPI_Request request;
    MPI_Ibcast(rank == 0 ? fill_at(in, LONGEST, 8) : cleared(), LONGEST, MPI_INT, 0, WORLD,
               &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(holds(in, LONGEST, 8));

    // The other ranks' part must go on while they wait in a receive.
    MPI_Ireduce(fill(LONGEST, rank), cleared(), LONGEST, MPI_INT, MPI_MAX, 0, WORLD, &request);
    if (rank != 0)
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int other = 1; rank == 0 && other < ranks; ++other)
        MPI_Send(NULL, 0, MPI_INT, other, 0, WORLD);
    CHECK(rank != 0 || holds(in, LONGEST, ranks - 1));
}

enum { THREADS = 4, SHARE = LONGEST / THREADS };

static void *exchange_beside_others(void *number)
{
    const int thread = *(int *)number;
    int *sent = out + (ptrdiff_t)thread * SHARE;
    int *received = in + (ptrdiff_t)thread * SHARE;
    for (int round = 0; round < 120; ++round) {
        const int count = (int[]){1, 3000, SHARE}[round % 3];
        const int id = (round * THREADS + thread) * ranks;
        MPI_Request request;
        (round % 2 ? MPI_Issend : MPI_Isend)(fill_at(sent, count, id + rank), count, MPI_INT, next,
                                             thread, WORLD, &request);
        // Another thread's poll may be completing it just now.
        if (round % 5 == 0)
            MPI_Request_free(&request);
        if (round % 4 == 0) {
            MPI_Message message;
            MPI_Mprobe(previous, thread, WORLD, &message, MPI_STATUS_IGNORE);
            MPI_Mrecv(received, count, MPI_INT, &message, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(received, count, MPI_INT, MPI_ANY_SOURCE, thread, WORLD, MPI_STATUS_IGNORE);
        }
        CHECK(holds(received, count, id + previous));
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Sendrecv(NULL, 0, MPI_INT, previous, THREADS + thread, NULL, 0, MPI_INT, next,
                     THREADS + thread, WORLD, MPI_STATUS_IGNORE);
    }
    return NULL;
}

static void threads(void) { run_in_threads(THREADS, exchange_beside_others); }

static void *receive_from_any(void *comm)
{
    MPI_Status status;
    MPI_Recv(cleared(), 2, MPI_INT, MPI_ANY_SOURCE, 0, comm, &status);
    CHECK(has_arrived(&status, 0, 2));
    return NULL;
}

static pthread_t main_thread;
static atomic_bool is_blocked;

static int note_other_thread(void)
{
    if (!pthread_equal(pthread_self(), main_thread))
        is_blocked = true;
    return 0;
}

/// Open MPI calls a function that is registered here from any thread that waits.
__attribute__((weak)) int opal_progress_register(int (*callback)(void));

/// Rank 0 frees a communicator on which its other thread waits, and sends on a new one.
static void freed_while_blocked(void)
{
    MPI_Comm comm;
    pthread_t thread;
    MPI_Comm_dup(WORLD, &comm);
    if (rank == 0) {
        main_thread = pthread_self();
        opal_progress_register(note_other_thread);
        CHECK(pthread_create(&thread, NULL, receive_from_any, comm) == 0);
        while (!is_blocked)
            poll(NULL, 0, 1);
        MPI_Comm_free(&comm);
        MPI_Comm_dup(MPI_COMM_SELF, &comm);
        MPI_Send(out, 1, MPI_INT, 0, 0, comm);
        MPI_Barrier(WORLD);
        CHECK(pthread_join(thread, NULL) == 0);
    } else {
        MPI_Barrier(WORLD);
        if (next == 0)
            MPI_Send(payload(2, 0), 2, MPI_INT, 0, 0, comm);
    }
    MPI_Comm_free(&comm);
}

/// Over 2 GiB, from rank 0 to rank 1. Only every 64th page is marked, which saves the sender
/// memory.
static void huge(void)
{
    enum { COUNT = (1 << 29) + 1, STEP = 1 << 16 };
    int *values = calloc(COUNT, sizeof *values);
    CHECK(values);
    if (rank == 0) {
        for (int at = 0; at < COUNT; at += STEP)
            values[at] = at + 1;
        MPI_Send(values, COUNT, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        MPI_Status status;
        MPI_Recv(values, COUNT, MPI_INT, 0, 0, WORLD, &status);
        CHECK(describes(&status, 0, 0, COUNT));
        for (int at = 0; at < COUNT; at += STEP)
            CHECK(values[at] == at + 1);
    }
    free(values);
}

/// Rank 0 starts its sends, and then makes no call until rank 1 has them all and has waited for
/// longer than the tests let a peer be silent.
static void computing(void)
{
    enum { MESSAGES = 400, COUNT = 200, SILENT_SECONDS = 3 };
    if (rank == 0) {
        MPI_Request sent[MESSAGES + 1];
        fill(LONGEST, 0);
        for (int at = 0; at <= MESSAGES; ++at)
            MPI_Isend(out, at < MESSAGES ? COUNT : LONGEST, MPI_INT, 1, 0, WORLD, &sent[at]);
        await_file("received");
        sleep(SILENT_SECONDS);
        MPI_Waitall(MESSAGES + 1, sent, MPI_STATUSES_IGNORE);
        MPI_Send(out, 1, MPI_INT, 1, 0, WORLD);
    } else if (rank == 1) {
        for (int at = 0; at <= MESSAGES; ++at)
            receive(at < MESSAGES ? COUNT : LONGEST, 0, WORLD);
        make_file("received");
        receive(1, 0, WORLD);
    }
}

/// It must be the last check. Rank 0 enters MPI_Finalize with its sends unfinished, and every rank
/// abandons a receive and a window.
static void finalize(void)
{
    static int never;
    MPI_Win window;
    MPI_Win_create(&never, sizeof never, 1, MPI_INFO_NULL, WORLD, &window);
    MPI_Request request;
    MPI_Irecv(&never, 1, MPI_INT, next, 9, WORLD, &request);
    MPI_Request_free(&request);
    if (rank == 0) {
        attach_buffer();
        MPI_Bsend(fill(LONGEST, 0), LONGEST, MPI_INT, 1, 0, WORLD);
        for (int size = 0; size < LENGTH(counts); ++size) {
            const int count = counts[size];
            MPI_Isend(out, count, MPI_INT, 1, 0, WORLD, &request);
            MPI_Request_free(&request);
        }
        make_file("finalizing");
    } else if (rank == 1) {
        await_file("finalizing");
        receive(LONGEST, 0, WORLD);
        for (int size = 0; size < LENGTH(counts); ++size)
            receive(counts[size], 0, WORLD);
        CHECK(unlink("finalizing") == 0);
    }
}

static void killed(void)
{
    if (rank == 1)
        raise(SIGKILL);
    MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE);
}

/// Rank 1 dies. Each kind of call that names it fails on rank 0, but what it sent can be received.
static void survive(void)
{
    MPI_Request requests[2];
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    if (rank == 0) {
        MPI_Irecv(in, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
        MPI_Issend(out, LONGEST, MPI_INT, 1, 0, WORLD, &requests[1]);
    } else {
        MPI_Send(payload(2, 1), 2, MPI_INT, 0, 1, WORLD);
    }
    MPI_Barrier(WORLD);
    if (rank == 1) {
        await_file("met");
        raise(SIGKILL);
    }
    make_file("met");
    for (int at = 0; at < 2; ++at)
        CHECK(class_of(MPI_Wait(&requests[at], MPI_STATUS_IGNORE)) == MPI_ERR_OTHER);
    CHECK(class_of(MPI_Send(out, 1, MPI_INT, 1, 0, WORLD)) == MPI_ERR_OTHER);
    CHECK(class_of(MPI_Recv(in, 1, MPI_INT, 1, 0, WORLD, MPI_STATUS_IGNORE)) == MPI_ERR_OTHER);
    CHECK(class_of(MPI_Probe(1, 0, WORLD, MPI_STATUS_IGNORE)) == MPI_ERR_OTHER);
    CHECK(class_of(MPI_Iprobe(1, 0, WORLD, &(int){0}, MPI_STATUS_IGNORE)) == MPI_ERR_OTHER);
    MPI_Send_init(out, 1, MPI_INT, 1, 0, WORLD, &requests[0]);
    MPI_Start(&requests[0]);
    CHECK(class_of(MPI_Wait(&requests[0], MPI_STATUS_IGNORE)) == MPI_ERR_OTHER);
    receive(2, 1, WORLD);
    self();
    puts("survived");
    exit(EXIT_FAILURE);
}

static void ring(void)
{
    for (int size = 0; size < LENGTH(counts); ++size)
        pass_on(counts[size], 0, WORLD);
}

#define NAMED(check) {#check, check}

static const struct {
    const char *name;
    void (*run)(void);
} checks[] = {NAMED(ring),
              NAMED(modes),
              NAMED(synchronous),
              NAMED(buffered),
              NAMED(order),
              NAMED(wildcards),
              NAMED(limits),
              NAMED(probes),
              NAMED(cancel_receives),
              NAMED(cancel_sends),
              NAMED(freed),
              NAMED(unreceived),
              NAMED(datatypes),
              NAMED(truncation),
              NAMED(waits),
              NAMED(self),
              NAMED(intercommunicator),
              NAMED(spawn),
              NAMED(child),
              NAMED(grandchild),
              NAMED(worker),
              NAMED(unheard_worker),
              NAMED(ignore_worker),
              NAMED(outlive),
              NAMED(respawn),
              NAMED(twin),
              NAMED(accept_job),
              NAMED(connect_job),
              NAMED(collectives),
              NAMED(threads),
              NAMED(freed_while_blocked),
              NAMED(huge),
              NAMED(computing),
              NAMED(finalize),
              NAMED(killed),
              NAMED(survive)};

int main(int argc, char **argv)
{
    MPI_Comm parent;
    draws_to_bias = argc > 1 && strcmp(argv[1], "twin") == 0 ? 8 : 0;
    start_mpi(argc, argv);
    MPI_Comm_get_parent(&parent);
    const bool is_spawned = parent != MPI_COMM_NULL;
    program = argv[0];
    for (int at = 1; at < argc; ++at) {
        int found = 0;
        while (strcmp(argv[at], checks[found].name) != 0)
            CHECK(++found < LENGTH(checks));
        MPI_Barrier(WORLD);
        checks[found].run();
    }
    MPI_Finalize();
    if (rank == 0 && !is_spawned)
        puts("passed");
    return EXIT_SUCCESS;
}
