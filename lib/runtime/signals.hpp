// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include <csignal>

namespace weft {

/// Blocks all signals of the calling thread while it lasts. What the thread starts inherits that.
class BlockedSignals {
public:
    BlockedSignals()
    {
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    BlockedSignals(const BlockedSignals &) = delete;
    BlockedSignals &operator=(const BlockedSignals &) = delete;
    ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

    const sigset_t &previous_mask() const { return before_; }

private:
    sigset_t before_{};
};

} // namespace weft
