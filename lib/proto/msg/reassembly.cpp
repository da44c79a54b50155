// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/message.hpp"
#include "proto/msg/segment.hpp"

namespace weft::proto {
namespace {

/// A segmented message comes whole; of a granted one only what fits the buffer comes.
std::size_t bytes_expected(const Receive &receive)
{
    const Message &message = *receive.message;
    return message.kind == Message::Kind::with_payload ? message.length : receive.result.length;
}

} // namespace

void reassemble(Receive &receive, Bytes piece)
{
    Connection &connection = *receive.message->connection;
    if (connection.engine.reassembly.full())
        finish_reassembly(connection.engine);
    connection.engine.reassembly.submit_later(
        {&receive, &receive.buffer, receive.arrived, piece.data(), piece.size()});
    receive.arrived += piece.size();
    ++receive.jobs;
    ++connection.rx.reassembling;
}

void run_reassembly(Engine &engine)
{
    engine.reassembly.advance();
    engine.reassembly.collect([](const ReassemblyJob &job) {
        Receive &receive = *job.receive;
        --receive.message->connection->rx.reassembling;
        if (--receive.jobs == 0 && receive.arrived == bytes_expected(receive))
            end_transfer_and_release(receive);
    });
}

void finish_reassembly(Engine &engine)
{
    for (run_reassembly(engine); !engine.reassembly.idle(); run_reassembly(engine))
        std::this_thread::yield();
}

} // namespace weft::proto
