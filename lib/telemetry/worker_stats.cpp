// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/worker_stats.hpp"

#include "core/worker.hpp"
#include "progress/progress_thread.hpp"
#include "proto/connection.hpp"
#include "runtime/unwinding.hpp"
#include "telemetry/worker_registry.hpp"

#include <sched.h>

namespace weft::core {
namespace {

/// What a report may take of one tick, give or take a row.
constexpr Duration walk_slice = std::chrono::microseconds(50);

pid_t own_thread()
{
    thread_local const pid_t id = gettid();
    return id;
}

} // namespace

WorkerStats::WorkerStats(Worker &worker, WorkerRegistry &registry)
    : worker_(worker), registry_(registry), opened_at_(worker.runtime.clock->now()),
      mailbox_(std::make_shared<ReportMailbox>(to_string(worker.links.address({})), opened_at_)),
      thread_(own_thread())
{
    registry.add(mailbox_);
}

WorkerStats::~WorkerStats()
{
    mailbox_->close();
    registry_.remove(mailbox_);
}

const WorkerStats &WorkerStats::of(const Worker &worker)
{
    return static_cast<const WorkerStats &>(*worker.monitor);
}

void WorkerStats::note_failure(const proto::Connection &connection, std::string words)
{
    ended_[connection.driver].last_ending = std::move(words);
}

void WorkerStats::forget(const proto::Connection &connection)
{
    if_memory_allows([&] {
        ended_[connection.driver].add(connection);
        if (walk_)
            walk_->note_leaving(connection);
    });
}

void WorkerStats::note_handover(const proto::Connection &connection)
{
    ended_[connection.driver].handed_over.add_counts(connection);
}

void WorkerStats::on_sleep()
{
    if (ProgressThread::is_this_thread())
        return;
    has_rested_ = true;
    awake_since_.reset();
}

void WorkerStats::on_wake(Instant now)
{
    if (!ProgressThread::is_this_thread())
        awake_since_ = now;
}

void WorkerStats::tick(Instant now)
{
    is_in_background_ = ProgressThread::is_this_thread();
    if (!is_in_background_) {
        longest_pause_ = std::max(longest_pause_, now - awake_since_.value_or(now));
        polled_at_ = awake_since_ = now;
        thread_ = own_thread();
    }
    try {
        if (const ReportMailbox::Request asked = mailbox_->poll_request(now, thread_);
            std::exchange(request_, asked) != asked) {
            if (asked.ticket != 0)
                walk_.emplace(*this, asked.topic);
            else
                walk_.reset();
        }
        if (walk_ && walk_->advance(worker_.runtime.clock->now() + walk_slice)) {
            mailbox_->answer(request_, std::move(walk_->rows));
            walk_.reset();
        }
    } catch (const std::bad_alloc &) {
        walk_.reset();
        request_ = {}; // The next tick starts again.
    }
    has_rested_ &= is_in_background_;
}

StatsTable WorkerStats::report(weft_topic topic) const
{
    StatsWalk walk(*this, topic);
    walk.advance(Instant::max());
    return std::move(walk.rows);
}

void WorkerStats::report_polling(StatsRow &row, Instant now) const
{
    const char *own_state = has_rested_ ? "sleeping" : "polling";
    row.text("state", is_in_background_ ? "background" : own_state);
    row.milliseconds("unpolled_ms", now - polled_at_.value_or(opened_at_))
        .milliseconds("longest_pause_ms", longest_pause_)
        .level("thread", static_cast<std::uint64_t>(thread_));
    if (const int core = sched_getcpu(); core >= 0 && !is_in_background_)
        row.level("core", static_cast<std::uint64_t>(core));
}

} // namespace weft::core
