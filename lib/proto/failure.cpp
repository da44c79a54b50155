// SPDX-License-Identifier: BSD-3-Clause
#include "proto/failure.hpp"

#include "proto/message.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"

namespace weft::proto {
namespace {

void fail_sends(Connection &connection)
{
    for (auto *list : {&connection.awaiting, &connection.streaming, &connection.backlog})
        for (Send &send : *list)
            complete_send(connection, send, connection.status);
}

void fail_receives(Connection &connection)
{
    for (Receive &receive : connection.receiving) {
        receive.result.status = connection.status;
        release(end_transfer(receive));
    }
    for (Message &finished : connection.replies)
        release(finished);
}

} // namespace

void fail(Connection &connection, const Error &error)
{
    if (connection.failed())
        return;
    connection.status = error.status;
    connection.scope.disconnected(connection, error);
    connection.channel->shut_down();
    close_loans(connection);
    Engine::Transmitting::exclude(connection);
    connection.engine.ending.include(connection);
}

bool violation(Connection &connection, std::string_view what)
{
    fail(connection, make_error(WEFT_ERR_PROTOCOL, "it sent ", what,
                                "; check that process for memory corruption"));
    return false;
}

void wind_up_failed(Engine &engine)
{
    for (Connection &connection : engine.ending) {
        if (connection.jobs != 0)
            continue;
        if (connection.channel) {
            fail_sends(connection);
            fail_receives(connection);
            connection.channel.reset();
        }
        Engine::Ending::remove(connection);
        if (connection.messages == 0)
            connection.scope.forget(connection);
    }
}

void mark_messages(Connection &connection)
{
    const std::uint64_t messages = connection.sent.unanswered();
    if (std::exchange(connection.marked, messages) != messages)
        connection.channel->mark();
}

bool confirm_delivery(Connection &connection)
{
    mark_messages(connection);
    return connection.channel->delivered_to_mark();
}

} // namespace weft::proto
