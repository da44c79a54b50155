// SPDX-License-Identifier: BSD-3-Clause
// Copying to and from a local peer: by loads and stores in its shared pool, elsewhere by the
// kernel.
#pragma once

#include "runtime/mapping.hpp"
#include "wire/bytes.hpp"

#include <sys/types.h>

#include <array>
#include <atomic>
#include <optional>

namespace weft::shm {

/// A buffer in the peer's address space. Its pointers are never followed here.
struct RemoteBuffer {
    std::array<weft_segment, WEFT_MAX_SEGMENTS> parts{};
    std::size_t count = 0;

    static void write(wire::Writer &out, Segments buffer);
    /// Empty unless the rest of the input is a buffer of `length` bytes at least.
    static std::optional<RemoteBuffer> read(wire::Reader &in, std::size_t length);

    Segments segments() const { return {parts.data(), count}; }
};

enum class Direction { read, write };

/// Set up by the worker; after that any lcore may copy.
class PeerMemory {
public:
    /// Allows kernel copies in each direction that works, if `expected` is found at `address` in
    /// that process: so a pid that names another process here is never copied to.
    void probe(pid_t process, std::uint64_t address, std::uint64_t expected);

    /// Both descriptors must outlive this. They show that the pid still names the peer.
    void watch(int socket, int process) { watched_ = {socket, process}; }

    void set_pool(Mapping pool, std::uint64_t address_there);

    bool is_in_pool(const RemoteBuffer &buffer) const;
    bool allows(Direction direction) const { return allowed_[std::size_t(direction)]; }

    /// Copies the bytes [offset, offset + length) of one buffer to the same place in the other.
    bool copy(Direction direction, Segments local, const RemoteBuffer &remote, std::size_t offset,
              std::size_t length);

private:
    std::byte *find_in_pool(Room remote) const;
    bool kernel_copy(Direction direction, Segments local, std::size_t offset, Room remote);
    bool is_same_process() const;

    pid_t process_ = 0;
    std::array<int, 2> watched_{-1, -1};
    std::array<std::atomic<bool>, 2> allowed_{};
    Mapping pool_;
    std::uint64_t pool_address_ = 0;
};

} // namespace weft::shm
