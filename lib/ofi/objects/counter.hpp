// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "ofi/objects/wait_object.hpp"

namespace weft::ofi {

class Counter : public fid_cntr, public Used {
public:
    using Handle = fid_cntr;
    static fi_ops base_operations;

    static int open(fid_domain *handle, fi_cntr_attr *attributes, fid_cntr **counter,
                    void *context);
    Counter(Domain &owner, fi_wait_obj kind);
    ~Counter() { weft_counter_close(counter); }

    /// Polls. The domain is locked.
    weft_counts read() const
    {
        const weft_counts counts = weft_counter_poll(counter);
        return {counts.done + added.done, counts.failed + added.failed};
    }

    int wait(std::uint64_t threshold, int timeout);
    int try_wait();

    Use<Domain> domain;
    weft_counter *counter = nullptr;
    weft_counts added{}; ///< By the application, to Weft's counts. They wrap.
    weft_counts seen{};  ///< By the application: the descriptor is for changes since.
    WaitObject wait_object;
};

} // namespace weft::ofi
