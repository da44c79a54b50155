// SPDX-License-Identifier: BSD-3-Clause
#include "connector.hpp"

#include "interrupt.hpp"
#include "payload.hpp"

namespace testpmd {

ControlReply Connector::ask(const ControlRequest &order)
{
    const weft::Result<> sent = session_.send_control(encode_order(order));
    return sent ? await_answer() : sent.error();
}

ControlReply Connector::await_answer()
{
    for (;;) {
        const weft::Result<Session::ControlMessage> heard = session_.poll_control();
        if (!heard)
            return heard.error();
        if (const Session::ControlMessage &message = *heard)
            return decode_answer(*message);
    }
}

weft::Result<> Connector::greet()
{
    if (weft::Result<> delivered = session_.deliver_control(encode_order(Hello())); !delivered)
        return delivered;
    // One that polls is never taken for dead, so it could be awaited for ever.
    const weft::Result<Session::ControlMessage> heard =
        session_.poll_control(std::chrono::seconds(5));
    if (!heard)
        return heard.error();
    const Session::ControlMessage &message = *heard;
    if (!message)
        return weft::Error{WEFT_ERR_BUSY, "the peer does not answer; it serves another run, or is "
                                          "not weft-testpmd --listen"};
    const ControlReply answer = decode_answer(*message);
    return answer ? weft::Result<>() : answer.error();
}

weft::Result<Run> Connector::start(const Test &test, const Options &options)
{
    // The listener forgets the last test.
    if (const ControlReply greeted = ask(Hello()); !greeted)
        return greeted.error();
    const weft::Result<weft::Path> path = session_.endpoint().path(session_.peer());
    if (!path)
        return path.error();
    std::string driver = path->driver;
    weft::Result<TestSide> prepared = TestSide::prepare(session_, test, Side::connector);
    if (!prepared)
        return prepared.error();
    TestSide &exercise = exercise_.emplace(std::move(*prepared));

    // Such a load is never in flight, and takes less time than reading the clock would.
    const bool timed = !(test.fetches() && test.pool && driver == "shm");
    Test played = test;
    played.burst = exercise.burst();
    return Run(played, std::move(driver), options, [=, this, &exercise](std::uint64_t count) {
        return lead(exercise, {test, count, exercise.key()}, timed);
    });
}

weft::Result<RoundResult> Connector::lead(TestSide &exercise, const Round &round, bool timed)
{
    RoundResult played;
    const ControlReply key = ask(round);
    if (!key)
        return key.error();

    const auto start = std::chrono::steady_clock::now();
    const weft::Result<std::uint64_t> ours =
        exercise.run(round.count, weft::Key{*key}, timed ? &played.trips : nullptr);
    played.elapsed = std::chrono::steady_clock::now() - start;

    const ControlReply theirs = ours ? await_answer() : ours.error();
    if (!theirs)
        return theirs.error();
    played.errors = *ours + *theirs;
    played.interrupted = interrupted();
    errors_ += played.errors;
    return played;
}

weft::Result<> Connector::idle(std::chrono::milliseconds time)
{
    const weft::Result<Session::ControlMessage> heard = session_.poll_control(time);
    if (!heard)
        return heard.error();
    const Session::ControlMessage &message = *heard;
    const ControlReply unasked = message ? decode_answer(*message) : ControlReply(0);
    return unasked ? weft::Result<>() : unasked.error();
}

weft::Result<> Connector::send_quit()
{
    if (weft::Result<> sent = session_.send_control(encode_order(Quit())); !sent)
        return sent;
    const weft::Result<> closed = session_.close();
    return errors_ > 0 ? payload_error(errors_) : closed;
}

} // namespace testpmd
