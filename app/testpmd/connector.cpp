// SPDX-License-Identifier: BSD-3-Clause
#include "connector.hpp"

#include "interrupt.hpp"
#include "payload.hpp"

namespace testpmd {

ControlReply Connector::ask(const ControlRequest &order)
{
    WEFT_TRY(session_.send_control(encode_order(order)));
    return await_answer();
}

ControlReply Connector::await_answer()
{
    for (;;)
        if (const auto message = WEFT_TRY(session_.poll_control()))
            return decode_answer(*message);
}

weft::Result<> Connector::greet()
{
    WEFT_TRY(session_.deliver_control(encode_order(Hello())));
    // One that polls is never taken for dead, so it could be awaited for ever.
    const auto message = WEFT_TRY(session_.poll_control(std::chrono::seconds(5)));
    if (!message)
        return weft::Error{WEFT_ERR_BUSY, "the peer does not answer; it serves another run, or is "
                                          "not weft-testpmd --listen"};
    WEFT_TRY(decode_answer(*message));
    return {};
}

weft::Result<Run> Connector::start(const Test &test, const Options &options)
{
    // The listener forgets the last test.
    WEFT_TRY(ask(Hello()));
    std::string driver = WEFT_TRY(session_.endpoint().path(session_.peer())).driver;
    TestSide prepared = WEFT_TRY(TestSide::prepare(session_, test, Side::connector));
    TestSide &side = side_.emplace(std::move(prepared));

    // Such a load is never in flight, and takes less time than reading the clock would.
    const bool timed = !(test.fetches() && test.pool && driver == "shm");
    Test played = test;
    played.burst = side.burst();
    return Run(played, std::move(driver), options, [=, this, &side](std::uint64_t count) {
        return lead(side, {test, count, side.key()}, timed);
    });
}

weft::Result<RoundResult> Connector::lead(TestSide &side, const Round &round, bool timed)
{
    RoundResult played;
    const weft::Key key{WEFT_TRY(ask(round))};

    const auto start = std::chrono::steady_clock::now();
    played.errors = WEFT_TRY(side.run(round.count, key, timed ? &played.trips : nullptr));
    played.elapsed = std::chrono::steady_clock::now() - start;

    played.errors += WEFT_TRY(await_answer());
    played.interrupted = interrupted();
    errors_ += played.errors;
    return played;
}

weft::Result<> Connector::idle(std::chrono::milliseconds time)
{
    const auto message = WEFT_TRY(session_.poll_control(time));
    if (message)
        WEFT_TRY(decode_answer(*message));
    return {};
}

weft::Result<> Connector::send_quit()
{
    WEFT_TRY(session_.send_control(encode_order(Quit())));
    side_.reset(); // It may have a group.
    const weft::Result<> closed = session_.close();
    return errors_ > 0 ? payload_error(errors_) : closed;
}

} // namespace testpmd
