// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/window.hpp"

#include <bit>

namespace weft::ompi::osc {
namespace {

ompi_communicator_t *duplicate(ompi_communicator_t *comm)
{
    ompi_communicator_t *copy = nullptr;
    check(ompi_comm_dup(comm, &copy));
    return copy;
}

std::vector<Offer> exchange(const Offer &own, ompi_communicator_t *comm)
{
    std::vector<Offer> offers(static_cast<std::size_t>(ompi_comm_size(comm)));
    check(comm->c_coll->coll_allgather(&own, sizeof own, MPI_BYTE, offers.data(), sizeof own,
                                       MPI_BYTE, comm, comm->c_coll->coll_allgather_module));
    return offers;
}

std::uint64_t name_of(ompi_group_t *group, int member)
{
    return std::bit_cast<std::uint64_t>(ompi_group_get_proc_name(group, member));
}

} // namespace

Window::Window(ompi_communicator_t *parent, int flavor, void **base, std::size_t size,
               int displacement_unit)
    : ompi_osc_base_module_t{}, is_dynamic(flavor == MPI_WIN_FLAVOR_DYNAMIC),
      targets(static_cast<std::size_t>(ompi_comm_size(parent))), comm_(duplicate(parent))
{
    // A rank that fails here still takes part in the exchange, so that all fail together.
    const int error = error_of([&] {
        control_ = allocate(sizeof(Control));
        control_region_ = Region(new (control_.get()) Control{}, sizeof(Control));
        if (flavor == MPI_WIN_FLAVOR_ALLOCATE) {
            allocated_ = allocate(size);
            *base = allocated_.get();
        }
        if (!is_dynamic)
            memory_region_ = Region(*base, size);
    });
    const Offer own = {memory_region_.extent(), control_region_.extent(), displacement_unit, error};
    for (auto target = targets.begin(); const Offer &offer : exchange(own, comm())) {
        check(offer.error);
        (target++)->offer = offer;
    }
}

int Window::barrier() const
{
    return comm()->c_coll->coll_barrier(comm(), comm()->c_coll->coll_barrier_module);
}

// ompi_group_translate_ranks would search the whole window for each member.
std::vector<int> Window::ranks_of(ompi_group_t *group)
{
    const auto lock = lock_if_threaded(mutex);
    for (auto rank = static_cast<int>(ranks_by_name_.size()); rank < size(); ++rank)
        ranks_by_name_[name_of(comm()->c_local_group, rank)] = rank;
    std::vector<int> ranks;
    for (int member = 0; member < ompi_group_size(group); ++member) {
        const auto found = ranks_by_name_.find(name_of(group, member));
        require(found != ranks_by_name_.end(), MPI_ERR_GROUP);
        ranks.push_back(found->second);
    }
    return ranks;
}

} // namespace weft::ompi::osc
