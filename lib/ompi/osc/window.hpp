// SPDX-License-Identifier: BSD-3-Clause
// One rank's state of an MPI window. The target of an access takes no part in it: origins do
// everything with Weft's reads, writes and atomics, locking included.
#pragma once

#include "ompi/osc/batch.hpp"
#include "ompi/osc/memory.hpp"
#include "ompi/osc/notices.hpp"
#include "ompi/pml/envelope.hpp"

#include <ompi/mca/osc/osc.h>
#include <ompi/win/win.h>

#include <set>
#include <unordered_map>
#include <vector>

namespace weft::ompi::osc {

/// See lock.hpp.
struct LockWords {
    std::uint64_t requests;
    std::uint64_t releases;
};

/// What each rank offers to the others, beside the program's memory.
struct Control {
    LockWords epoch_lock;      ///< MPI_Win_lock takes it.
    LockWords accumulate_lock; ///< For the elements that Weft's atomics cannot update.
    LockWords table_lock;      ///< For `table`, and what it describes.
    Extent table;              ///< In a dynamic window, the sorted Extents of what is attached.
};

/// What each rank tells the others as they create the window.
struct Offer {
    Extent memory;
    Extent control;
    int displacement_unit;
    int error;
};

/// A copy of a rank's table of attached memory.
struct Table {
    std::uint64_t key; ///< The owner draws a new one for every change.
    std::vector<Extent> extents;
};

/// What lets this rank access a target, apart from a fence.
enum class Grant : std::uint8_t { none, without_lock, shared_lock, exclusive_lock };

struct Target {
    Offer offer{};
    std::atomic<Grant> grant = Grant::none;
    Batch accesses; ///< What a flush waits for.
    std::shared_ptr<const Table> table;
};

/// The call that opened the access epoch.
enum class Epoch : std::uint8_t { none, fence, start, lock, lock_all };

class Window : public ompi_osc_base_module_t {
public:
    /// Collective. For MPI_WIN_FLAVOR_ALLOCATE it sets `*base`.
    Window(ompi_communicator_t *parent, int flavor, void **base, std::size_t size,
           int displacement_unit);

    static Window &of(ompi_win_t *win) { return *static_cast<Window *>(win->w_osc_module); }

    ompi_communicator_t *comm() const { return comm_.get(); }
    int rank() const { return ompi_comm_rank(comm()); }
    int size() const { return ompi_comm_size(comm()); }
    int barrier() const;

    /// After the last fence, any kind of epoch may follow.
    bool is_between_epochs() const { return epoch == Epoch::none || epoch == Epoch::fence; }

    /// Throws unless an epoch allows access to that rank.
    Target &accessible(int rank)
    {
        Target &found = target(rank);
        require(epoch == Epoch::fence || found.grant != Grant::none, MPI_ERR_RMA_SYNC);
        return found;
    }

    Target &target(int rank)
    {
        require(rank >= 0 && rank < size(), MPI_ERR_RANK);
        return targets[static_cast<std::size_t>(rank)];
    }

    weft_peer peer(int rank) const
    {
        if (rank == this->rank())
            return this_process;
        const weft_peer found = peer_of(comm(), rank);
        require(found != unknown_peer, MPI_ERR_OTHER);
        return found;
    }

    /// Where a member of that rank's Control lies.
    Place control_of(int rank, std::size_t offset)
    {
        const Extent &control = target(rank).offer.control;
        return {peer(rank), control.key, control.address + offset};
    }

    Control &own_control() const { return *static_cast<Control *>(control_.get()); }

    /// The window's ranks of a group's members.
    std::vector<int> ranks_of(ompi_group_t *group);

    const bool is_dynamic;
    std::vector<Target> targets;

    /// Threads may lock different targets at once, and access any. This guards what those calls
    /// change: `epoch`, `locked_targets` and each Target's `table`. It is never held while waiting.
    std::mutex mutex;
    std::atomic<Epoch> epoch = Epoch::none;
    int locked_targets = 0;          ///< With Epoch::lock.
    std::vector<int> started;        ///< With Epoch::start.
    std::optional<Notices> exposure; ///< From MPI_Win_post to MPI_Win_wait.

    // In a dynamic window. Control::table_lock guards them.
    std::vector<Region> attached; ///< By address.
    Region table;                 ///< Over `attached`.
    /// The addresses of attachments of 0 bytes, which overlap nothing.
    std::multiset<std::uint64_t> attached_empty;

private:
    struct FreeComm {
        void operator()(ompi_communicator_t *comm) const { ompi_comm_free(&comm); }
    };

    std::unique_ptr<ompi_communicator_t, FreeComm> comm_;
    std::unordered_map<std::uint64_t, int> ranks_by_name_; ///< Filled at first use.
    Allocation control_{nullptr, nullptr};
    Allocation allocated_{nullptr, nullptr};
    Region control_region_;
    Region memory_region_;
};

} // namespace weft::ompi::osc
