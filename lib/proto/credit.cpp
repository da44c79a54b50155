// SPDX-License-Identifier: BSD-3-Clause
#include "proto/credit.hpp"

#include "proto/connection.hpp"
#include "proto/failure.hpp"
#include "proto/pushback.hpp"

#include <algorithm>

namespace weft::proto {
namespace {

using wire::Currency;

constexpr Currency all_currencies[] = {Currency::bytes, Currency::announcements};

/// A peer with nothing waiting here may always go on: another's flood does not stop it.
bool may_lend(Connection &connection, Currency currency)
{
    const Lender &lender = connection.engine.lender(currency);
    return (lender.held < lender.hold_limit && !is_short_of_memory(connection.engine)) ||
           connection.loan(currency).held == 0;
}

void send_credit(Connection &connection, Currency currency)
{
    connection.loan(currency).frame_due = true;
    connection.wake();
}

void top_up(Connection &connection, Currency currency)
{
    Loan &loan = connection.loan(currency);
    loan.unsent += loan.window - loan.outstanding;
    loan.outstanding = loan.window;
    loan.refused = false;
    send_credit(connection, currency);
}

void widen(Connection &connection, Currency currency, std::int64_t needed)
{
    Lender &lender = connection.engine.lender(currency);
    Loan &loan = connection.loan(currency);
    const std::int64_t wished = std::min(std::max(loan.window * 4, needed * 2), lender.max_window);
    const std::int64_t added =
        std::min(wished - loan.window, lender.widening_limit - lender.widened);
    const std::int64_t bytes = currency == Currency::bytes ? added : added * wire::cost_in_bytes(0);
    if (!renew_headroom(connection.engine, static_cast<std::size_t>(bytes)))
        return;
    loan.window += added;
    lender.widened += added;
}

bool is_known(Connection &connection, Currency currency)
{
    return static_cast<std::size_t>(currency) < wire::currencies ||
           violation(connection, "credit of an unknown kind");
}

} // namespace

[[gnu::noinline]] bool replenish(Connection &connection, Currency currency) noexcept
try {
    const Loan &loan = connection.loan(currency);
    if (loan.outstanding < 0)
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
    connection.loan(currency).held += cost;
    connection.engine.lender(currency).held += cost;
}

void close_loans(Connection &connection)
{
    for (const Currency currency : all_currencies)
        connection.engine.lender(currency).widened -=
            connection.loan(currency).window - wire::opening_credit[std::size_t(currency)];
    Engine::Refused::exclude(connection);
}

void revisit_refusals(Engine &engine)
{
    engine.headroom.is_lacking = !renew_headroom(engine);
    for (Connection &connection : engine.refused) {
        bool still_refused = false;
        for (const Currency currency : all_currencies) {
            const Loan &loan = connection.loan(currency);
            if (loan.refused && may_lend(connection, currency))
                top_up(connection, currency);
            still_refused |= loan.refused;
        }
        if (!still_refused)
            Engine::Refused::remove(connection);
    }
}

bool write_due_credit(Connection &connection)
{
    for (const Currency currency : all_currencies) {
        Loan &loan = connection.loan(currency);
        if (!loan.frame_due)
            continue;
        if (!connection.write(
                wire::Credit{static_cast<std::uint32_t>(loan.unsent), currency, loan.refused}))
            return false;
        loan.unsent = 0;
        loan.frame_due = false;
    }
    return true;
}

bool request_credit(Connection &connection, Currency currency, std::int64_t needed)
{
    Balance &balance = connection.balance(currency);
    if (balance.asked || balance.refused)
        return true;
    balance.asked =
        connection.write(wire::CreditRequest{static_cast<std::uint32_t>(needed), currency, 0});
    connection.incidents.credit_stalls += balance.asked ? 1 : 0;
    return balance.asked;
}

void on_credit(Connection &connection, const wire::Credit &credit)
{
    if (!is_known(connection, credit.currency))
        return;
    Balance &balance = connection.balance(credit.currency);
    connection.incidents.credit_refusals += credit.refused != 0 && !balance.refused ? 1 : 0;
    constexpr std::int64_t plenty = std::int64_t{1} << 62;
    balance = {.available = std::min(balance.available + credit.amount, plenty),
               .refused = credit.refused != 0};
    if (!connection.backlog.empty())
        connection.wake();
}

void on_credit_request(Connection &connection, const wire::CreditRequest &request)
{
    if (!is_known(connection, request.currency))
        return;
    Loan &loan = connection.loan(request.currency);
    if (may_lend(connection, request.currency)) {
        widen(connection, request.currency, request.needed);
        top_up(connection, request.currency);
    }
    // Otherwise credit is on its way, and answers the request.
    if (loan.outstanding < request.needed) {
        loan.refused = true;
        send_credit(connection, request.currency);
        connection.engine.refused.include(connection);
    }
}

} // namespace weft::proto
