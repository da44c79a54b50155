// SPDX-License-Identifier: BSD-3-Clause
#include "endpoint/survey.hpp"

#include "endpoint/endpoint.hpp"
#include "endpoint/observer.hpp"
#include "endpoint/waits.hpp"

namespace weft::core {
namespace {

std::uint64_t amount(std::int64_t value) { return static_cast<std::uint64_t>(value); }

} // namespace

void DeviceRecord::add(const proto::Connection &connection)
{
    totals.add(connection);
    ++(connection.failed() ? ended : open);
}

Survey::Survey(const Observer &observer, weft_topic topic)
    : observer_(observer), worker_(observer.worker_), topic_(topic),
      connections_end_(topic == WEFT_TOPIC_QUEUES ? 0 : observer.next_serial_),
      devices_(observer.ended_)
{
    // Growing would move all the rows so far within one tick.
    if (topic == WEFT_TOPIC_PEERS)
        rows.reserve(observer.connections_.size());
}

bool Survey::advance(Instant deadline)
{
    while (step())
        if (worker_.runtime.clock->now() >= deadline)
            return false;
    finish();
    return true;
}

void Survey::note_leaving(const proto::Connection &connection)
{
    if (connection.serial >= next_connection_ && connection.serial < connections_end_)
        devices_[connection.driver].add(connection);
}

bool Survey::step()
{
    const auto &connections = observer_.connections_;
    if (const auto next = connections.lower_bound(next_connection_);
        next != connections.end() && next->first < connections_end_) {
        next_connection_ = next->first + 1;
        visit(*next->second);
        return true;
    }
    if ((topic_ != WEFT_TOPIC_QUEUES && topic_ != WEFT_TOPIC_WAITS) || next_endpoint_ > UINT16_MAX)
        return false;
    const auto next = worker_.endpoints().lower_bound(static_cast<ContextId>(next_endpoint_));
    if (next == worker_.endpoints().end())
        return false;
    next_endpoint_ = static_cast<std::uint32_t>(next->first) + 1;
    visit(*next->second);
    return true;
}

void Survey::finish()
{
    if (topic_ == WEFT_TOPIC_WORKERS) {
        add_worker();
    } else if (topic_ == WEFT_TOPIC_LINKS) {
        add_links();
    } else if (topic_ == WEFT_TOPIC_WAITS) {
        const Readings heading = begin_row(std::nullopt);
        Waits waits(rows, heading);
        waits.add(worker_.engine);
        if (observer_.is_helped_)
            observer_.report_polling(waits.add_absent_application(), worker_.runtime.clock->now());
    }
}

Readings Survey::begin_row(std::optional<std::uint64_t> id) const
{
    constexpr unsigned worker_shift = 40;
    constexpr std::size_t usual_fields = 48;
    const std::uint64_t number = observer_.desk_->number();
    Readings row;
    if (id) {
        row.id = (number + 1) << worker_shift | *id;
        row.fields.reserve(usual_fields);
    }
    row.level("worker", number);
    return row;
}

Readings Survey::begin_row(const Endpoint &endpoint, std::optional<std::uint64_t> id) const
{
    Readings row = begin_row(id);
    row.level("endpoint", static_cast<std::uint64_t>(endpoint.address().context));
    return row;
}

Readings Survey::begin_row(const proto::Connection &connection,
                           std::optional<std::uint64_t> id) const
{
    const Endpoint &endpoint = Endpoint::of(connection);
    Readings row = begin_row(endpoint, id);
    row.text("peer", endpoint.name_of(connection.peer)).text("driver", connection.driver);
    return row;
}

void Survey::visit(proto::Connection &connection)
{
    if (topic_ == WEFT_TOPIC_PEERS) {
        add_peer(connection);
    } else if (topic_ == WEFT_TOPIC_WAITS) {
        const Readings heading = begin_row(connection, std::nullopt);
        Waits(rows, heading).add(connection, worker_.runtime.clock->now());
    } else {
        devices_[connection.driver].add(connection);
    }
}

void Survey::visit(Endpoint &endpoint)
{
    if (topic_ == WEFT_TOPIC_QUEUES) {
        endpoint.report_queues(rows.emplace_back(begin_row(endpoint, endpoint.serial)));
    } else {
        const Readings heading = begin_row(endpoint, std::nullopt);
        Waits(rows, heading).add(endpoint);
    }
}

void Survey::add_peer(proto::Connection &connection)
{
    using enum wire::Currency;
    Readings &row = rows.emplace_back(begin_row(connection, connection.serial));
    if (connection.failed())
        row.text("state", "ended");
    else
        row.text("state", connection.channel->obstacle().is_connecting ? "connecting" : "open");
    Totals own;
    own.add(connection);
    own.report(row);
    row.level("held_bytes", amount(connection.loan(bytes).held))
        .level("credit_bytes", amount(connection.balance(bytes).available))
        .level("credit_announcements", amount(connection.balance(announcements).available))
        .milliseconds("idle_ms", worker_.runtime.clock->now() - connection.active_at);
    if (connection.failed()) {
        row.text("ending", worker_.runtime.peers.last_failure(connection.peer).message);
    } else {
        const weft_path path = Endpoint::path_of(connection);
        row.level("eager_limit", path.eager_limit).level("rendezvous_from", path.rendezvous_from);
        connection.channel->report(row);
    }
    row.text("why", connection.why);
}

Readings &Survey::add_link(const ConfiguredDevice &device)
{
    const std::vector<ConfiguredDevice> &configured = worker_.runtime.devices;
    const auto place = std::ranges::find(configured, device.name, &ConfiguredDevice::name);
    const DeviceRecord &record = devices_[device.driver.c_str()];
    Readings &row =
        rows.emplace_back(begin_row(static_cast<std::uint64_t>(place - configured.begin())));
    row.text("driver", device.driver)
        .text("device", device.name)
        .level("connections", record.open)
        .count("connections_ended", record.ended)
        .text("last_ending", record.last_ending);
    record.totals.report(row);
    return row;
}

void Survey::add_links()
{
    for (const std::unique_ptr<OpenLink> &open : worker_.links()) {
        open->link->report(add_link(open->device));
        if (const link::Link *carrier = open->link->carrier())
            carrier->report(add_link(*open->device.carrier));
    }
}

void Survey::add_worker()
{
    Readings &row = rows.emplace_back(begin_row(0));
    row.text("address", observer_.desk_->address());
    observer_.report_polling(row, worker_.runtime.clock->now());
    worker_.report(row);

    Totals all;
    std::uint64_t open = 0;
    for (const auto &[driver, record] : devices_) {
        all.add(record.totals);
        open += record.open;
    }
    row.level("connections", open);
    all.report(row);
    proto::Engine &engine = worker_.engine;
    const proto::Lender &lender = engine.lender(wire::Currency::bytes);
    row.level("held_bytes", amount(lender.held))
        .level("held_bytes_limit", amount(lender.hold_limit))
        .level("inject_bytes", worker_.runtime.settings.budget - amount(engine.copy_room))
        .text("problem", engine.shortage().message);
}

} // namespace weft::core
