// SPDX-License-Identifier: BSD-3-Clause
// The descriptors that threads sleep on.
#pragma once

#include "runtime/event_fd.hpp"

#include <rdma/fi_eq.h>
#include <sys/epoll.h>

#include <cerrno>
#include <system_error>
#include <utility>

namespace weft::ofi {

/// Throws if it fails.
inline EventFd open_event_fd()
{
    Result<EventFd> opened = EventFd::open();
    if (!opened)
        throw std::system_error(errno, std::generic_category());
    return std::move(*opened);
}

/// Readable while any descriptor that it watches is. Throws if it cannot be opened.
class Epoll {
public:
    Epoll()
    {
        if (!epoll_)
            throw std::system_error(errno, std::generic_category());
    }

    int descriptor() const { return epoll_.get(); }
    /// Repeating it is harmless.
    bool watch(int source) const
    {
        epoll_event readable = {.events = EPOLLIN, .data = {}};
        return epoll_ctl(descriptor(), EPOLL_CTL_ADD, source, &readable) == 0 || errno == EEXIST;
    }

private:
    Descriptor epoll_ = Descriptor::open(epoll_create1, EPOLL_CLOEXEC);
};

/// Answers FI_GETWAITOBJ and FI_GETWAIT. `news` is null for an object with FI_WAIT_NONE.
inline int control_wait(const Epoll *news, int command, void *argument)
{
    if (command == FI_GETWAITOBJ)
        *static_cast<fi_wait_obj *>(argument) = news ? FI_WAIT_FD : FI_WAIT_NONE;
    else if (command == FI_GETWAIT && news)
        *static_cast<int *>(argument) = news->descriptor();
    else
        return command == FI_GETWAIT ? -FI_ENODATA : -FI_ENOSYS;
    return 0;
}

} // namespace weft::ofi
