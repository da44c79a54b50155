// SPDX-License-Identifier: BSD-3-Clause
#include "listener.hpp"

#include "control.hpp"
#include "exercise.hpp"
#include "payload.hpp"

namespace testpmd {
namespace {

class Listener {
public:
    explicit Listener(Session &session) : session_(session) {}

    weft::Result<> serve()
    {
        for (;;) {
            const weft::Result<std::string_view> message = session_.receive_control();
            if (!message)
                return message.error();
            const weft::Result<Order> decoded = decode_order(*message);
            if (!decoded)
                return refuse(decoded.error());
            const Order &order = *decoded;
            if (!order)
                return errors_ > 0 ? judge_payloads(errors_) : session_.close();
            if (weft::Result<> followed = follow(*order); !followed)
                return followed;
        }
    }

private:
    weft::Result<> follow(const Round &round)
    {
        if (!exercise_ || round.test != test_) {
            weft::Result<Exercise> exercise =
                Exercise::prepare(session_, round.test, Side::listener);
            if (!exercise)
                return refuse(exercise.error());
            exercise_ = std::move(*exercise);
            test_ = round.test;
        }
        Exercise &exercise = *exercise_;
        if (auto ready = session_.send_control(encode_answer(std::uint64_t(exercise.key())));
            !ready)
            return ready;
        const weft::Result<std::uint64_t> errors = exercise.run(round.count, round.key);
        if (!errors)
            return errors.error();
        errors_ += *errors;
        return session_.send_control(encode_answer(errors));
    }

    weft::Error refuse(const weft::Error &reason)
    {
        // If the connector cannot be told, the reason is still the better error.
        (void)session_.send_control(encode_answer(reason));
        return reason;
    }

    Session &session_;
    Test test_;
    std::optional<Exercise> exercise_; ///< For `test_`.
    std::uint64_t errors_ = 0;
};

} // namespace

weft::Result<> serve(Session &session) { return Listener(session).serve(); }

} // namespace testpmd
