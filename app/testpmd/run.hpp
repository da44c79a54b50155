// SPDX-License-Identifier: BSD-3-Clause
// One test in progress: a warm-up, then timed rounds. Rounds are short, because only between two
// can the tool look at its user and report.
#pragma once

#include "histogram.hpp"
#include "mode.hpp"
#include "options.hpp"
#include "test.hpp"

#include <string>

namespace testpmd {

/// The result of some rounds of one test.
struct Measurement {
    Test test;
    std::string driver = {};
    std::uint64_t count = 0; ///< Messages that the connector sent.
    Work work = {};
    Seconds elapsed = {};
    std::uint64_t errors = 0; ///< At either side, the warm-up included.
    Histogram trips = {};     ///< Whole round trips, in ticks of the TSC, if the mode times them.
};

struct RoundResult {
    Seconds elapsed = {};
    std::uint64_t errors = 0;
    bool interrupted = false;
    Histogram trips = {};
};

/// Plays one round of so many operations. Processes that get the same from it take the same steps.
using RoundRunner = std::function<weft::Result<RoundResult>(std::uint64_t count)>;

class Run {
public:
    /// Without a count, a run that someone watches lasts until it is stopped.
    Run(const Test &test, std::string driver, const Options &options, RoundRunner play);

    /// Plays the next round.
    weft::Result<> step();
    /// Lets it end, once enough has been measured.
    void stop() { stopping_ = true; }
    bool is_over() const;
    bool was_interrupted() const { return interrupted_; }
    bool is_counted() const { return left_.has_value(); }

    const Measurement &total() const { return total_; }
    /// The rounds since it last gave any, if `period` has passed. Nothing if that is 0.
    std::optional<Measurement> take_period(Seconds period);
    void clear();

private:
    using Clock = std::chrono::steady_clock;

    bool is_warm() const;
    std::uint64_t next_count() const;

    RoundRunner play_;
    Seconds round_time_;
    std::optional<std::uint64_t> left_;
    std::uint64_t warm_up_left_;
    Seconds warmed_ = {};
    bool stopping_;
    bool interrupted_ = false;
    double rate_ = 0; ///< Operations a second, in the last round.
    std::uint64_t largest_round_ = 0;
    Measurement total_;
    Measurement period_;
    Clock::time_point period_start_;
};

using Starter = std::function<weft::Result<Run>(const Test &test)>;

/// Runs each size in turn. Ends early if it is interrupted. Only one of several processes
/// `reports`.
weft::Result<> sweep(const Options &options, const Starter &start, bool reports = true);

} // namespace testpmd
