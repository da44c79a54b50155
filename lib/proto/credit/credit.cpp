// SPDX-License-Identifier: BSD-3-Clause
#include "proto/credit/credit.hpp"

#include "proto/connection.hpp"
#include "proto/credit/pushback.hpp"
#include "proto/failure.hpp"

#include <algorithm>

namespace weft::proto {
namespace {

using wire::Currency;

constexpr Currency all_currencies[] = {Currency::bytes, Currency::announcements};

/// A peer with nothing waiting here may always go on: another's flood does not stop it.
bool may_lend(Connection &connection, Currency currency)
{
    const CreditPool &credit_pool = connection.engine.credit_pool(currency);
    return (credit_pool.held < credit_pool.hold_limit && !is_short_of_memory(connection.engine)) ||
           connection.issued(currency).held == 0;
}

void send_credit(Connection &connection, Currency currency)
{
    connection.issued(currency).frame_due = true;
    connection.wake();
}

void top_up(Connection &connection, Currency currency)
{
    IssuedCredit &issued = connection.issued(currency);
    WEFT_ASSERT(issued.outstanding <= issued.window);
    issued.unsent += issued.window - issued.outstanding;
    issued.outstanding = issued.window;
    issued.refused = false;
    send_credit(connection, currency);
}

void widen(Connection &connection, Currency currency, std::int64_t needed)
{
    CreditPool &credit_pool = connection.engine.credit_pool(currency);
    IssuedCredit &issued = connection.issued(currency);
    const std::int64_t wished =
        std::min(std::max(issued.window * 4, needed * 2), credit_pool.max_window);
    const std::int64_t added =
        std::min(wished - issued.window, credit_pool.widening_limit - credit_pool.widened);
    const std::int64_t bytes = currency == Currency::bytes ? added : added * wire::cost_in_bytes(0);
    if (!renew_headroom(connection.engine, static_cast<std::size_t>(bytes)))
        return;
    issued.window += added;
    credit_pool.widened += added;
    WEFT_ASSERT(credit_pool.widened <= credit_pool.widening_limit);
}

bool is_known(Connection &connection, Currency currency)
{
    return static_cast<std::size_t>(currency) < wire::currencies ||
           violation(connection, "credit of an unknown kind");
}

} // namespace

[[gnu::noinline]] bool replenish(Connection &connection, Currency currency) noexcept
try {
    const IssuedCredit &issued = connection.issued(currency);
    if (issued.outstanding < 0)
        return violation(connection, "more messages than it had credit for");
    if (may_lend(connection, currency))
        top_up(connection, currency);
    return true;
} catch (const std::bad_alloc &) {
    fail(connection, {WEFT_ERR_PROTOCOL, {}}); // Without the words.
    return false;
}

void hold(Connection &connection, Currency currency, std::int64_t cost)
{
    connection.issued(currency).held += cost;
    connection.engine.credit_pool(currency).held += cost;
    WEFT_ASSERT(connection.issued(currency).held >= 0);
    WEFT_ASSERT(connection.issued(currency).held <= connection.engine.credit_pool(currency).held);
}

void withdraw_credit(Connection &connection)
{
    for (const Currency currency : all_currencies)
        connection.engine.credit_pool(currency).widened -=
            connection.issued(currency).window - wire::opening_credit[std::size_t(currency)];
    Engine::Refused::exclude(connection);
}

void revisit_refusals(Engine &engine)
{
    engine.headroom.is_lacking = !renew_headroom(engine);
    for (Connection &connection : engine.refused) {
        bool still_refused = false;
        for (const Currency currency : all_currencies) {
            const IssuedCredit &issued = connection.issued(currency);
            if (issued.refused && may_lend(connection, currency))
                top_up(connection, currency);
            still_refused |= issued.refused;
        }
        if (!still_refused)
            Engine::Refused::remove(connection);
    }
}

bool write_due_credit(Connection &connection)
{
    for (const Currency currency : all_currencies) {
        IssuedCredit &issued = connection.issued(currency);
        if (!issued.frame_due)
            continue;
        if (!connection.write(
                wire::Credit{static_cast<std::uint32_t>(issued.unsent), currency, issued.refused}))
            return false;
        issued.unsent = 0;
        issued.frame_due = false;
    }
    return true;
}

bool request_credit(Connection &connection, Currency currency, std::int64_t needed)
{
    CreditBalance &balance = connection.balance(currency);
    if (balance.asked || balance.refused)
        return true;
    balance.asked =
        connection.write(wire::CreditRequest{static_cast<std::uint32_t>(needed), currency, 0});
    connection.stats.credit_stalls += balance.asked ? 1 : 0;
    return balance.asked;
}

void on_credit(Connection &connection, const wire::Credit &credit)
{
    if (!is_known(connection, credit.currency))
        return;
    CreditBalance &balance = connection.balance(credit.currency);
    connection.stats.credit_refusals += credit.refused != 0 && !balance.refused ? 1 : 0;
    constexpr std::int64_t plenty = std::int64_t{1} << 62;
    balance = {.available = std::min(balance.available + credit.amount, plenty),
               .refused = credit.refused != 0};
    if (!connection.tx.backlog.empty())
        connection.wake();
}

void on_credit_request(Connection &connection, const wire::CreditRequest &request)
{
    if (!is_known(connection, request.currency))
        return;
    IssuedCredit &issued = connection.issued(request.currency);
    if (may_lend(connection, request.currency)) {
        widen(connection, request.currency, request.needed);
        top_up(connection, request.currency);
    }
    // Otherwise credit is on its way, and answers the request.
    if (issued.outstanding < request.needed) {
        issued.refused = true;
        send_credit(connection, request.currency);
        connection.engine.refused.include(connection);
    }
}

} // namespace weft::proto
