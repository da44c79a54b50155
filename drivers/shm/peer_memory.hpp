// SPDX-License-Identifier: BSD-3-Clause
// Copying to and from a local peer: by loads and stores in its shared pool, elsewhere by the
// kernel.
#pragma once

#include "runtime/mapping.hpp"
#include "runtime/peer_pool.hpp"
#include "runtime/shared_pool.hpp"
#include "wire/bytes.hpp"

#include <sys/types.h>

#include <array>
#include <atomic>
#include <optional>

namespace weft::shm {

/// A buffer of the peer's.
struct RemoteBuffer {
    struct Part {
        std::uint64_t start; ///< In the peer's pool, or else in its address space.
        std::uint64_t length;
        bool is_in_pool;
        std::byte *mapped; ///< Where a part of the pool lies here, after PeerMemory::map().
    };

    static void write(wire::Writer &out, Segments buffer, const SharedPool &own_pool);
    /// Empty unless the rest of the input is a buffer of `length` bytes at least.
    static std::optional<RemoteBuffer> read(wire::Reader &in, std::size_t length);

    bool is_in_pool() const;

    std::array<Part, WEFT_MAX_SEGMENTS> parts{};
    std::size_t count = 0;
};

enum class Direction { read, write };

/// Set up by the worker; after that any lcore may copy.
class PeerMemory {
public:
    explicit PeerMemory(PeerPool &pool) : pool_(pool) {}

    /// Allows kernel copies in each direction that works, if `expected` is found at `address` in
    /// that process: so a pid that names another process here is never copied to.
    void probe(pid_t process, std::uint64_t address, std::uint64_t expected);

    /// Both descriptors must outlive this. They show that the pid still names the peer.
    void watch(int socket, int process) { watched_ = {socket, process}; }

    /// False if a part that is in the pool cannot be mapped. If it is true, unmap() must follow.
    bool map(RemoteBuffer &buffer);
    void unmap() { pool_.unpin(); }
    bool allows(Direction direction) const { return allowed_[std::size_t(direction)]; }

    /// Copies the bytes [offset, offset + length) of one buffer to the same place in the other.
    bool copy(Direction direction, Segments local, const RemoteBuffer &remote, std::size_t offset,
              std::size_t length);

private:
    bool kernel_copy(Direction direction, Segments local, std::size_t offset, MutableBytes remote);
    bool is_same_process() const;

    pid_t process_ = 0;
    std::array<int, 2> watched_{-1, -1};
    std::array<std::atomic<bool>, 2> allowed_{};
    PeerPool &pool_;
};

} // namespace weft::shm
