// SPDX-License-Identifier: BSD-3-Clause
// Arrivals on their way to the reliable layer, with the mbufs that hold their bytes.
#pragma once

#include "net/port.hpp"

#include <rte_mbuf.h>

namespace weft::ethdev {

class RxBacklog {
public:
    static constexpr std::size_t capacity = 1024;

    RxBacklog() = default;
    RxBacklog(const RxBacklog &) = delete;
    RxBacklog &operator=(const RxBacklog &) = delete;
    ~RxBacklog()
    {
        lent_ = end_;
        free_delivered();
    }

    std::size_t size() const { return end_ - lent_; }
    /// Whether the last burst was empty, and nothing has come since.
    bool is_idle() const { return end_ == freed_; }

    /// Takes the mbuf, which may be null, unless it is full.
    bool push(const net::Arrival &arrival, rte_mbuf *packet)
    {
        if (end_ - freed_ == capacity) [[unlikely]]
            return false;
        entries_[end_++ % capacity] = {arrival, packet};
        return true;
    }

    /// Fills the start of `burst`. The bytes stay valid until free_delivered().
    std::size_t lend(std::span<net::Arrival> burst)
    {
        const std::size_t count = std::min(burst.size(), size());
        for (net::Arrival &arrival : burst.first(count))
            arrival = entries_[lent_++ % capacity].arrival;
        return count;
    }

    void free_delivered()
    {
        if (freed_ == lent_)
            return;
        while (freed_ != lent_)
            rte_pktmbuf_free(entries_[freed_++ % capacity].packet);
        // Starting over keeps to the entries that are in the cache.
        if (size() == 0)
            freed_ = lent_ = end_ = 0;
    }

private:
    struct Entry {
        net::Arrival arrival;
        rte_mbuf *packet = nullptr;
    };

    std::size_t freed_ = 0;
    std::size_t lent_ = 0;
    std::size_t end_ = 0;
    std::array<Entry, capacity> entries_;
};

} // namespace weft::ethdev
