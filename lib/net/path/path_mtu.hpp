// SPDX-License-Identifier: BSD-3-Clause
// Finds the longest datagram that a path passes, with padded probes (after RFC 8899). It has no
// timer: a probe travels ahead of data, and has failed if that data arrives without it.
#pragma once

#include "net/port.hpp"

#include <cstdint>

namespace weft::net {

class PathMtu {
public:
    /// The longest datagram that is known to pass.
    std::size_t size() const { return size_; }

    bool is_searching() const { return candidate_ != 0; }
    /// The length of the probe to send now; 0 for none.
    std::size_t wanted_probe() const { return probe_number_ == 0 ? candidate_ : 0; }
    void on_probe_sent(std::uint64_t number) { probe_number_ = number; }

    /// `ceiling` is the most that both ends can take.
    void start(std::size_t ceiling);
    /// For a path that passes any length.
    void skip_search()
    {
        size_ = bound_ = ceiling_;
        try_size(0);
    }
    /// The peer has answered a probe of this length.
    void on_passed(std::size_t length);
    /// The peer has the packet with this number.
    void on_arrived(std::uint64_t number)
    {
        if (probe_number_ != 0 && number > probe_number_) [[unlikely]]
            on_probe_lost();
    }
    /// The network has said so.
    void on_too_big(std::size_t fits);

    /// Packets keep vanishing: checks that the present size still passes.
    void doubt();
    /// The path may have widened.
    void search_again();

private:
    void on_probe_lost();
    void try_size(std::size_t candidate);
    void try_next();

    std::size_t size_ = min_datagram;
    std::size_t bound_ = min_datagram; ///< Nothing longer is worth trying in this search.
    std::size_t ceiling_ = min_datagram;
    std::size_t candidate_ = 0;
    std::uint64_t probe_number_ = 0;
    unsigned failures_ = 0;
};

} // namespace weft::net
