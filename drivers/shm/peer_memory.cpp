// SPDX-License-Identifier: BSD-3-Clause
#include "shm/peer_memory.hpp"

#include "shm/socket.hpp"

#include <sys/uio.h>

#include <cerrno>

namespace weft::shm {

namespace {

/// In a part's length.
constexpr std::uint64_t pool_flag = std::uint64_t{1} << 63;

} // namespace

void RemoteBuffer::write(wire::Writer &out, Segments buffer, const SharedPool &own_pool)
{
    for (const weft_segment &segment : buffer) {
        const auto *start = static_cast<const std::byte *>(segment.base);
        if (const std::optional<std::size_t> offset = own_pool.offset_of({start, segment.length}))
            out.put(std::uint64_t{*offset}, segment.length | pool_flag);
        else
            out.put(std::uint64_t{reinterpret_cast<std::uintptr_t>(start)},
                    std::uint64_t{segment.length});
    }
}

std::optional<RemoteBuffer> RemoteBuffer::read(wire::Reader &in, std::size_t length)
{
    RemoteBuffer buffer;
    std::size_t total = 0;
    while (!in.rest().empty() && buffer.count < buffer.parts.size()) {
        const auto start = in.get<std::uint64_t>();
        const auto word = in.get<std::uint64_t>();
        const std::uint64_t size = word & ~pool_flag;
        if (start + size < start || __builtin_add_overflow(total, size, &total))
            return std::nullopt;
        buffer.parts[buffer.count++] = {start, size, size != word, nullptr};
    }
    return in.ok() && in.rest().empty() && total >= length ? std::optional(buffer) : std::nullopt;
}

bool RemoteBuffer::is_in_pool() const
{
    return std::ranges::all_of(std::span(parts).first(count), [](const Part &part) {
        return part.is_in_pool || part.length == 0;
    });
}

void PeerMemory::probe(pid_t process, std::uint64_t address, std::uint64_t expected)
{
    std::uint64_t found = ~expected;
    const iovec here{&found, sizeof found};
    const iovec there{reinterpret_cast<void *>(address), sizeof found};
    if (process_vm_readv(process, &here, 1, &there, 1, 0) != sizeof found || found != expected)
        return;
    process_ = process;
    allowed_[std::size_t(Direction::read)] = true;
    allowed_[std::size_t(Direction::write)] =
        process_vm_writev(process, &here, 1, &there, 1, 0) == sizeof found;
}

bool PeerMemory::map(RemoteBuffer &buffer)
{
    pool_.pin();
    for (RemoteBuffer::Part &part : std::span(buffer.parts).first(buffer.count)) {
        part.mapped = part.is_in_pool ? pool_.find(part.start, part.length) : nullptr;
        if (part.is_in_pool && !part.mapped) {
            pool_.unpin();
            return false;
        }
    }
    return true;
}

// After an exit the pid may be reused, and after an exec the addresses.
bool PeerMemory::is_same_process() const { return !has_left(watched_[0], watched_[1]); }

bool PeerMemory::kernel_copy(Direction direction, Segments local, std::size_t offset,
                             MutableBytes remote)
{
    const bool reading = direction == Direction::read;
    if (!allows(direction) || (!reading && !is_same_process()))
        return false;
    std::array<iovec, WEFT_MAX_SEGMENTS> here{};
    std::size_t count = 0;
    for_each_piece(local, offset, remote.size(),
                   [&](MutableBytes piece) { here[count++] = {piece.data(), piece.size()}; });
    const iovec there{remote.data(), remote.size()};
    const ssize_t copied = (reading ? process_vm_readv : process_vm_writev)(process_, here.data(),
                                                                            count, &there, 1, 0);
    // A filter may be installed, or a privilege dropped, long after the probe.
    if (copied < 0 && errno != EFAULT && errno != ENOMEM)
        allowed_[std::size_t(direction)] = false;
    return copied == static_cast<ssize_t>(remote.size()) && (!reading || is_same_process());
}

bool PeerMemory::copy(Direction direction, Segments local, const RemoteBuffer &remote,
                      std::size_t offset, std::size_t length)
{
    std::size_t skipped = offset;
    for (const RemoteBuffer::Part &part : std::span(remote.parts).first(remote.count)) {
        const std::size_t start = std::min(skipped, part.length);
        const std::size_t size = std::min(length, part.length - start);
        skipped -= start;
        if (size == 0)
            continue;
        if (!part.is_in_pool) {
            if (!kernel_copy(direction, local, offset,
                             {reinterpret_cast<std::byte *>(part.start + start), size}))
                return false;
        } else if (direction == Direction::read) {
            scatter(local, offset, {part.mapped + start, size});
        } else {
            gather({part.mapped + start, size}, local, offset);
        }
        offset += size;
        length -= size;
    }
    return true;
}

} // namespace weft::shm
