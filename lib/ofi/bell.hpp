// SPDX-License-Identifier: BSD-3-Clause
// What a sleeping thread is woken by, and for how long it sleeps.
#pragma once

#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <span>
#include <system_error>

namespace weft::ofi {

/// Owns a file descriptor. Throws if it is given none.
class File {
public:
    explicit File(int descriptor) : descriptor_(descriptor)
    {
        if (descriptor < 0)
            throw std::system_error(errno, std::generic_category());
    }
    File(const File &) = delete;
    File &operator=(const File &) = delete;
    ~File() { close(descriptor_); }

    int descriptor() const { return descriptor_; }

private:
    int descriptor_;
};

/// Readable from ring() until silence().
struct Bell : File {
    Bell() : File(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {}

    void ring() const { eventfd_write(descriptor(), 1); }
    void silence() const
    {
        eventfd_t rings = 0;
        eventfd_read(descriptor(), &rings);
    }
};

/// Readable while any that it watches is.
struct Watcher : File {
    Watcher() : File(epoll_create1(EPOLL_CLOEXEC)) {}

    /// Repeating it is harmless.
    bool watch(int source) const
    {
        epoll_event readable = {.events = EPOLLIN, .data = {}};
        return epoll_ctl(descriptor(), EPOLL_CTL_ADD, source, &readable) == 0 || errno == EEXIST;
    }
};

class Deadline {
public:
    /// A negative timeout never ends.
    explicit Deadline(int milliseconds)
        : endless_(milliseconds < 0), end_(Clock::now() + std::chrono::milliseconds(milliseconds))
    {
    }

    bool has_passed() const { return !endless_ && Clock::now() >= end_; }

    /// Until one of them is readable. False if a signal came instead.
    bool sleep_on(std::span<pollfd> descriptors) const
    {
        const auto left = std::chrono::ceil<std::chrono::milliseconds>(end_ - Clock::now()).count();
        const int timeout = endless_ ? -1 : std::max(static_cast<int>(left), 0);
        return poll(descriptors.data(), descriptors.size(), timeout) >= 0;
    }

private:
    using Clock = std::chrono::steady_clock;
    bool endless_;
    Clock::time_point end_;
};

} // namespace weft::ofi
