// SPDX-License-Identifier: BSD-3-Clause
// The side that gives orders.
#pragma once

#include "control.hpp"
#include "run.hpp"
#include "test_side.hpp"

namespace testpmd {

class Connector {
public:
    explicit Connector(Session &session) : session_(session) {}

    /// First of all. Returns once the listener has answered.
    weft::Result<> greet();
    /// The run is good until the next one starts.
    weft::Result<Run> start(const Test &test, const Options &options);
    /// Between runs: serves the connection for so long, asleep. Fails if the listener has left.
    weft::Result<> idle(std::chrono::milliseconds time);
    /// Lets the listener go, and closes. Fails if any run brought wrong bytes.
    weft::Result<> send_quit();

private:
    ControlReply ask(const ControlRequest &order);
    ControlReply await_answer();
    weft::Result<RoundResult> lead(TestSide &side, const Round &round, bool timed);

    Session &session_;
    std::optional<TestSide> side_;
    std::uint64_t errors_ = 0;
};

} // namespace testpmd
