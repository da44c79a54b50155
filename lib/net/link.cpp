// SPDX-License-Identifier: BSD-3-Clause
#include "net/link.hpp"

#include "net/datagram_port.hpp"
#include "net/handshake.hpp"
#include "net/read_throttle.hpp"
#include "runtime/log.hpp"
#include "runtime/round.hpp"
#include "runtime/unwinding.hpp"

namespace weft::net {
namespace {

std::string_view explain(Arrival::Kind bounce)
{
    switch (bounce) {
    case Arrival::Kind::port_unreachable: // A firewall on the peer's host may send the very same.
        return "nothing listens on that port, or a firewall there rejects it; start the peer on an "
               "address that is not loopback, and let UDP through to its port";
    case Arrival::Kind::prohibited:
        return "a firewall rejects the packets; let UDP through both ways";
    case Arrival::Kind::no_mbufs:
        return "this side's port has run out of mbufs; check what keeps them, and that it "
               "transmits";
    case Arrival::Kind::link_down:
        return "the network link is down; check the interface and its cable";
    case Arrival::Kind::device_down:
        return "this side's NIC is being reset, or has been removed; see its driver's log";
    default:
        return "the host is unreachable; check the address and the route to it";
    }
}

class PortLink final : public Link {
public:
    PortLink(std::vector<std::unique_ptr<Port>> ports, const link::Setup &setup, Options options)
        : state_(std::move(ports), setup, std::move(options)), handshake_(state_, table_, setup),
          silence_timer_(setup.settings, setup.clock.now())
    {
    }

    std::optional<Ip> ip() const override { return state_.ports[0].traits.ip; }
    std::vector<Ip> ips() override;
    std::vector<int> descriptors() const override;
    bool is_input_driven() const override
    {
        return state_.ports.any(&Port::Traits::is_input_driven);
    }
    const Counters &counters() const override { return state_.counters; }
    link::DatagramPort *datagrams() override
    {
        return state_.ports.any(&Port::Traits::is_stream, false) ? &datagrams_ : nullptr;
    }
    bool is_quiescent() const override { return state_.closing == 0; }
    std::size_t channels() const override { return table_.size() + (datagrams_.in_use() ? 1 : 0); }

    Result<> listen(EndpointIndex context) override
    {
        handshake_.listen(context);
        return {};
    }
    void stop_listening(EndpointIndex context) override { handshake_.stop_listening(context); }

    Result<link::ChannelPtr> connect(EndpointIndex local, const Address &remote) override
    {
        dozing_ = false;
        return handshake_.connect(local, remote);
    }

    std::size_t receive(std::span<link::Packet> burst) override
    {
        if (dozing_ && !datagrams_.in_use())
            return 0;
        if (has_only_sockets_ && state_.due.empty() && throttle_.skips_poll(traffic()))
            return 0;
        return read_port(burst);
    }
    std::size_t input(std::span<rte_mbuf *> packets) override
    {
        return state_.ports.input(packets);
    }
    void tick(Instant now) override;
    link::WakeDeadlines arm(Instant now) override;
    void report(StatsRow &row) const override
    {
        state_.counters.report(row);
        row.level("buffer_bytes", state_.buffers.bytes_in_use());
        state_.ports[0].port->report(row);
    }
    void report_partner(std::size_t index, StatsRow &row) const override
    {
        state_.ports[index + 1].port->report(row);
    }

private:
    std::uint64_t traffic() const { return state_.counters.sent + state_.counters.received; }
    std::size_t read_port(std::span<link::Packet> burst);
    void on_arrival(const Arrival &arrival, Instant now) noexcept;
    void on_packet(const Arrival &arrival, Instant now);
    void on_reset(wire::ConnectionId theirs, const Arrival &arrival);
    void on_bounce(const Arrival &bounce, Instant now);
    void run_timers(Instant now);
    void serve_due(Instant now);
    void settle_endings();

