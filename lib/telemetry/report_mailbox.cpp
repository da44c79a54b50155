// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/report_mailbox.hpp"

#include "runtime/host.hpp"
#include "runtime/text.hpp"

#include <unistd.h>

#include <mutex>
#include <thread>

namespace weft::core {
namespace {

/// A worker that sleeps still ticks ten times a second.
constexpr Duration longest_silence = std::chrono::milliseconds(250);
/// One with many peers that is polled now and then could hold up all readers for hours.
constexpr Duration longest_walk = std::chrono::seconds(30);

std::atomic<std::uint64_t> mailboxes_opened;
std::mutex one_reader;
std::uint32_t last_ticket = 0;

static_assert(std::atomic<ReportMailbox::Request>::is_always_lock_free);

/// "'NAME' is blocked in FUNCTION", as the kernel has it.
std::string state_of_thread(pid_t thread)
{
    const std::string folder = fmt::format("/proc/self/task/{}", thread);
    const std::string line = read_text_file(folder + "/stat");
    const std::size_t name_begins = line.find('(');
    const std::size_t name_ends = line.rfind(") ");
    if (name_ends == std::string::npos || name_begins > name_ends)
        return access(folder.c_str(), F_OK) != 0 && access("/proc/self", F_OK) == 0
                   ? "has exited"
                   : "is in an unknown state";
    const std::string name = quote(line.substr(name_begins + 1, name_ends - name_begins - 1));
    if (line[name_ends + 2] == 'R')
        return fmt::format("{} is running other code, or waiting for a core", name);
    const std::string place = read_text_file(folder + "/wchan");
    return fmt::format("{} is blocked{}", name,
                       place.size() > 1 ? fmt::format(" in {}", place) : "");
}

} // namespace

ReportMailbox::ReportMailbox(std::string address, Instant now)
    : number_(mailboxes_opened++), address_(std::move(address)), ticked_at_(now), thread_(gettid())
{
}

ReportMailbox::Request ReportMailbox::poll_request(Instant now, pid_t thread)
{
    ticked_at_.store(now, std::memory_order_relaxed);
    thread_.store(thread, std::memory_order_relaxed);
    return request_.load(std::memory_order_relaxed);
}

void ReportMailbox::answer(Request question, StatsTable rows)
{
    // Pairs with the exchange in collect().
    delete answer_.exchange(new Answer{question, std::move(rows)}, std::memory_order_acq_rel);
}

StatsRow ReportMailbox::not_polled_row(Duration unpolled) const
{
    const pid_t thread = thread_.load(std::memory_order_relaxed);
    StatsRow row;
    row.level("worker", number_)
        .text("address", address_)
        .text("state", "not polled")
        .milliseconds("unpolled_ms", unpolled)
        .level("thread", static_cast<std::uint64_t>(thread))
        .text("problem",
              unpolled < longest_silence
                  ? "it has too many peers, or is polled too rarely, to finish this report"
                  : fmt::format("it is not being polled: its thread {}", state_of_thread(thread)))
        .text("remedy", "poll it, or open it with WEFT_BACKGROUND");
    return row;
}

/// Empty while it is worth waiting.
std::optional<StatsTable> ReportMailbox::collect(Request question, Instant asked_at)
{
    const Instant now = Clock().now();
    const Instant ticked_at = ticked_at_.load(std::memory_order_relaxed);
    // Pairs with the exchange in answer().
    const std::unique_ptr<Answer> left(answer_.exchange(nullptr, std::memory_order_acq_rel));
    if (left && left->question == question)
        return std::move(left->rows);
    if (closed_)
        return StatsTable();
    if (now < std::min(std::max(ticked_at, asked_at) + longest_silence, asked_at + longest_walk))
        return std::nullopt;
    return StatsTable{not_polled_row(now - ticked_at)};
}

StatsTable ReportMailbox::ask(std::span<const std::shared_ptr<ReportMailbox>> mailboxes,
                              weft_topic topic)
{
    const std::scoped_lock lock(one_reader);
    last_ticket = std::max(last_ticket + 1, 1U);
    const Request question{last_ticket, topic};
    const Instant asked_at = Clock().now();
    for (const std::shared_ptr<ReportMailbox> &mailbox : mailboxes)
        mailbox->request_.store(question, std::memory_order_relaxed);

    StatsTable all;
    for (const std::shared_ptr<ReportMailbox> &mailbox : mailboxes) {
        std::optional<StatsTable> rows = mailbox->collect(question, asked_at);
        for (; !rows; rows = mailbox->collect(question, asked_at))
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        mailbox->request_.store({}, std::memory_order_relaxed);
        std::ranges::move(*rows, std::back_inserter(all));
    }
    return all;
}

} // namespace weft::core
