// SPDX-License-Identifier: BSD-3-Clause
// MPI's matching in Weft's terms. The peer handle selects the source. The tag has the
// communicator's context id in its high half and MPI's tag in its low half. The sender's rank
// travels as the immediate data.
#pragma once

#include "ompi/lost_peers.hpp"

#include <atomic>

/// Open MPI leaves this type to the PML. A communicator's `c_pml_comm` points to one for each rank.
struct mca_pml_comm_t {
    weft_peer peer; ///< `unknown_peer` until first used.
};

namespace weft::ompi {

inline constexpr weft_peer unknown_peer = 0;

int add_communicator(ompi_communicator_t *comm);
int remove_communicator(ompi_communicator_t *comm);
[[gnu::cold, gnu::noinline]] weft_peer add_peer(ompi_communicator_t *comm, int rank);

inline std::atomic_ref<weft_peer> peer_entry(ompi_communicator_t *comm, int rank)
{
    return std::atomic_ref(comm->c_pml_comm[rank].peer);
}

/// `unknown_peer`, with the cause printed, if the rank has no address.
inline weft_peer peer_of(ompi_communicator_t *comm, int rank)
{
    const weft_peer peer = peer_entry(comm, rank).load(std::memory_order_acquire);
    if (peer == unknown_peer) [[unlikely]]
        return add_peer(comm, rank);
    return peer;
}

inline std::uint64_t weft_tag(ompi_communicator_t *comm, int mpi_tag)
{
    return std::uint64_t{context_id(comm)} << 32 | static_cast<std::uint32_t>(mpi_tag);
}

/// For a blocking call. Another thread may free the communicator meanwhile, and its context id must
/// not pass to a new one.
class CommunicatorHold {
public:
    explicit CommunicatorHold(ompi_communicator_t *comm)
        : comm_(opal_using_threads() ? comm : nullptr)
    {
        if (comm_) [[unlikely]]
            OBJ_RETAIN(comm_);
    }
    CommunicatorHold(const CommunicatorHold &) = delete;
    CommunicatorHold &operator=(const CommunicatorHold &) = delete;
    ~CommunicatorHold()
    {
        if (comm_) [[unlikely]]
            OBJ_RELEASE(comm_);
    }

private:
    ompi_communicator_t *comm_;
};

struct Envelope {
    int rank; ///< The destination, or the source.
    int tag;
    ompi_communicator_t *comm;

    // These set the fields that matching needs, in a zeroed `op`. They return false, with the cause
    // printed, if the rank has no address or has been lost.

    [[gnu::always_inline]] bool address(weft_send_op &op) const
    {
        op.tag = weft_tag(comm, tag);
        op.data = static_cast<std::uint32_t>(ompi_comm_rank(comm));
        op.flags = WEFT_DATA;
        return find_peer(op.peer) && !lost_peers.refuses_send(op.peer);
    }

    [[gnu::always_inline]] bool address(weft_recv_op &op, bool is_blocking) const
    {
        // A wildcard leaves the sign at 0, because negative tags are Open MPI's own.
        op.tag = weft_tag(comm, tag == MPI_ANY_TAG ? 0 : tag);
        op.ignore = tag == MPI_ANY_TAG ? INT32_MAX : 0;
        return rank == MPI_ANY_SOURCE ||
               (find_peer(op.peer) && !lost_peers.refuses_receive(op, is_blocking));
    }

private:
    bool find_peer(weft_peer &peer) const
    {
        peer = peer_of(comm, rank);
        return peer != unknown_peer;
    }
};

/// Fills in all of a status but its error.
inline void describe(const weft_completion &message, ompi_status_public_t &status)
{
    status.MPI_SOURCE = static_cast<int>(message.data);
    status.MPI_TAG = static_cast<int>(message.tag);
    status._ucount = message.length;
    status._cancelled = false;
}

} // namespace weft::ompi
