// SPDX-License-Identifier: BSD-3-Clause
// MPI's matching in Weft's terms. The peer handle selects the source. The tag has the
// communicator's context id in its high half and MPI's tag in its low half. The sender's rank
// travels as the immediate data.
#pragma once

#include "ompi/context.hpp"

#include <atomic>

namespace weft::ompi {

/// A communicator's `c_pml_comm` is an array of peer handles, by rank. Each is 0 until first used.
int add_communicator(ompi_communicator_t *comm);
int remove_communicator(ompi_communicator_t *comm);
std::optional<weft_peer> add_peer(ompi_communicator_t *comm, int rank);

inline std::atomic_ref<weft_peer> peer_entry(ompi_communicator_t *comm, int rank)
{
    return std::atomic_ref(reinterpret_cast<weft_peer *>(comm->c_pml_comm)[rank]);
}

struct Envelope {
    int rank; ///< The destination, or the source.
    int tag;
    ompi_communicator_t *comm;

    /// Empty, with the cause printed, if the rank has no address.
    std::optional<weft_peer> peer() const
    {
        if (rank == MPI_ANY_SOURCE)
            return WEFT_ANY_PEER;
        if (const weft_peer known = peer_entry(comm, rank).load(std::memory_order_acquire))
            [[likely]]
            return known;
        return add_peer(comm, rank);
    }

    std::uint64_t weft_tag() const
    {
        return std::uint64_t{context_id(comm)} << 32 | static_cast<std::uint32_t>(tag);
    }

    /// A receive with no buffer yet.
    weft_recv_op pattern(weft_peer source) const
    {
        weft_recv_op op{};
        op.peer = source;
        op.tag = weft_tag();
        if (tag == MPI_ANY_TAG) {
            // The sign must be 0, because negative tags are Open MPI's own.
            op.tag &= ~std::uint64_t{UINT32_MAX};
            op.ignore = INT32_MAX;
        }
        return op;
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
