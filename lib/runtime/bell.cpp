// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/bell.hpp"

#include "runtime/text.hpp"

#include <sys/eventfd.h>

#include <cerrno>

namespace weft {

Result<Bell> Bell::open()
{
    Bell bell;
    bell.event_ = Descriptor::open(eventfd, 0U, EFD_CLOEXEC | EFD_NONBLOCK);
    if (!bell.event_)
        return system_error("make a descriptor to sleep on", errno);
    return bell;
}

void Bell::ring() const { eventfd_write(event_.get(), 1); }

void Bell::clear() const
{
    eventfd_t ignored = 0;
    eventfd_read(event_.get(), &ignored);
}

} // namespace weft
