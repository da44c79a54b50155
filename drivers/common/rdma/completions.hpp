// SPDX-License-Identifier: BSD-3-Clause
// A card's completion queue, and what a transport keeps from one poll of it to the next.
#pragma once

#include "common/rdma/card.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <span>
#include <utility>

namespace weft::rdma {

/// The most that one call polls or refills.
inline constexpr std::size_t max_burst = 32;

/// With the descriptor that it makes readable when it is armed.
struct CompletionQueue {
    static Result<CompletionQueue> open(const Card &card, std::size_t size);

    /// Fills the start of `room`, and returns how much of it.
    std::size_t poll(std::span<ibv_wc> room) const
    {
        return static_cast<std::size_t>(
            std::max(ibv_poll_cq(queue.get(), static_cast<int>(room.size()), room.data()), 0));
    }

    /// -1 if the card has no events.
    int descriptor() const { return events ? events->fd : -1; }
    /// Empties the descriptor, and returns how many events it held.
    unsigned take_events() const;
    /// Has the next completion make the descriptor readable.
    void arm() const;

    EventsPtr events;
    CqPtr queue;
};

/// One burst of completions, and the receive buffers that they have used. A `queue` has poll() and
/// arm() as above, for entries of that type.
template <typename Entry>
class CompletionBatch {
public:
    /// Up to `most`, which is from 1 to max_burst.
    std::span<const Entry> poll(auto &queue, std::size_t most)
    {
        const std::size_t kept = std::exchange(looked_ahead_, 0);
        const std::span room = std::span(entries_).first(std::max(most, kept));
        return room.first(kept + queue.poll(room.subspan(kept)));
    }

    /// The next poll() returns these again, however many it is asked for. They end the last one's.
    void put_back(std::span<const Entry> rest)
    {
        std::memmove(entries_.data(), rest.data(), rest.size_bytes());
        looked_ahead_ = rest.size();
    }

    /// Arming tells nothing of what has come before, so it polls one, and keeps that for poll().
    void arm(auto &queue)
    {
        if (has_entry())
            return;
        queue.arm();
        looked_ahead_ = queue.poll(std::span(entries_).first(1));
    }
    bool has_entry() const { return looked_ahead_ != 0; }

    /// The engine has its packet until the next poll.
    void note_used(std::uint32_t buffer) { used_[used_count_++] = buffer; }
    std::span<const std::uint32_t> take_used()
    {
        return std::span(used_).first(std::exchange(used_count_, 0));
    }

private:
    std::array<Entry, max_burst> entries_;
    std::size_t looked_ahead_ = 0;
    std::array<std::uint32_t, max_burst> used_;
    std::size_t used_count_ = 0;
};

} // namespace weft::rdma
