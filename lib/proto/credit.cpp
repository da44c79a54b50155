// SPDX-License-Identifier: BSD-3-Clause
#include "proto/credit.hpp"

#include "proto/connection.hpp"
#include "proto/failure.hpp"

#include <algorithm>

namespace weft::proto {
namespace {

using wire::Currency;

constexpr Currency all_currencies[] = {Currency::bytes, Currency::announcements};

/// A peer with nothing waiting here may always go on: another's flood does not stop it.
bool may_lend(const Lender &lender, const Loan &loan)
{
    return lender.held < lender.hold_limit || loan.held == 0;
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

void widen(Lender &lender, Loan &loan, std::int64_t needed)
{
    const std::int64_t wished = std::min(std::max(loan.window * 4, needed * 2), lender.max_window);
    const std::int64_t added = std::min(wished - loan.window, lender.window_room);
    loan.window += added;
    lender.window_room -= added;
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
    if (may_lend(connection.engine.lender(currency), loan))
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
        connection.engine.lender(currency).window_room +=
            connection.loan(currency).window - wire::opening_credit[std::size_t(currency)];
    Engine::Refused::exclude(connection);
}

void revisit_refusals(Engine &engine)
{
    for (Connection &connection : engine.refused) {
        bool still_refused = false;
        for (const Currency currency : all_currencies) {
            const Loan &loan = connection.loan(currency);
            if (loan.refused && may_lend(engine.lender(currency), loan))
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
    Lender &lender = connection.engine.lender(request.currency);
    if (may_lend(lender, loan)) {
        widen(lender, loan, request.needed);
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
