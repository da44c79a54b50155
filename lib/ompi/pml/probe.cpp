// SPDX-License-Identifier: BSD-3-Clause
// Probes. A matched probe claims the message, and keeps Weft's handle in Open MPI's.
#include "ompi/pml/calls.hpp"
#include "ompi/pml/envelope.hpp"

#include <ompi/message/message.h>

namespace weft::ompi {
namespace {

/// Looks once, and claims what it finds if there is a `claim` to fill in.
int peek(const Envelope &from, bool is_blocking, int &matched, ompi_message_t *claim,
         ompi_status_public_t *status)
{
    matched = false;
    weft_recv_op op{};
    if (!from.address(op, is_blocking))
        return MPI_ERR_OTHER;
    op.flags = claim ? WEFT_CLAIM : 0;
    weft_completion found;
    const Status result = weft_peek(context.endpoint, &op, &found);
    if (result == WEFT_ERR_NOT_FOUND)
        return MPI_SUCCESS;
    if (result != WEFT_OK) {
        // The peek may learn of a peer's end before `lost_peers` does.
        const std::string cause = weft_last_error(); // has_finalized() replaces it.
        return !is_blocking && lost_peers.has_finalized(op.peer) ? MPI_SUCCESS
                                                                 : report(result, cause);
    }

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

int peek_or_poll(const Envelope &from, bool is_blocking, int &matched, ompi_message_t *claim,
                 ompi_status_public_t *status)
{
    const int result = peek(from, is_blocking, matched, claim, status);
    if (result != MPI_SUCCESS || matched)
        return result;
    opal_progress();
    return peek(from, is_blocking, matched, claim, status);
}

/// Looks until it matches or fails, if it has no `matched` to fill in.
int look(const Envelope &from, int *matched, ompi_message_t *claim, ompi_status_public_t *status)
{
    if (matched)
        return peek_or_poll(from, false, *matched, claim, status);
    const CommunicatorHold hold(from.comm);
    int result = MPI_SUCCESS;
    for (int found = false; result == MPI_SUCCESS && !found;)
        result = peek_or_poll(from, true, found, claim, status);
    return result;
}

} // namespace

int iprobe(int rank, int tag, ompi_communicator_t *comm, int *matched, ompi_status_public_t *status)
{
    return look({rank, tag, comm}, matched, nullptr, status);
}

int improbe(int rank, int tag, ompi_communicator_t *comm, int *matched, ompi_message_t **message,
            ompi_status_public_t *status)
{
    *message = ompi_message_alloc();
    if (!*message)
        return MPI_ERR_NO_MEM;
    const int result = look({rank, tag, comm}, matched, *message, status);
    if (result != MPI_SUCCESS || (matched && !*matched))
        ompi_message_return(std::exchange(*message, MPI_MESSAGE_NULL));
    return result;
}

int probe(int rank, int tag, ompi_communicator_t *comm, ompi_status_public_t *status)
{
    return iprobe(rank, tag, comm, nullptr, status);
}

int mprobe(int rank, int tag, ompi_communicator_t *comm, ompi_message_t **message,
           ompi_status_public_t *status)
{
    return improbe(rank, tag, comm, nullptr, message, status);
}

} // namespace weft::ompi
