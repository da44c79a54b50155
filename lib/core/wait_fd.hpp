// SPDX-License-Identifier: BSD-3-Clause
// The descriptor that a user sleeps on: a timer, and those of the links.
#pragma once

#include "runtime/clock.hpp"
#include "runtime/descriptor.hpp"
#include "runtime/result.hpp"

namespace weft::core {

class WaitFd {
public:
    static Result<WaitFd> open();

    int descriptor() const { return epoll_.get(); }
    /// -1 is ignored.
    Result<> watch(int descriptor) const;

    /// It goes off by then, and stays readable until it is set again.
    void set(Instant now, Instant when);
    void ring() { set_timer(Instant{Duration{1}}); }

private:
    void set_timer(Instant when);

    Descriptor epoll_;
    Descriptor timer_;
    Instant set_for_{};
};

} // namespace weft::core
