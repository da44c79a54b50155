// SPDX-License-Identifier: BSD-3-Clause
// Where packets wait: to be acknowledged, for those before them, or for the engine.
#pragma once

#include "link/channel.hpp"
#include "reliable/port.hpp"
#include "runtime/list.hpp"
#include "runtime/pool.hpp"

#include <new>

namespace weft::reliable {

/// The UDP payload of a 1500-byte IPv4 packet.
inline constexpr std::size_t ethernet_datagram = 1472;

struct BySequence;
struct ByTime;

struct Transmission {
    std::uint64_t serial = 0;
    Instant at;
};

/// The bytes follow it. A sender keeps the whole datagram there, a receiver only the payload.
struct Buffer : ListNode<BySequence>, ListNode<ByTime> {
    std::uint32_t sequence = 0;
    std::uint16_t length = 0;
    bool jumbo = false;

    // The sender's.
    bool in_flight = false;
    Transmission first;
    Transmission last;
    std::uint32_t losses = 0;

    // The receiver's.
    std::uint32_t missing_pieces = 0; ///< A bit for each.
    link::Channel *channel = nullptr;

    std::byte *data() { return reinterpret_cast<std::byte *>(this + 1); }
    MutableBytes bytes() { return {data(), length}; }
    void assign(Bytes from)
    {
        length = static_cast<std::uint16_t>(from.size());
        copy_bytes(data(), from.data(), from.size());
    }
};

using BufferQueue = List<Buffer, ByTime>;

/// One link's.
class Buffers {
public:
    explicit Buffers(Placement placement)
        : standard_(sizeof(Buffer) + ethernet_datagram, placement),
          jumbo_(sizeof(Buffer) + max_datagram, placement)
    {
    }

    /// Null if the host has no more memory.
    Buffer *take(std::size_t capacity)
    {
        const bool jumbo = capacity > ethernet_datagram;
        void *block = (jumbo ? jumbo_ : standard_).take();
        if (!block) [[unlikely]]
            return nullptr;
        auto *buffer = new (block) Buffer;
        buffer->jumbo = jumbo;
        return buffer;
    }

    void give_back(Buffer &buffer) { (buffer.jumbo ? jumbo_ : standard_).give_back(&buffer); }

    template <typename Tag>
    void give_back(List<Buffer, Tag> &list)
    {
        while (Buffer *buffer = list.pop_front())
            give_back(*buffer);
    }

    /// Past the budget, a connection takes only the few that it needs to keep going.
    bool over_budget() const
    {
        return standard_.in_use() * ethernet_datagram + jumbo_.in_use() * max_datagram > budget;
    }

    const Error &shortage() const
    {
        return (jumbo_.shortage().status != WEFT_OK ? jumbo_ : standard_).shortage();
    }

    static constexpr std::size_t budget = std::size_t{32} << 20;

private:
    Pool standard_;
    Pool jumbo_;
};

} // namespace weft::reliable
