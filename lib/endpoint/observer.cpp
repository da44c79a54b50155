// SPDX-License-Identifier: BSD-3-Clause
#include "endpoint/observer.hpp"

#include "endpoint/helper.hpp"
#include "endpoint/worker.hpp"
#include "proto/connection.hpp"
#include "runtime/unwinding.hpp"

#include <sched.h>

namespace weft::core {
namespace {

/// What a report may take of one tick, give or take a row.
constexpr Duration survey_slice = std::chrono::microseconds(50);

pid_t own_thread()
{
    thread_local const pid_t id = gettid();
    return id;
}

} // namespace

Observer::Observer(Worker &worker)
    : worker_(worker), opened_at_(worker.runtime.clock->now()),
      desk_(std::make_shared<Desk>(to_string(worker.address({})), opened_at_)),
      thread_(own_thread())
{
    worker.runtime.listing.add(desk_);
}

Observer::~Observer()
{
    desk_->close();
    worker_.runtime.listing.remove(desk_);
}

void Observer::add(proto::Connection &connection)
{
    connection.serial = next_serial_++;
    connection.active_at = worker_.runtime.clock->now();
    connections_.emplace_hint(connections_.end(), connection.serial, &connection);
}

void Observer::withdraw(const proto::Connection &connection)
{
    connections_.erase(connection.serial);
}

void Observer::note_failure(const proto::Connection &connection, std::string words)
{
    ended_[connection.driver].last_ending = std::move(words);
}

void Observer::forget(const proto::Connection &connection)
{
    connections_.erase(connection.serial);
    if_memory_allows([&] {
        ended_[connection.driver].add(connection);
        if (survey_)
            survey_->note_leaving(connection);
    });
}

void Observer::note_handover(const proto::Connection &connection)
{
    ended_[connection.driver].totals.add_counts(connection);
}

void Observer::note_rest()
{
    if (Helper::is_this_thread())
        return;
    has_rested_ = true;
    awake_since_.reset();
}

void Observer::note_waking(Instant now)
{
    if (!Helper::is_this_thread())
        awake_since_ = now;
}

void Observer::tick(Instant now)
{
    is_helped_ = Helper::is_this_thread();
    if (!is_helped_) {
        longest_pause_ = std::max(longest_pause_, now - awake_since_.value_or(now));
        polled_at_ = awake_since_ = now;
        thread_ = own_thread();
    }
    try {
        if (const Desk::Question asked = desk_->attend(now, thread_);
            std::exchange(question_, asked) != asked) {
            survey_.reset();
            if (asked.ticket != 0)
                survey_.emplace(*this, asked.topic);
        }
        if (survey_ && survey_->advance(worker_.runtime.clock->now() + survey_slice)) {
            desk_->answer(question_, std::move(survey_->rows));
            survey_.reset();
        }
    } catch (const std::bad_alloc &) {
        survey_.reset();
        question_ = {}; // The next tick starts again.
    }
    has_rested_ &= is_helped_;
}

Sheet Observer::report(weft_topic topic) const
{
    Survey survey(*this, topic);
    survey.advance(Instant::max());
    return std::move(survey.rows);
}

void Observer::report_polling(Readings &row, Instant now) const
{
    const char *own_state = has_rested_ ? "sleeping" : "polling";
    row.text("state", is_helped_ ? "background" : own_state);
    row.milliseconds("unpolled_ms", now - polled_at_.value_or(opened_at_))
        .milliseconds("longest_pause_ms", longest_pause_)
        .level("thread", static_cast<std::uint64_t>(thread_));
    if (const int core = sched_getcpu(); core >= 0 && !is_helped_)
        row.level("core", static_cast<std::uint64_t>(core));
}

} // namespace weft::core
