// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/event_fd.hpp"

#include "runtime/text.hpp"

#include <sys/eventfd.h>

#include <cerrno>

namespace weft {

Result<EventFd> EventFd::open()
{
    EventFd event_fd;
    event_fd.event_ = Descriptor::open(eventfd, 0U, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!event_fd.event_)
        return system_error("make a descriptor to sleep on", errno);
    return event_fd;
}

void EventFd::ring() const { eventfd_write(event_.get(), 1); }

void EventFd::clear() const
{
    eventfd_t ignored = 0;
    eventfd_read(event_.get(), &ignored);
}

} // namespace weft
