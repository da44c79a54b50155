// SPDX-License-Identifier: BSD-3-Clause
// The origin's side of one MPI call that moves data.
#pragma once

#include "ompi/osc/remote_buffer.hpp"

namespace weft::ompi::osc {

class Transfer;

/// An access's operations normally join the target's batch, and nothing more is kept. If it has a
/// request or a packed copy, they join a Transfer, which finishes the work when they have ended.
class Access {
public:
    /// Throws unless an epoch allows it. `request` is null for the calls that have none.
    Access(ompi_win_t *win, int rank, ompi_request_t **request)
        : win_(win), request_(request), accesses_(Window::of(win).accessible(rank).accesses)
    {
    }
    Access(const Access &) = delete;
    Access &operator=(const Access &) = delete;
    ~Access()
    {
        if (transfer_) [[unlikely]]
            let_go();
    }

    Window &window() const { return Window::of(win_); }

    /// The buffer's bytes, packed if need be.
    const std::byte *source(const Buffer &buffer)
    {
        return static_cast<std::byte *>(buffer.is_contiguous() ? buffer.start() : pack(buffer));
    }

    /// Where to store `length` packed bytes for the buffer.
    std::byte *destination(const Buffer &buffer, std::size_t length)
    {
        require(length <= buffer.length(), MPI_ERR_TRUNCATE);
        return static_cast<std::byte *>(buffer.is_contiguous() ? buffer.start()
                                                               : unpack_later(buffer, length));
    }

    /// Calls `post_all(Batch &)`, and then gives the caller its request.
    void start(auto &&post_all)
    {
        if (!request_ && !transfer_) [[likely]]
            return post_all(accesses_);
        post_all(own_batch());
        commit();
    }

private:
    Transfer &transfer();
    /// Counts a packed copy of the buffer, and first polls while there are too many.
    Transfer &make_room(const Buffer &buffer);
    void *pack(const Buffer &buffer);
    void *unpack_later(const Buffer &buffer, std::size_t length);
    Batch &own_batch();
    void commit();
    void let_go();

    ompi_win_t *win_;
    ompi_request_t **request_;
    Batch &accesses_;
    Transfer *transfer_ = nullptr;
};

void put(Access &access, const Buffer &origin, const TargetBuffer &target);
void get(Access &access, const Buffer &origin, const TargetBuffer &target);

} // namespace weft::ompi::osc
