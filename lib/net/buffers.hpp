// SPDX-License-Identifier: BSD-3-Clause
// Where packets wait: to be acknowledged, for those before them, or for the engine.
#pragma once

#include "link/channel.hpp"
#include "net/port.hpp"
#include "runtime/list.hpp"
#include "runtime/pool.hpp"
#include "wire/packet.hpp"

#include <new>

namespace weft::net {

/// The UDP payload of a 1500-byte IPv4 packet.
inline constexpr std::size_t ethernet_datagram = 1472;

struct BySequence;
struct ByTime;
class LossRecovery;

/// One packet's payload, whose bytes follow it.
struct Buffer : ListNode<BySequence>, ListNode<ByTime> {
    std::uint32_t sequence = 0;
    std::uint16_t length = 0;
    std::uint8_t size_class = 0;

    // The sender's.
    bool in_flight = false;
    bool is_cut = false;    ///< It last went in pieces.
    bool is_repeat = false; ///< It has gone more than once.
    std::uint8_t losses = 0;
    std::uint8_t flow = 0;           ///< As in FourTuple.
    std::uint16_t depth = 0;         ///< How many were in flight on its path, with itself.
    LossRecovery *carrier = nullptr; ///< Of the path that last took it, unless that gave it back.
    std::uint64_t number = 0;        ///< Of the packet that last carried it; 0 if none has.
    Instant sent_at;
    Bytes borrowed; ///< The rest of the payload, which is still in the user's buffer.

    // The receiver's.
    std::uint32_t missing_pieces = 0; ///< A bit for each.
    link::Channel *channel = nullptr;

    /// The sender writes it before the payload, so that one pass seals both.
    wire::Control control;

    std::size_t payload_size() const { return length + borrowed.size(); }
    std::byte *data() { return reinterpret_cast<std::byte *>(this + 1); }
    MutableBytes bytes() { return {data(), length}; }
    Bytes control_and_bytes() { return {data() - sizeof control, sizeof control + length}; }
    void assign(Bytes from)
    {
        length = static_cast<std::uint16_t>(from.size());
        copy_bytes(data(), from.data(), from.size());
    }
};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Winvalid-offsetof"
static_assert(offsetof(Buffer, control) + sizeof(wire::Control) == sizeof(Buffer));
#pragma GCC diagnostic pop

using BufferQueue = List<Buffer, ByTime>;

/// One link's.
class Buffers {
public:
    /// It covers 100 ms at 5 Gb/s. Past it, a connection takes only the few that it needs to go on.
    static constexpr std::size_t budget = std::size_t{64} << 20;

    explicit Buffers(Placement placement)
        : pools_{
              {{block_size(0), placement}, {block_size(1), placement}, {block_size(2), placement}}}
    {
    }

    /// Maps memory for packets of up to that length, if the host allows. A receiver whose messages
    /// have taken all other memory must still be able to send credit, and to restore order.
    void prepare(std::size_t capacity = ethernet_datagram)
    {
        pools_[class_for(capacity)].reserve(1);
    }

    /// Null if the host has no more memory.
    Buffer *take(std::size_t capacity)
    {
        std::uint8_t size_class = class_for(capacity);
        void *block = pools_[size_class].take();
        if (!block) [[unlikely]] {
            last_short_ = size_class;
            // A larger buffer will do, if its memory is mapped already.
            while (!block && ++size_class < pools_.size())
                block = pools_[size_class].spare_bytes() != 0 ? pools_[size_class].take() : nullptr;
            if (!block)
                return nullptr;
        }
        in_use_ += block_size(size_class);
        auto *buffer = new (block) Buffer;
        buffer->size_class = size_class;
        return buffer;
    }

    void give_back(Buffer &buffer)
    {
        in_use_ -= block_size(buffer.size_class);
        pools_[buffer.size_class].give_back(&buffer);
    }

    template <typename Tag>
    void give_back(List<Buffer, Tag> &list)
    {
        while (Buffer *buffer = list.pop_front())
            give_back(*buffer);
    }

    std::size_t bytes_in_use() const { return in_use_; }
    bool over_budget() const { return in_use_ > budget; }
    const Error &shortage() const { return pools_[last_short_].shortage(); }

private:
    static constexpr std::array<std::size_t, 3> capacities = {link::bulk_head_size,
                                                              ethernet_datagram, max_datagram};

    static std::uint8_t class_for(std::size_t capacity)
    {
        return capacity <= capacities[0] ? 0 : capacity <= capacities[1] ? 1 : 2;
    }

    static constexpr std::size_t block_size(std::size_t size_class)
    {
        return sizeof(Buffer) + capacities[size_class];
    }

    std::array<Pool, capacities.size()> pools_;
    std::size_t in_use_ = 0;
    std::size_t last_short_ = 0;
};

} // namespace weft::net