    LinkState state_;
    ConnectionTable table_{state_};
    Handshake handshake_;
    DatagramPort datagrams_{state_};
    link::SilenceTimer silence_timer_;
    IncrementalScan liveness_round_; ///< Of the table's slots.
    Duration polled_{};              ///< Since the round before.
    std::size_t next_slot_ = 0;
    Backoff naps_;
    ReadThrottle throttle_;
    const bool has_only_sockets_ = !state_.ports.any(&Port::Traits::is_socket, false);
    bool dozing_ = false; ///< It has no connection, and all its ports doze.
    bool has_warned_ = false;
    std::array<Arrival, LinkState::burst_size> arrivals_;
};

std::vector<Ip> PortLink::ips()
{
    state_.ports.refresh();
    const std::vector<LocalIp> &listed = state_.ports.ips();
    std::vector<Ip> ordered;
    for (const bool leads : {true, false})
        for (std::size_t at = 0; at < listed.size(); ++at)
            if (leads == (at == 0 || listed[at].interface != listed[at - 1].interface))
                ordered.push_back(listed[at].ip);
    return ordered;
}

std::vector<int> PortLink::descriptors() const
{
    std::vector<int> all;
    for (std::size_t via = 0; via < state_.ports.size(); ++via)
        if (state_.ports[via].traits.descriptor >= 0)
            all.push_back(state_.ports[via].traits.descriptor);
    return all;
}

[[gnu::noinline]] std::size_t PortLink::read_port(std::span<link::Packet> burst)
{
    if (!state_.failed.empty() || !state_.finished.empty()) [[unlikely]]
        settle_endings();
    state_.inbox.begin(burst);

    const std::size_t room = std::min(state_.inbox.room(), arrivals_.size());
    const std::size_t count =
        room > 0 ? state_.ports.receive({arrivals_.data(), room}, datagrams_.in_use()) : 0;
    if (count == 0 && state_.timed.empty() && state_.due.empty()) {
        dozing_ = table_.empty() && state_.ports.can_all_doze();
        return state_.inbox.filled();
    }

    const Instant now = state_.clock.now();
    state_.plain_used = 0;
    if (count != 0)
        state_.ports.note_overflows(now);
    for (const Arrival &arrival : std::span(arrivals_).first(count))
        on_arrival(arrival, now);
    if (now >= state_.earliest)
        run_timers(now);
    serve_due(now);
    return state_.inbox.filled();
}

void PortLink::on_arrival(const Arrival &arrival, Instant now) noexcept
try {
    using enum Arrival::Kind;
    Counters::Drops &dropped = state_.counters.dropped;
    if (arrival.kind != datagram && arrival.kind != corrupt && arrival.kind != oversized)
        return on_bounce(arrival, now);
    ++state_.counters.received;
    if (arrival.kind == corrupt)
        ++dropped.corrupt;
    else if (arrival.kind == oversized || arrival.bytes.size() > max_datagram)
        ++dropped.oversized;
    else if (wire::is_unconnected(arrival.bytes))
        datagrams_.on_arrival(arrival);
    else if (wire::is_greeting(arrival.bytes))
        handshake_.on_greeting(arrival, now);
    else
        on_packet(arrival, now);
} catch (const OutOfDescriptors &) {
    has_warned_ = has_warned_ || if_memory_allows([] {
                      Log("net").warning(
                          "new peers are turned away for lack of descriptors; raise ulimit -n");
                  });
    ++state_.counters.dropped.no_buffer;
} catch (const std::bad_alloc &) {
    // As good as lost on the way. The others of its burst may have been acknowledged already.
    ++state_.counters.dropped.no_buffer;
}

void PortLink::on_packet(const Arrival &arrival, Instant now)
{
    const std::optional<wire::PacketHeader> header = wire::decode_header(arrival.bytes);
    // No packet is shorter than a reset, so that answering with one amplifies nothing.
    if (!header || arrival.bytes.size() < sizeof *header + sizeof(wire::Tag)) [[unlikely]] {
        ++state_.counters.dropped.malformed;
    } else if (header->type == wire::PacketType::reset) [[unlikely]] {
        on_reset(header->connection, arrival);
    } else if (Connection *connection = table_.find(header->connection)) [[likely]] {
        connection->on_packet(*header, arrival, now);
    } else {
        ++state_.counters.dropped.stale;
        if (state_.resets.allows(now))
            state_.send_reset(arrival.path, header->connection);
    }
}

void PortLink::on_reset(wire::ConnectionId theirs, const Arrival &arrival)
{
    const auto token = wire::load_once<wire::Tag>(&arrival.bytes[sizeof(wire::PacketHeader)]);
    std::uint64_t *drops = &state_.counters.dropped.stale;
    table_.for_each_known_as(theirs, [&](Connection &connection) {
        if (drops && !connection.is_connecting()) {
            const auto cause = connection.on_reset(arrival.path, token);
            drops = cause ? &(state_.counters.dropped.*cause) : nullptr;
        }
    });
    if (drops)
        ++*drops;
}

void PortLink::on_bounce(const Arrival &bounce, Instant now)
{
    if (wire::is_unconnected(bounce.bytes))
        return;
    if (const std::optional<wire::PacketHeader> quoted = wire::decode_header(bounce.bytes))
        return table_.for_each_known_as(quoted->connection, [&](Connection &connection) {
            Path *path = connection.sender_of(*quoted, bounce.path);
            if (path && bounce.kind == Arrival::Kind::too_big)
                return connection.on_too_big(*path, bounce.fits);
            if (path)
                connection.suspect(explain(bounce.kind));
            if (path && bounce.kind == Arrival::Kind::port_unreachable)
                connection.on_closed(*path, now);
        });
    // Anyone can send ICMP. One that quotes no packet is only a guess at why the peer is silent.
    const std::optional<wire::Greeting> greeting = wire::decode_greeting(bounce.bytes);
    const bool is_local = bounce.kind == Arrival::Kind::link_down ||
                          bounce.kind == Arrival::Kind::device_down ||
                          bounce.kind == Arrival::Kind::no_mbufs;
    table_.for_each_towards(bounce.path, [&](Connection &connection) {
        // A peer that has answered is given up early on suspicion, so that needs evidence.
        if (connection.state() == Connection::State::joining && !is_local &&
            (!greeting || greeting->sender != connection.origin.id))
            return;
        if (bounce.kind != Arrival::Kind::too_big &&
            (connection.is_connecting() || !wire::is_greeting(bounce.bytes)))
            connection.suspect(explain(bounce.kind));
    });
}

void PortLink::run_timers(Instant now)
{
    state_.earliest = Instant::max();
    for (Connection &connection : state_.timed) {
        if (connection.deadline() <= now)
            connection.on_deadline(now);
        if (connection.deadline() == Instant::max())
            state_.timed.remove(connection);
        state_.earliest = std::min(state_.earliest, connection.deadline());
    }
}

void PortLink::serve_due(Instant now)
{
    while (Connection *connection = state_.due.pop_front()) {
        connection->serve(now);
        // It found the port full and went to the back, so the others come first at the next poll.
        if (state_.due.back() == connection)
            return;
    }
}

void PortLink::settle_endings()
{
    while (state_.inbox.is_drained() && !state_.failed.empty()) {
        Connection &connection = *state_.failed.front();
        state_.events.failed(connection, connection.take_failure());
    }
    while (Connection *connection = state_.finished.pop_front())
        table_.destroy(*connection);
}

void PortLink::tick(Instant now)
{
    dozing_ = false;
    throttle_.read_at_next_poll();
    state_.ports.tick(now);
    handshake_.aliases.review_paused();
    if (liveness_round_.is_over()) {
        const std::optional<Duration> polled = silence_timer_.due(now);
        if (!polled)
            return;
        if_memory_allows([this] { state_.ports.refresh(); });
        polled_ = *polled;
        next_slot_ = 0;
        liveness_round_.begin(table_.slots(), silence_timer_.next() - now, now);
    }
    const std::size_t end = std::min(next_slot_ + liveness_round_.take(now), table_.slots());
    for (; next_slot_ < end; ++next_slot_)
        if (Connection *connection = table_.in_slot(next_slot_))
            connection->check_liveness(polled_, now);
    if (next_slot_ == table_.slots())
        liveness_round_.end();
}

link::WakeDeadlines PortLink::arm(Instant now)
{
    dozing_ = false;
    throttle_.read_at_next_poll();
    const bool are_signalled = state_.ports.arm(now);
    if (!state_.failed.empty() || !state_.finished.empty() || !state_.inbox.is_drained() ||
        !state_.ports.is_drained())
        return {.poll_by = now};
    for (const Connection &connection : state_.due)
        if (!connection.is_held_up())
            return {.poll_by = now};

    link::WakeDeadlines rest{.poll_by = state_.timed.empty() ? Instant::max() : state_.earliest,
                             .tick_by = table_.empty() ? Instant::max() : silence_timer_.next()};
    if (!liveness_round_.is_over())
        rest.tick_by = now;
    // Nothing tells us when a full port has room again.
    if (!are_signalled || !state_.due.empty())
        rest.poll_by = std::min(rest.poll_by, naps_.next(now, traffic()));
    return rest;
}

} // namespace

std::unique_ptr<Link> make_link(std::vector<std::unique_ptr<Port>> ports, const link::Setup &setup,
                                Options options)
{
    return std::make_unique<PortLink>(std::move(ports), setup, std::move(options));
}

std::unique_ptr<Link> make_link(std::unique_ptr<Port> port, const link::Setup &setup,
                                Options options)
{
    std::vector<std::unique_ptr<Port>> ports;
    ports.push_back(std::move(port));
    return make_link(std::move(ports), setup, std::move(options));
}

} // namespace weft::net
