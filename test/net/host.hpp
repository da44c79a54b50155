// SPDX-License-Identifier: BSD-3-Clause
// Stands in for a worker on any link: it writes numbered records, and checks those that come.
#pragma once

#include "net/link.hpp"
#include "runtime/shared_pool.hpp"

#include <deque>

namespace weft::test {

/// The test fails if the row has no such field.
std::uint64_t value_in(const StatsRow &row, std::string_view name);

/// One channel, and what went through it.
struct Stream {
    link::ChannelPtr channel;
    EndpointIndex local{};
    Address remote;

    std::deque<std::size_t> backlog; ///< The lengths of the records still to write.
    std::uint32_t written = 0;
    std::uint32_t read = 0;
    std::size_t bytes_read = 0;
    std::size_t packets_read = 0;
    std::size_t longest_packet = 0;
    bool never_drains = false; ///< Each record that is written is followed by another.
    bool echoes = false;       ///< Answers each record with a short one.
    bool marks = true;         ///< Its records stand for messages, not for the engine's own frames.
    std::optional<Error> failure;
    Stream *merged_into = nullptr;
    bool is_paused = false;

    static constexpr std::size_t shortest = 8;
    /// A record of this length fills a packet, however long that is by then.
    static constexpr std::size_t full = 0;

    void send(std::size_t count, std::size_t length = shortest)
    {
        backlog.insert(backlog.end(), count, length);
    }
    bool finished() const { return backlog.empty() && channel->delivered(); }
    Error error() const { return failure.value_or(Error{WEFT_OK, "it has not failed"}); }

    /// A field of the channel's report.
    std::uint64_t reported(std::string_view name) const;

    void write_backlog();
    void check(Bytes packet);
};

class Host final : public link::Events {
public:
    Host(const Address &at, Settings chosen, const Clock &clock);

    link::Setup setup(bool outbound_only = false);
    /// Listens on context 0.
    void attach(std::unique_ptr<net::Link> opened);

    Stream &connect(const Address &remote, EndpointIndex local = {});
    void poll();

    const net::Counters &counters() const { return link->counters(); }

    Address address;
    WorkerId worker{};
    Settings settings;
    bool polling = true;
    std::unique_ptr<net::Link> link;
    std::deque<Stream> streams;

private:
    void accepted(link::ChannelPtr channel, EndpointIndex local, const Address &remote) override;
    void failed(link::Channel &channel, const Error &error) override;
    void merged(link::Channel &duplicate, link::Channel &kept) override;
    void paused(link::Channel &channel, bool is_paused) override;
    Stream &add(link::ChannelPtr channel, EndpointIndex local, const Address &remote);

    const Clock &clock_;
    SharedPool shared_pool_{0};
    Instant next_tick_;
};

} // namespace weft::test
