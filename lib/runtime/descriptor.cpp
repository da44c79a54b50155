// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/descriptor.hpp"

#include "runtime/unwinding.hpp"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <vector>

namespace weft {
namespace {

constexpr int standard_streams = 3;

// None of these is ever destroyed: threads and static objects close descriptors during exit.
constinit std::mutex fork_mutex;
constinit thread_local unsigned barrier_depth = 0;
constinit std::vector<bool> *owned = nullptr;
constinit unsigned generation = 0;

void lock_fork_mutex()
{
    if (barrier_depth++ == 0)
        fork_mutex.lock();
}

void unlock_fork_mutex()
{
    if (--barrier_depth == 0)
        fork_mutex.unlock();
}

void close_all_in_child()
{
    for (std::size_t fd = 0; owned && fd < owned->size(); ++fd) {
        if ((*owned)[fd])
            close(static_cast<int>(fd));
        (*owned)[fd] = false;
    }
    ++generation;
    unlock_fork_mutex();
}

[[maybe_unused]] const int handles_forks =
    pthread_atfork(lock_fork_mutex, unlock_fork_mutex, close_all_in_child);

void close_keeping_errno(int fd)
{
    const int code = errno;
    close(fd);
    errno = code;
}

} // namespace

ForkBarrier::ForkBarrier() { lock_fork_mutex(); }

ForkBarrier::~ForkBarrier() { unlock_fork_mutex(); }

Descriptor::Descriptor(int fd)
{
    const ForkBarrier barrier;
    if (fd < 0)
        return;
    const auto note = [at = static_cast<std::size_t>(fd)] {
        owned = owned ? owned : new std::vector<bool>(1024);
        owned->resize(std::max(owned->size(), at + 1));
        (*owned)[at] = true;
    };
    if (!if_memory_allows(note)) {
        ::close(fd);
        errno = ENOMEM;
        return;
    }
    fd_ = fd;
    generation_ = generation;
}

bool Descriptor::is_inherited() const { return generation_ != generation; }

void Descriptor::close() const
{
    const ForkBarrier barrier;
    if (is_inherited())
        return;
    (*owned)[static_cast<std::size_t>(fd_)] = false;
    close_keeping_errno(fd_);
}

FileId FileId::of(int fd)
{
    // ThreadSanitizer takes fstat(2) for a use of the descriptor, and would report a race.
    struct statx status{};
    statx(fd, "", AT_EMPTY_PATH, STATX_TYPE | STATX_INO, &status);
    return {std::uint64_t{status.stx_dev_major} << 32 | status.stx_dev_minor, status.stx_ino,
            S_ISFIFO(status.stx_mode)};
}

void occupy_standard_streams()
{
    for (int stream = 0; stream < standard_streams; ++stream)
        if (fcntl(stream, F_GETFD) < 0)
            if (const int fd = ::open("/", O_PATH | O_CLOEXEC); fd >= standard_streams)
                close(fd);
}

} // namespace weft
