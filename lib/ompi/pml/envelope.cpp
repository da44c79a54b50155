// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/pml/envelope.hpp"

#include <cstdlib>

namespace weft::ompi {
namespace {

/// The next communicator with this context id would receive them.
void discard_unreceived(ompi_communicator_t *comm)
{
    weft_recv_op op{};
    op.tag = weft_tag(comm, 0);
    op.ignore = UINT32_MAX;
    op.flags = WEFT_CLAIM;
    for (weft_completion found; weft_peek(context.endpoint, &op, &found) == WEFT_OK;)
        weft_discard(context.endpoint, found.message);
}

} // namespace

int add_communicator(ompi_communicator_t *comm)
{
    // An intra-communicator's remote group is its own. calloc leaves a large array untouched.
    const auto ranks = static_cast<std::size_t>(ompi_group_size(comm->c_remote_group));
    comm->c_pml_comm = static_cast<mca_pml_comm_t *>(std::calloc(ranks, sizeof(mca_pml_comm_t)));
    return comm->c_pml_comm ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

int remove_communicator(ompi_communicator_t *comm)
{
    if (context.is_open())
        discard_unreceived(comm);
    std::free(std::exchange(comm->c_pml_comm, nullptr));
    return OMPI_SUCCESS;
}

weft_peer add_peer(ompi_communicator_t *comm, int rank)
{
    const weft_peer peer = peer_of(*ompi_comm_peer_lookup(comm, rank)).value_or(unknown_peer);
    peer_entry(comm, rank).store(peer, std::memory_order_release);
    return peer;
}

} // namespace weft::ompi
