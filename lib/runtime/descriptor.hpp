// SPDX-License-Identifier: BSD-3-Clause
// Weft's file descriptors. None is 0, 1 or 2, and a forked child closes them all.
#pragma once

#include <cstdint>
#include <utility>

namespace weft {

/// Puts a placeholder on those of the descriptors 0, 1 and 2 that are closed, for good. Reading and
/// writing them fail as before. Moving a new descriptor away afterwards would be too late for
/// another thread's output.
void occupy_standard_streams();

/// Which file a descriptor stands for. It is all zero for one that is closed.
struct FileId {
    /// The descriptor may be another thread's, which that may be opening or closing.
    static FileId of(int fd);
    bool operator==(const FileId &) const = default;

    std::uint64_t device = 0;
    std::uint64_t inode = 0;
    bool is_pipe = false;
};

/// While it lasts, no other thread's fork() can come between the making of a descriptor and its
/// adoption. It may be nested.
class ForkBarrier {
public:
    ForkBarrier();
    ForkBarrier(const ForkBarrier &) = delete;
    ForkBarrier &operator=(const ForkBarrier &) = delete;
    ~ForkBarrier();
};

/// Owns a file descriptor.
class Descriptor {
public:
    Descriptor() = default;
    /// Adopts it. If that fails it is empty, and errno says why.
    explicit Descriptor(int fd);
    /// Adopts what a system call such as socket(2) returns.
    static Descriptor open(auto call, auto... arguments)
    {
        const ForkBarrier barrier;
        occupy_standard_streams();
        return Descriptor(static_cast<int>(call(arguments...)));
    }
    Descriptor(Descriptor &&other) noexcept
        : fd_(std::exchange(other.fd_, -1)), generation_(other.generation_)
    {
    }
    Descriptor &operator=(Descriptor other) noexcept
    {
        std::swap(fd_, other.fd_);
        std::swap(generation_, other.generation_);
        return *this;
    }
    ~Descriptor()
    {
        // The analyser loses the value of a statement expression, such as WEFT_TRY.
        if (fd_ >= 0) // NOLINT(clang-analyzer-core.UndefinedBinaryOperatorResult)
            close();
    }

    explicit operator bool() const { return fd_ >= 0; }
    int get() const { return fd_; }
    /// In a forked child it is closed, and its number may be another file's.
    bool is_inherited() const;

private:
    void close() const;

    int fd_ = -1;
    unsigned generation_ = 0; ///< Of the process that adopted it; each fork starts another.
};

} // namespace weft
