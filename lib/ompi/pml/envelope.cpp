// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/pml/envelope.hpp"

#include <cstdlib>

namespace weft::ompi {

int add_communicator(ompi_communicator_t *comm)
{
    // An intra-communicator's remote group is its own. calloc leaves a large array untouched.
    const auto ranks = static_cast<std::size_t>(ompi_group_size(comm->c_remote_group));
    comm->c_pml_comm = static_cast<mca_pml_comm_t *>(std::calloc(ranks, sizeof(mca_pml_comm_t)));
    return comm->c_pml_comm ? OMPI_SUCCESS : OMPI_ERR_OUT_OF_RESOURCE;
}

int remove_communicator(ompi_communicator_t *comm)
{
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
