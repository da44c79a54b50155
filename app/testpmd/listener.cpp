// SPDX-License-Identifier: BSD-3-Clause
#include "control.hpp"
#include "interrupt.hpp"
#include "payload.hpp"
#include "session.hpp"
#include "test_side.hpp"

#include <cinttypes>
#include <cstdio>

namespace testpmd {
namespace {

using namespace std::chrono_literals;

class Listener {
public:
    explicit Listener(Session &session) : session_(session) {}

    weft::Result<> serve()
    {
        for (;;) {
            const weft::Result<Session::ControlMessage> heard = await_order();
            if (!heard) // A connector that was refused may leave without a word.
                return refused_ ? *refused_ : heard.error();
            const Session::ControlMessage &message = *heard;
            if (!message)
                return leave();
            const weft::Result<ControlRequest> order = decode_order(*message);
            if (!order) {
                // If the connector cannot be told, the reason is still the better error.
                (void)session_.send_control(encode_answer(order.error()));
                return order.error();
            }
            if (std::holds_alternative<Quit>(*order))
                return close();
            refused_.reset();
            const Round *const round = std::get_if<Round>(&*order);
            WEFT_TRY(round ? follow(*round) : reset_test());
        }
    }

private:
    /// Nothing if it is interrupted. It spins between rounds, and sleeps while a user thinks.
    weft::Result<Session::ControlMessage> await_order()
    {
        const auto spin_until = std::chrono::steady_clock::now() + (side_ ? 50ms : 0ms);
        while (!interrupted()) {
            weft::Result<Session::ControlMessage> heard =
                session_.poll_control(std::chrono::steady_clock::now() < spin_until ? 0ms : 100ms);
            if (!heard || *heard)
                return heard;
        }
        return Session::ControlMessage();
    }

    weft::Result<> reset_test()
    {
        side_.reset();
        return session_.send_control(encode_answer(0));
    }

    weft::Result<> follow(const Round &round)
    {
        if (!side_ || round.test != test_) {
            side_.reset();
            weft::Result<TestSide> prepared =
                TestSide::prepare(session_, round.test, Side::listener);
            if (!prepared)
                return session_.send_control(encode_answer(refused_.emplace(prepared.error())));
            side_ = std::move(*prepared);
            test_ = round.test;
        }
        TestSide &side = *side_;
        WEFT_TRY(session_.send_control(encode_answer(std::uint64_t(side.key()))));
        const std::uint64_t errors = WEFT_TRY(side.run(round.count, round.key));
        served_ += round.count;
        errors_ += errors;
        return session_.send_control(encode_answer(errors));
    }

    weft::Result<> leave()
    {
        std::fprintf(stderr,
                     "weft-testpmd: served %" PRIu64 " operations, with %" PRIu64 " errors\n",
                     served_, errors_);
        // Had we closed first, the connector's next order would wait for us to start again.
        if (session_.peer() != weft::Peer::any && session_.send_control(encode_abort()))
            for (auto heard = session_.poll_control(1s); heard && *heard;)
                heard = session_.poll_control(1s);
        return close();
    }

    weft::Result<> close()
    {
        side_.reset(); // It may have a group.
        return errors_ > 0 ? payload_error(errors_) : session_.close();
    }

    Session &session_;
    Test test_;
    std::optional<TestSide> side_;       ///< For `test_`.
    std::optional<weft::Error> refused_; ///< Why the last order was.
    std::uint64_t served_ = 0;
    std::uint64_t errors_ = 0;
};

} // namespace

weft::Result<> serve(Session &session) { return Listener(session).serve(); }

} // namespace testpmd
