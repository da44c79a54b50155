// SPDX-License-Identifier: BSD-3-Clause
#include "proto/credit/credit.hpp"

#include "proto/connection.hpp"
#include "proto/credit/pushback.hpp"
#include "proto/failure.hpp"

#include <algorithm>

namespace weft::proto {
namespace {

using wire::CreditType;

constexpr CreditType all_credit_types[] = {CreditType::bytes, CreditType::announcements};

/// A peer with nothing waiting here may always go on: another's flood does not stop it.
bool may_grant_credit(Connection &connection, CreditType credit_type)
{
    const CreditPool &credit_pool = connection.engine.credit_pool(credit_type);
    return (credit_pool.held < credit_pool.hold_limit && !is_short_of_memory(connection.engine)) ||
           connection.issued(credit_type).held == 0;
}

void send_credit(Connection &connection, CreditType credit_type)
{
    connection.issued(credit_type).frame_due = true;
    connection.schedule_transmit();
}

void top_up(Connection &connection, CreditType credit_type)
{
    IssuedCredit &issued = connection.issued(credit_type);
    WEFT_ASSERT(issued.outstanding <= issued.window);
    issued.unsent += issued.window - issued.outstanding;
    issued.outstanding = issued.window;
    issued.refused = false;
    send_credit(connection, credit_type);
}

void grow_window(Connection &connection, CreditType credit_type, std::int64_t needed)
{
    CreditPool &credit_pool = connection.engine.credit_pool(credit_type);
    IssuedCredit &issued = connection.issued(credit_type);
    const std::int64_t wished =
        std::min(std::max(issued.window * 4, needed * 2), credit_pool.max_window);
    const std::int64_t added =
        std::min(wished - issued.window, credit_pool.max_window_growth - credit_pool.window_growth);
    const std::int64_t bytes =
        credit_type == CreditType::bytes ? added : added * wire::cost_in_bytes(0);
    if (!renew_headroom(connection.engine, static_cast<std::size_t>(bytes)))
        return;
    issued.window += added;
    credit_pool.window_growth += added;
    WEFT_ASSERT(credit_pool.window_growth <= credit_pool.max_window_growth);
}

bool is_known(Connection &connection, CreditType credit_type)
{
    return static_cast<std::size_t>(credit_type) < wire::credit_types ||
           violation(connection, "credit of an unknown kind");
}

} // namespace

[[gnu::noinline]] bool replenish(Connection &connection, CreditType credit_type) noexcept
{
    const IssuedCredit &issued = connection.issued(credit_type);
    if (issued.outstanding < 0)
        return violation(connection, "more messages than it had credit for");
    if (may_grant_credit(connection, credit_type))
        top_up(connection, credit_type);
    return true;
}

void withdraw_credit(Connection &connection)
{
    for (const CreditType credit_type : all_credit_types)
        connection.engine.credit_pool(credit_type).window_growth -=
            connection.issued(credit_type).window - wire::initial_credit[std::size_t(credit_type)];
    Engine::Refused::exclude(connection);
}

void retry_refused_credit(Engine &engine)
{
    engine.headroom.is_lacking = !renew_headroom(engine);
    if (!engine.refused.empty() && is_short_of_memory(engine))
        warn_of_shortage(engine);
    for (Connection &connection : engine.refused) {
        bool still_refused = false;
        for (const CreditType credit_type : all_credit_types) {
            const IssuedCredit &issued = connection.issued(credit_type);
            if (issued.refused && may_grant_credit(connection, credit_type))
                top_up(connection, credit_type);
            still_refused |= issued.refused;
        }
        if (!still_refused)
            Engine::Refused::remove(connection);
    }
}

bool write_due_credit(Connection &connection)
{
    for (const CreditType credit_type : all_credit_types) {
        IssuedCredit &issued = connection.issued(credit_type);
        if (!issued.frame_due)
            continue;
        if (!connection.write(wire::Credit{static_cast<std::uint32_t>(issued.unsent), credit_type,
                                           issued.refused}))
            return false;
        issued.unsent = 0;
        issued.frame_due = false;
    }
    return true;
}

bool request_credit(Connection &connection, CreditType credit_type, std::int64_t needed)
{
    CreditBalance &balance = connection.balance(credit_type);
    if (balance.asked || balance.refused)
        return true;
    balance.asked =
        connection.write(wire::CreditRequest{static_cast<std::uint32_t>(needed), credit_type, 0});
    connection.stats.credit_stalls += balance.asked ? 1 : 0;
    return balance.asked;
}

void on_credit(Connection &connection, const wire::Credit &credit)
{
    if (!is_known(connection, credit.credit_type))
        return;
    CreditBalance &balance = connection.balance(credit.credit_type);
    connection.stats.credit_refusals += credit.refused != 0 && !balance.refused ? 1 : 0;
    constexpr std::int64_t plenty = std::int64_t{1} << 62;
    balance = {.available = std::min(balance.available + credit.amount, plenty),
               .refused = credit.refused != 0};
    if (!connection.tx.backlog.empty())
        connection.schedule_transmit();
}

void on_credit_request(Connection &connection, const wire::CreditRequest &request)
{
    if (!is_known(connection, request.credit_type))
        return;
    IssuedCredit &issued = connection.issued(request.credit_type);
    if (may_grant_credit(connection, request.credit_type)) {
        grow_window(connection, request.credit_type, request.needed);
        top_up(connection, request.credit_type);
    }
    // Otherwise credit is on its way, and answers the request.
    if (issued.outstanding < request.needed) {
        issued.refused = true;
        send_credit(connection, request.credit_type);
        connection.engine.refused.include(connection);
    }
}

} // namespace weft::proto
