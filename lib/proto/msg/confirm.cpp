// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/confirm.hpp"

#include "proto/failure.hpp"
#include "proto/send.hpp"

namespace weft::proto {

void await_confirmation(Connection &connection, Send &send)
{
    send.phase = Send::Phase::unanswered;
    send.confirmed_by = connection.sent.unanswered();
    send.lent_until = connection.tx.lent_until;
    connection.tx.confirming.push_back(send);
    // A later message may have been confirmed while a stage job still held this one.
    if (confirm_all(connection))
        complete_when_returned(connection, send, WEFT_OK);
}

bool confirm_all(Connection &connection)
{
    Confirmations &numbers = connection.tx.confirmations;
    numbers.must_ask = numbers.asked != connection.sent.unanswered();
    if (!connection.failed() && !write_confirmations(connection))
        connection.schedule_transmit();
    return numbers.answered == connection.sent.unanswered();
}

bool write_confirmations(Connection &connection)
{
    Confirmations &numbers = connection.tx.confirmations;
    WEFT_ASSERT(numbers.answered <= numbers.asked && numbers.asked <= connection.sent.unanswered());
    if (numbers.must_ask && connection.write(wire::Confirm{connection.sent.unanswered()})) {
        numbers.asked = connection.sent.unanswered();
        numbers.must_ask = false;
    }
    if (numbers.owed && connection.rx.reassembling == 0 &&
        connection.write(wire::Confirmed{*numbers.owed}))
        numbers.owed.reset();
    return !numbers.must_ask && !numbers.owed;
}

void on_confirm(Connection &connection, const wire::Confirm &confirm)
{
    connection.tx.confirmations.owed = confirm.number;
    connection.schedule_transmit();
}

void on_confirmed(Connection &connection, const wire::Confirmed &confirmed)
{
    Confirmations &numbers = connection.tx.confirmations;
    if (confirmed.number <= numbers.answered || confirmed.number > numbers.asked) {
        violation(connection, "a confirmation that was not asked for");
        return;
    }
    numbers.answered = confirmed.number;
    for (Send &send : connection.tx.confirming) {
        if (send.confirmed_by > confirmed.number)
            break;
        complete_when_returned(connection, send, WEFT_OK);
    }
    if (!connection.tx.backlog.empty())
        connection.schedule_transmit();
}

} // namespace weft::proto
