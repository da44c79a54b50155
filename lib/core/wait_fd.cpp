// SPDX-License-Identifier: BSD-3-Clause
#include "core/wait_fd.hpp"

#include "runtime/text.hpp"

#include <sys/epoll.h>
#include <sys/timerfd.h>

#include <cerrno>

namespace weft::core {

Result<WaitFd> WaitFd::open()
{
    WaitFd wait_fd;
    wait_fd.epoll_ = Descriptor::open(epoll_create1, EPOLL_CLOEXEC);
    if (wait_fd.epoll_)
        wait_fd.timer_ =
            Descriptor::open(timerfd_create, CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK);
    if (!wait_fd.timer_)
        return system_error("make a descriptor to sleep on", errno);
    WEFT_TRY(wait_fd.watch(wait_fd.timer_.get()));
    return wait_fd;
}

Result<> WaitFd::watch(int descriptor) const
{
    epoll_event wanted{.events = EPOLLIN, .data = {}};
    if (descriptor >= 0 && epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &wanted) != 0)
        return system_error("make a descriptor to sleep on", errno);
    return {};
}

void WaitFd::set(Instant now, Instant when)
{
    // Waking early once is cheaper than moving the timer for each message.
    if (set_for_ <= now || set_for_ > when)
        set_timer(when);
}

void WaitFd::set_timer(Instant when)
{
    const Duration::rep at = when.time_since_epoch().count();
    const itimerspec once{.it_interval = {},
                          .it_value = {at / std::nano::den, at % std::nano::den}};
    timerfd_settime(timer_.get(), TFD_TIMER_ABSTIME, &once, nullptr);
    set_for_ = when;
}

} // namespace weft::core
