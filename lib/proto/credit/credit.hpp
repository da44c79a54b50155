// SPDX-License-Identifier: BSD-3-Clause
// Flow control. A sender pays for each message, in bytes if it carries its payload and with one
// announcement if not, from credit that the receiver lends out of a budget.
#pragma once

#include "runtime/mapping.hpp"
#include "wire/frame.hpp"

#include <cstdint>

namespace weft::proto {

struct Connection;
struct Engine;

/// The sender's account in one credit type.
struct CreditBalance {
    std::int64_t available;
    bool asked = false;
    bool refused = false;
};

/// The receiver's view of that account.
struct IssuedCredit {
    std::int64_t window;      ///< What it is topped up to, once half is spent.
    std::int64_t outstanding; ///< Lent, and not yet seen spent.
    std::int64_t held = 0;    ///< Spent on messages that still wait for a receive.
    std::int64_t unsent = 0;  ///< Lent, but the frame that says so is still to be written.
    bool refused = false;
    bool frame_due = false;
};

/// One worker's budget in one credit type. A quarter of it pays for windows above the initial
/// credit, so idle peers that sit on large windows never stop the others from sending.
struct CreditPool {
    CreditPool(std::int64_t budget, std::int64_t largest_window)
        : hold_limit(budget - budget / 4), max_window_growth(budget / 4), max_window(largest_window)
    {
    }

    std::int64_t held = 0;
    std::int64_t hold_limit;
    std::int64_t window_growth = 0; ///< The sum of what the windows exceed the initial credit by.
    std::int64_t max_window_growth;
    std::int64_t max_window;
};

/// Lends more if the budget allows. False if the peer has overspent, which fails the connection.
bool replenish(Connection &connection, wire::CreditType credit_type) noexcept;

/// Returns a failed connection's windows to the budget.
void withdraw_credit(Connection &connection);

/// Renews the headroom, and lends again to the peers that were refused, as far as there is room
/// now.
void retry_refused_credit(Engine &engine);

/// False if the link has no room for the frame.
bool write_due_credit(Connection &connection);
bool request_credit(Connection &connection, wire::CreditType credit_type, std::int64_t needed);

void on_credit(Connection &connection, const wire::Credit &credit);
void on_credit_request(Connection &connection, const wire::CreditRequest &request);

/// Address space that is held, untouched, for the messages that credit has been lent for. If the
/// host refuses the pools more, they get this, and lending stops until it can be had again or they
/// have room.
class Headroom {
public:
    /// False, with what it had, if the host does not allow so much.
    bool resize(std::size_t bytes) noexcept;
    /// False if there was none.
    bool give_up() { return !std::exchange(mapping_, {}).bytes().empty(); }

    bool is_lacking = false;
    bool has_warned = false;

private:
    Mapping mapping_;
};

} // namespace weft::proto
