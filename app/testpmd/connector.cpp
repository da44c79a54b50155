// SPDX-License-Identifier: BSD-3-Clause
#include "connector.hpp"

#include "interrupt.hpp"
#include "payload.hpp"

namespace testpmd {

Answer Connector::ask(const Order &order)
{
    const weft::Result<> sent = session_.send_control(encode_order(order));
    return sent ? await_answer() : sent.error();
}

Answer Connector::await_answer()
{
    for (;;) {
        const weft::Result<Session::Heard> heard = session_.poll_control();
        if (!heard)
            return heard.error();
        if (const Session::Heard &message = *heard)
            return decode_answer(*message);
    }
}

weft::Result<> Connector::greet()
{
    if (weft::Result<> delivered = session_.deliver_control(encode_order(Greeting())); !delivered)
        return delivered;
    // One that polls is never taken for dead, so it could be awaited for ever.
    const weft::Result<Session::Heard> heard = session_.poll_control(std::chrono::seconds(5));
    if (!heard)
        return heard.error();
    const Session::Heard &message = *heard;
    if (!message)
        return weft::Error{WEFT_ERR_BUSY, "the peer does not answer; it serves another run, or is "
                                          "not weft-testpmd --listen"};
    const Answer answer = decode_answer(*message);
    return answer ? weft::Result<>() : answer.error();
}

weft::Result<Run> Connector::start(const Test &test, const Options &options)
{
    // The listener forgets the last test.
    if (const Answer greeted = ask(Greeting()); !greeted)
        return greeted.error();
    const weft::Result<weft::Path> path = session_.endpoint().path(session_.peer());
    if (!path)
        return path.error();
    std::string driver = path->driver;
    weft::Result<Exercise> prepared = Exercise::prepare(session_, test, Side::connector);
    if (!prepared)
        return prepared.error();
    Exercise &exercise = exercise_.emplace(std::move(*prepared));

    // Such a load is never in flight, and takes less time than reading the clock would.
    const bool timed = !(test.fetches() && test.pool && driver == "shm");
    Test played = test;
    played.burst = exercise.burst();
    return Run(played, std::move(driver), options, [=, this, &exercise](std::uint64_t count) {
        return lead(exercise, {test, count, exercise.key()}, timed);
    });
}

weft::Result<Played> Connector::lead(Exercise &exercise, const Round &round, bool timed)
{
    Played played;
    const Answer key = ask(round);
    if (!key)
        return key.error();

    const auto start = std::chrono::steady_clock::now();
    const weft::Result<std::uint64_t> ours =
        exercise.run(round.count, weft::Key{*key}, timed ? &played.trips : nullptr);
    played.elapsed = std::chrono::steady_clock::now() - start;

    const Answer theirs = ours ? await_answer() : ours.error();
    if (!theirs)
        return theirs.error();
    played.errors = *ours + *theirs;
    played.interrupted = interrupted();
    errors_ += played.errors;
    return played;
}

weft::Result<> Connector::idle(std::chrono::milliseconds time)
{
    const weft::Result<Session::Heard> heard = session_.poll_control(time);
    if (!heard)
        return heard.error();
    const Session::Heard &message = *heard;
    const Answer unasked = message ? decode_answer(*message) : Answer(0);
    return unasked ? weft::Result<>() : unasked.error();
}

weft::Result<> Connector::dismiss()
{
    if (weft::Result<> sent = session_.send_control(encode_order(Dismissal())); !sent)
        return sent;
    const weft::Result<> closed = session_.close();
    return errors_ > 0 ? judge_payloads(errors_) : closed;
}

} // namespace testpmd
