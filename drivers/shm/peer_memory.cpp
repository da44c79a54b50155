// SPDX-License-Identifier: BSD-3-Clause
#include "shm/peer_memory.hpp"

#include "shm/socket.hpp"

#include <sys/uio.h>

#include <cerrno>

namespace weft::shm {

void RemoteBuffer::write(wire::Writer &out, Segments buffer)
{
    for (const weft_segment &segment : buffer)
        out.put(std::uint64_t{reinterpret_cast<std::uintptr_t>(segment.base)},
                std::uint64_t{segment.length});
}

std::optional<RemoteBuffer> RemoteBuffer::read(wire::Reader &in, std::size_t length)
{
    RemoteBuffer buffer;
    std::size_t total = 0;
    while (!in.rest().empty() && buffer.count < buffer.parts.size()) {
        const auto address = in.get<std::uint64_t>();
        const auto size = in.get<std::uint64_t>();
        if (address + size < address || __builtin_add_overflow(total, size, &total))
            return std::nullopt;
        buffer.parts[buffer.count++] = {reinterpret_cast<void *>(address), size};
    }
    return in.ok() && in.rest().empty() && total >= length ? std::optional(buffer) : std::nullopt;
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

void PeerMemory::set_pool(Mapping pool, std::uint64_t address_there)
{
    pool_ = std::move(pool);
    pool_address_ = address_there;
}

std::byte *PeerMemory::find_in_pool(Room remote) const
{
    const Room pool = pool_.bytes();
    const std::uint64_t offset = reinterpret_cast<std::uintptr_t>(remote.data()) - pool_address_;
    return offset < pool.size() && remote.size() <= pool.size() - offset ? &pool[offset] : nullptr;
}

bool PeerMemory::is_in_pool(const RemoteBuffer &buffer) const
{
    return std::ranges::all_of(buffer.segments(), [this](const weft_segment &part) {
        return part.length == 0 || find_in_pool({static_cast<std::byte *>(part.base), part.length});
    });
}

// After an exit the pid may be reused, and after an exec the addresses.
bool PeerMemory::is_same_process() const { return !has_left(watched_[0], watched_[1]); }

bool PeerMemory::kernel_copy(Direction direction, Segments local, std::size_t offset, Room remote)
{
    const bool reading = direction == Direction::read;
    if (!allows(direction) || (!reading && !is_same_process()))
        return false;
    std::array<iovec, WEFT_MAX_SEGMENTS> here{};
    std::size_t count = 0;
    for_each_piece(local, offset, remote.size(),
                   [&](Room piece) { here[count++] = {piece.data(), piece.size()}; });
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
    bool copied = true;
    for_each_piece(remote.segments(), offset, length, [&](Room piece) {
        if (std::byte *mapped = find_in_pool(piece); !mapped)
            copied = copied && kernel_copy(direction, local, offset, piece);
        else if (direction == Direction::read)
            scatter(local, offset, {mapped, piece.size()});
        else
            gather({mapped, piece.size()}, local, offset);
        offset += piece.size();
    });
    return copied;
}

} // namespace weft::shm
