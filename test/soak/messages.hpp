// SPDX-License-Identifier: BSD-3-Clause
// Messages that describe themselves, so that a receiver can check whichever ones reach it.
#pragma once

#include "soak/shelf.hpp"

#include <array>

namespace weft::soak {

/// How a message is received. Within a lane, one sender's messages must match in order.
enum class Lane : std::uint8_t { from_anyone, directed, untagged, peeked };
inline constexpr std::size_t lanes = 4;

class Sender {
public:
    Sender(Node &node, Shelf &shelf);

    void send_burst();

    /// Sends each partner a last message until it is delivered. All that came before is then with
    /// that partner, or lost with a connection whose end this side has seen.
    void begin_roll_call();
    /// Whether all have answered, and all sends are complete.
    bool call_roll();

private:
    struct Line {
        std::array<std::size_t, 2> buffers_out{}; ///< Small ones, and large ones.
        bool roll_call_due = false;
    };

    void send(Partner &to, Lane lane, std::uint32_t flags, bool is_roll_call);

    Node &node_;
    Shelf &shelf_;
    std::vector<Line> lines_; ///< By seat.
};

class Receiver {
public:
    Receiver(Node &node, Shelf &shelf);

    /// Keeps a few receives posted in each lane but the peeked one.
    void top_up();
    /// Receives some of the messages that wait in a lane. False if none waits.
    bool take_waiting(Lane lane);
    void forget_order() { order_.clear(); }

private:
    bool receive(Lane lane, Partner *from, std::size_t &posted, std::optional<Claimed> claimed);
    void check(Lane lane, Bytes room, const Completion &done, Ticket ticket);

    Node &node_;
    Shelf &shelf_;
    std::array<std::size_t, lanes> posted_{}; ///< But for the directed ones.
    std::vector<std::size_t> directed_;       ///< By seat.
    std::map<std::pair<Run, Lane>, std::map<Ticket, Id>> order_;
};

} // namespace weft::soak
