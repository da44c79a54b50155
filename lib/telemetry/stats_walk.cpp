// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/stats_walk.hpp"

#include "core/datagram_endpoint.hpp"
#include "core/endpoint.hpp"
#include "telemetry/waits.hpp"
#include "telemetry/worker_stats.hpp"

namespace weft::core {
namespace {

std::uint64_t amount(std::int64_t value) { return static_cast<std::uint64_t>(value); }

void report_queues(Endpoint &endpoint, StatsRow &row)
{
    std::int64_t held = 0;
    std::size_t queued = 0;
    for (const proto::Connection &connection : endpoint.connections) {
        held += connection.stats.held;
        queued += connection.tx.backlog_length;
    }
    row.text("address", to_string(endpoint.address()))
        .level("receives", endpoint.receives_pending)
        .level("held", static_cast<std::uint64_t>(held))
        .level("queued", queued)
        .level("send_completions", endpoint.sent->count)
        .level("recv_completions", endpoint.received.count);
    if (endpoint.buffered_recv)
        row.level("lent", endpoint.buffered_recv->buffers.in_use())
            .level("lent_limit", endpoint.buffered_recv->most_lent);
    if (endpoint.datagrams)
        endpoint.datagrams->report(row);
}

} // namespace

void DeviceRecord::add(const proto::Connection &connection)
{
    totals.add(connection);
    ++(connection.failed() ? ended : open);
}

StatsWalk::StatsWalk(const WorkerStats &worker_stats, weft_topic topic)
    : worker_stats_(worker_stats), worker_(worker_stats.worker_), topic_(topic),
      connections_end_(topic == WEFT_TOPIC_QUEUES ? 0 : worker_.connections_opened),
      devices_(worker_stats.ended_)
{
    // Growing would move all the rows so far within one tick.
    if (topic == WEFT_TOPIC_PEERS)
        rows.reserve(worker_.connections.size());
}

bool StatsWalk::advance(Instant deadline)
{
    while (step())
        if (worker_.runtime.clock->now() >= deadline)
            return false;
    finish();
    return true;
}

void StatsWalk::note_leaving(const proto::Connection &connection)
{
    if (connection.serial >= next_connection_ && connection.serial < connections_end_)
        devices_[connection.driver].add(connection);
}

bool StatsWalk::step()
{
    const auto &connections = worker_.connections;
    if (const auto next = connections.lower_bound(next_connection_);
        next != connections.end() && next->first < connections_end_) {
        next_connection_ = next->first + 1;
        visit(*next->second);
        return true;
    }
    if ((topic_ != WEFT_TOPIC_QUEUES && topic_ != WEFT_TOPIC_WAITS) || next_endpoint_ > UINT16_MAX)
        return false;
    const auto next = worker_.endpoints().lower_bound(static_cast<EndpointIndex>(next_endpoint_));
    if (next == worker_.endpoints().end())
        return false;
    next_endpoint_ = static_cast<std::uint32_t>(next->first) + 1;
    visit(*next->second);
    return true;
}

void StatsWalk::finish()
{
    if (topic_ == WEFT_TOPIC_WORKERS) {
        add_worker();
    } else if (topic_ == WEFT_TOPIC_LINKS) {
        add_links();
    } else if (topic_ == WEFT_TOPIC_WAITS) {
        const StatsRow heading = begin_row(std::nullopt);
        Waits waits(rows, heading);
        waits.add(worker_.engine);
        if (worker_stats_.is_in_background_)
            worker_stats_.report_polling(waits.add_not_polled(), worker_.runtime.clock->now());
    }
}

StatsRow StatsWalk::begin_row(std::optional<std::uint64_t> id) const
{
    constexpr unsigned worker_shift = 40;
    constexpr std::size_t usual_fields = 48;
    const std::uint64_t number = worker_stats_.mailbox_->number();
    StatsRow row;
    if (id) {
        row.id = (number + 1) << worker_shift | *id;
        row.fields.reserve(usual_fields);
    }
    row.level("worker", number);
    return row;
}

StatsRow StatsWalk::begin_row(const Endpoint &endpoint, std::optional<std::uint64_t> id) const
{
    StatsRow row = begin_row(id);
    row.level("endpoint", static_cast<std::uint64_t>(endpoint.address().context));
    return row;
}

StatsRow StatsWalk::begin_row(const proto::Connection &connection,
                              std::optional<std::uint64_t> id) const
{
    const Endpoint &endpoint = Endpoint::of(connection);
    StatsRow row = begin_row(endpoint, id);
    row.text("peer", endpoint.name_of(connection.peer)).text("driver", connection.driver_in_use());
    return row;
}

void StatsWalk::visit(proto::Connection &connection)
{
    if (topic_ == WEFT_TOPIC_PEERS) {
        add_peer(connection);
    } else if (topic_ == WEFT_TOPIC_PATHS) {
        add_paths(connection);
    } else if (topic_ == WEFT_TOPIC_WAITS) {
        const StatsRow heading = begin_row(connection, std::nullopt);
        Waits(rows, heading).add(connection, worker_.runtime.clock->now());
    } else {
        devices_[connection.driver].add(connection);
    }
}

void StatsWalk::visit(Endpoint &endpoint)
{
    if (topic_ == WEFT_TOPIC_QUEUES) {
        report_queues(endpoint, rows.emplace_back(begin_row(endpoint, endpoint.serial)));
    } else {
        const StatsRow heading = begin_row(endpoint, std::nullopt);
        Waits(rows, heading).add(endpoint);
    }
}

void StatsWalk::add_peer(proto::Connection &connection)
{
    using enum wire::CreditType;
    StatsRow &row = rows.emplace_back(begin_row(connection, connection.serial));
    if (connection.failed())
        row.text("state", "ended");
    else
        row.text("state", connection.channel->block_reason().is_connecting ? "connecting" : "open");
    Totals own;
    own.add(connection);
    own.report(row);
    row.level("held_bytes", amount(connection.issued(bytes).held))
        .level("credit_bytes", amount(connection.balance(bytes).available))
        .level("credit_announcements", amount(connection.balance(announcements).available))
        .milliseconds("idle_ms", worker_.runtime.clock->now() - connection.liveness.active_at);
    if (connection.failed()) {
        row.text("ending", worker_.runtime.peers.last_failure(connection.peer).message);
    } else {
        const weft_path path = Endpoint::path_of(connection);
        row.level("eager_limit", path.eager_limit).level("rendezvous_from", path.rendezvous_from);
        connection.channel->report(row);
    }
    row.text("why", connection.why);
}

void StatsWalk::add_paths(const proto::Connection &connection)
{
    if (connection.failed())
        return;
    const Endpoint &endpoint = Endpoint::of(connection);
    for (const link::PathInfo &path : connection.channel->paths()) {
        StatsRow &row =
            rows.emplace_back(begin_row(endpoint, connection.serial * WEFT_MAX_PATHS + path.id));
        row.text("peer", endpoint.name_of(connection.peer))
            .level("path", path.id)
            .text("driver", path.driver)
            .text("local", to_string(path.local))
            .text("remote", to_string(path.remote))
            .text("state", path.state)
            .count("bytes_sent", path.bytes_sent)
            .count("bytes_received", path.bytes_received);
        row.fields.insert(row.fields.end(), path.details.fields.begin(), path.details.fields.end());
    }
}

StatsRow &StatsWalk::add_link(const ConfiguredDevice &device)
{
    const std::vector<ConfiguredDevice> &configured = worker_.runtime.devices;
    const auto place = std::ranges::find(configured, device.name, &ConfiguredDevice::name);
    const DeviceRecord &record = devices_[device.driver.c_str()];
    StatsRow &row =
        rows.emplace_back(begin_row(static_cast<std::uint64_t>(place - configured.begin())));
    row.text("driver", device.driver)
        .text("device", device.name)
        .level("connections", record.open)
        .count("connections_ended", record.ended)
        .text("last_ending", record.last_ending);
    Totals totals = record.totals;
    totals.add(record.handed_over);
    totals.report(row);
    return row;
}

void StatsWalk::add_links()
{
    for (const std::unique_ptr<OpenLink> &open : worker_.links) {
        open->link->report(add_link(open->device));
        if (const link::Link *bootstrap = open->link->bootstrap())
            bootstrap->report(add_link(*open->device.bootstrap));
        const ConfiguredDevice *first = open->device.base();
        const link::Link &shared = open->link->bootstrap() ? *open->link->bootstrap() : *open->link;
        for (std::size_t at = 0; at < first->partners.size(); ++at)
            shared.report_partner(at, add_link(first[at + 1]));
    }
}

void StatsWalk::add_worker()
{
    StatsRow &row = rows.emplace_back(begin_row(0));
    row.text("address", worker_stats_.mailbox_->address());
    worker_stats_.report_polling(row, worker_.runtime.clock->now());
    if (worker_.placement().node >= 0)
        row.level("numa_node", static_cast<std::uint64_t>(worker_.placement().node));
    // A level: it is of the last thread that polled.
    if (const std::optional<long> preemptions = worker_.yield_policy.preemptions())
        row.level("preemptions", static_cast<std::uint64_t>(*preemptions));
    row.level("endpoints", worker_.endpoints().size());

    Totals all;
    std::uint64_t open = 0;
    for (const auto &[driver, record] : devices_) {
        all.add(record.totals);
        open += record.open;
    }
    row.level("connections", open);
    all.report(row);
    proto::Engine &engine = worker_.engine;
    const proto::CreditPool &credit_pool = engine.credit_pool(wire::CreditType::bytes);
    row.level("held_bytes", amount(credit_pool.held))
        .level("held_bytes_limit", amount(credit_pool.hold_limit))
        .level("inject_bytes", worker_.runtime.settings.budget - amount(engine.inject_budget))
        .text("problem", engine.shortage().message);
}

} // namespace weft::core
