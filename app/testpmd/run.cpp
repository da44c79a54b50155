// SPDX-License-Identifier: BSD-3-Clause
#include "run.hpp"

#include "report.hpp"

#include <cmath>
#include <utility>

namespace testpmd {
namespace {

constexpr Seconds warm_up_time{0.04};
constexpr Seconds measuring_time{0.2};
constexpr Seconds short_round{0.02};
/// A stream drains at the end of each round, which a long path would feel in short ones.
constexpr Seconds long_round{0.5};
/// A round's rate is only a guess at that of a much longer one.
constexpr std::uint64_t most_growth = 16;

Measurement blank_like(const Measurement &other) { return {other.test, other.driver}; }

void add_round(Measurement &sum, std::uint64_t count, const RoundResult &round)
{
    const Work work = sum.test.mode->work(sum.test, count);
    sum.count += count;
    sum.work.messages += work.messages;
    sum.work.steps += work.steps;
    sum.elapsed += round.elapsed;
    sum.trips.add(round.trips);
}

} // namespace

Run::Run(const Test &test, std::string driver, const Options &options, RoundRunner play)
    : play_(std::move(play)),
      round_time_(options.count && !options.is_watched() ? long_round : short_round),
      left_(options.count), warm_up_left_(options.count ? *options.count / 10 + 1 : UINT64_MAX),
      stopping_(!options.count && !options.is_watched()), total_{test, std::move(driver)},
      period_(total_)
{
}

bool Run::is_warm() const { return warm_up_left_ == 0 || warmed_ >= warm_up_time; }

bool Run::is_over() const
{
    return interrupted_ || left_ == 0U || (stopping_ && total_.elapsed >= measuring_time);
}

std::uint64_t Run::next_count() const
{
    const std::uint64_t burst = total_.test.burst;
    const double fitting = std::min(rate_ * (is_warm() ? round_time_ : short_round).count(),
                                    static_cast<double>(most_growth * largest_round_));
    const std::uint64_t bursts = static_cast<std::uint64_t>(fitting) / burst + 1;
    return std::min(bursts * burst, is_warm() ? left_.value_or(UINT64_MAX) : warm_up_left_);
}

weft::Result<> Run::step()
{
    const std::uint64_t count = next_count();
    const RoundResult round = WEFT_TRY(play_(count));
    rate_ = static_cast<double>(count) / round.elapsed.count();
    largest_round_ = std::max(largest_round_, count);
    interrupted_ = round.interrupted;
    total_.errors += round.errors;
    period_.errors += round.errors;

    if (!is_warm()) {
        warm_up_left_ -= count;
        warmed_ += round.elapsed;
        period_start_ = Clock::now();
        return {};
    }
    add_round(total_, count, round);
    add_round(period_, count, round);
    if (left_)
        *left_ -= count;
    return {};
}

std::optional<Measurement> Run::take_period(Seconds period)
{
    const Clock::time_point now = Clock::now();
    const Seconds passed = now - period_start_;
    if (period == Seconds::zero()) {
        period_ = blank_like(period_);
        period_start_ = now;
    }
    if (passed < period || period_.count == 0)
        return std::nullopt;
    const Seconds late(std::fmod(passed.count(), period.count()));
    period_start_ = now - std::chrono::duration_cast<Clock::duration>(late);
    return std::exchange(period_, blank_like(period_));
}

void Run::clear()
{
    total_ = period_ = blank_like(total_);
    period_start_ = Clock::now();
}

weft::Result<> sweep(const Options &options, const Starter &start, bool reports)
{
    Report report(options);
    for (const std::uint64_t size : options.sizes) {
        Run run = WEFT_TRY(start(options.test_of(size)));
        weft::Result<> outcome;
        while (outcome && !run.is_over()) {
            outcome = run.step();
            if (const auto period = run.take_period(options.stats_period); period && reports)
                outcome = outcome ? report.print(*period, Span::period) : outcome;
        }
        // Hours of watching are not lost with the peer.
        if (reports && (outcome || options.is_watched()))
            WEFT_TRY(report.print(run.total(), Span::total));
        if (!outcome || run.was_interrupted())
            return outcome;
    }
    return {};
}

} // namespace testpmd
