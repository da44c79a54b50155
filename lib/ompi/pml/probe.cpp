// SPDX-License-Identifier: BSD-3-Clause
// Probes. A matched probe claims the message, and keeps Weft's handle in Open MPI's.
#include "ompi/pml/calls.hpp"
#include "ompi/pml/envelope.hpp"

#include <ompi/message/message.h>

namespace weft::ompi {
namespace {

/// Looks once, and claims what it finds if there is a `claim` to fill in.
int peek(const Envelope &from, int &matched, ompi_message_t *claim, ompi_status_public_t *status)
{
    matched = false;
    weft_recv_op op{};
    if (!from.address(op))
        return MPI_ERR_OTHER;
    op.flags = claim ? WEFT_CLAIM : 0;
    weft_completion found;
    if (const Status result = weft_peek(context.endpoint, &op, &found); result != WEFT_OK)
        return result == WEFT_ERR_NOT_FOUND ? MPI_SUCCESS : report(result);

    matched = true;
    if (status != MPI_STATUS_IGNORE)
        describe(found, *status);
    if (claim) {
        claim->req_ptr = reinterpret_cast<void *>(found.message);
        claim->peer = static_cast<int>(found.data);
        claim->count = found.length;
        claim->comm = from.comm;
        OBJ_RETAIN(from.comm);
    }
    return MPI_SUCCESS;
}

int peek_or_poll(const Envelope &from, int &matched, ompi_message_t *claim,
                 ompi_status_public_t *status)
{
    if (const int result = peek(from, matched, claim, status); result != MPI_SUCCESS || matched)
        return result;
    opal_progress();
    return peek(from, matched, claim, status);
}

/// Repeats `int look(int *matched)` until it matches or fails.
int until_matched(auto look)
{
    int matched = false;
    int result = MPI_SUCCESS;
    while (result == MPI_SUCCESS && !matched)
        result = look(&matched);
    return result;
}

} // namespace

int iprobe(int rank, int tag, ompi_communicator_t *comm, int *matched, ompi_status_public_t *status)
{
    return peek_or_poll({rank, tag, comm}, *matched, nullptr, status);
}

int improbe(int rank, int tag, ompi_communicator_t *comm, int *matched, ompi_message_t **message,
            ompi_status_public_t *status)
{
    *message = ompi_message_alloc();
    if (!*message)
        return MPI_ERR_NO_MEM;
    const int result = peek_or_poll({rank, tag, comm}, *matched, *message, status);
    if (!*matched)
        ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
    return result;
}

int probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    const CommunicatorHold hold(comm);
    return until_matched([&](int *matched) { return iprobe(rank, tag, comm, matched, status); });
}

int mprobe(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
           ompi_status_public_t *status)
{
    const CommunicatorHold hold(comm);
    return until_matched(
        [&](int *matched) { return improbe(rank, tag, comm, matched, message, status); });
}

} // namespace weft::ompi
