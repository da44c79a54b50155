// SPDX-License-Identifier: BSD-3-Clause
#include "listener.hpp"

#include "control.hpp"
#include "mode.hpp"
#include "payload.hpp"
#include "traffic.hpp"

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
                return errors_ > 0 ? judge_payloads(errors_) : session_.endpoint().close();
            if (weft::Result<> followed = follow(*order); !followed)
                return followed;
        }
    }

private:
    weft::Result<> follow(const Round &round)
    {
        if (!traffic_ || round.test != test_) {
            weft::Result<Traffic> traffic = Traffic::prepare(session_, round.test, Side::listener);
            if (!traffic)
                return refuse(traffic.error());
            traffic_ = std::move(*traffic);
            test_ = round.test;
        }
        Traffic &traffic = *traffic_;
        if (weft::Result<> ready = session_.send_control(encode_answer(0)); !ready)
            return ready;
        if (!test_.mode->follow(traffic, round.count))
            return traffic.failure();
        const std::uint64_t errors = traffic.take_errors();
        errors_ += errors;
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
    std::optional<Traffic> traffic_; ///< For `test_`.
    std::uint64_t errors_ = 0;
};

} // namespace

weft::Result<> serve(Session &session) { return Listener(session).serve(); }

} // namespace testpmd
