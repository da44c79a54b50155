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
    auto &stage = connection.engine.reassembly;
    const ReassemblyJob job{&receive, &receive.buffer, receive.arrived, piece.data(), piece.size()};
    receive.arrived += piece.size();
    // A trip through the stage's rings costs as much as copying a few KiB.
    if (!stage.is_placed()) [[likely]] {
        job.step();
        return;
    }
    ++receive.jobs;
    ++connection.rx.reassembling;
    if (stage.full())
        finish_reassembly(connection.engine);
    stage.submit_later(job);
}

void end_if_whole(Receive &receive)
{
    if (receive.jobs == 0 && receive.arrived == bytes_expected(receive))
        end_transfer_and_release(receive);
}

void run_reassembly(Engine &engine)
{
    engine.reassembly.advance();
    engine.reassembly.collect([](const ReassemblyJob &job) {
        Receive &receive = *job.receive;
        --receive.message->connection->rx.reassembling;
        --receive.jobs;
        end_if_whole(receive);
    });
}

void finish_reassembly(Engine &engine)
{
    for (run_reassembly(engine); !engine.reassembly.idle(); run_reassembly(engine))
        std::this_thread::yield();
}

} // namespace weft::proto
