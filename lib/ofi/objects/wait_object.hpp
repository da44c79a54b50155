// SPDX-License-Identifier: BSD-3-Clause
// Blocking on a completion queue or a counter: in the provider, or on a descriptor outside it.
#pragma once

#include "ofi/objects/deadline.hpp"
#include "ofi/objects/domain.hpp"

#include <optional>

namespace weft::ofi {

class WaitObject {
public:
    static bool is_supported(fi_wait_obj kind)
    {
        return kind == FI_WAIT_NONE || kind == FI_WAIT_UNSPEC || kind == FI_WAIT_FD ||
               kind == FI_WAIT_YIELD;
    }

    /// The domain is locked for these two, and not for the others.
    WaitObject(Domain &domain, fi_wait_obj kind, std::function<bool()> is_ready);
    ~WaitObject();

    bool can_block() const { return sleeper_.has_value(); }

    /// FI_GETWAIT and FI_GETWAITOBJ.
    int control(int command, void *argument);
    int try_wait();

    /// Until there is news, and then 0; or else -FI_ETIMEDOUT or -FI_EINTR.
    int wait(Deadline &deadline);

    /// From any thread, in any threading model.
    void wake() const;

private:
    bool watch_workers();

    Domain &domain_;
    std::optional<Sleeper> sleeper_;
    std::optional<Epoll> both_; ///< Of the eventfd and the workers.
    std::size_t workers_watched_ = 0;
};

} // namespace weft::ofi
