// SPDX-License-Identifier: BSD-3-Clause
#include "net/link.hpp"

#include "net/datagram_port.hpp"
#include "net/handshake.hpp"
#include "runtime/log.hpp"
#include "runtime/round.hpp"
#include "runtime/unwinding.hpp"

namespace weft::net {
namespace {

class PortLink final : public Link {
public:
    PortLink(std::unique_ptr<Port> port, const link::Setup &setup, Options options)
        : state_(std::move(port), setup, std::move(options)), handshake_(state_, table_, setup),
          silence_timer_(setup.settings, setup.clock.now())
    {
    }

    std::optional<Ip> ip() const override { return state_.io.traits.ip; }
    int descriptor() const override { return state_.io.traits.descriptor; }
    bool is_input_driven() const override { return state_.io.traits.is_input_driven; }
    const Counters &counters() const override { return state_.counters; }
    link::DatagramPort *datagrams() override { return &datagrams_; }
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
        return dozing_ && !datagrams_.in_use() ? 0 : read_port(burst);
    }
    std::size_t input(std::span<rte_mbuf *> packets) override
    {
        return state_.io.port->input(packets);
    }
    void tick(Instant now) override;
    link::WakeDeadlines arm(Instant now) override;
    void report(StatsRow &row) const override
    {
        state_.counters.report(row);
        row.level("buffer_bytes", state_.buffers.bytes_in_use());
        state_.io.port->report(row);
    }

private:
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
    IncrementalScan liveness_round_; ///< Of the directory's slots.
    Duration polled_{};              ///< Since the round before.
    std::size_t next_slot_ = 0;
    Backoff naps_;
    /// A socket that only listens is read once a tick: a system call would slow the other links.
    bool dozing_ = false;
    bool has_warned_ = false;
    std::array<Arrival, LinkState::burst_size> arrivals_;
};

[[gnu::noinline]] std::size_t PortLink::read_port(std::span<link::Packet> burst)
{
    if (!state_.failed.empty() || !state_.finished.empty()) [[unlikely]]
        settle_endings();
    state_.inbox.begin(burst);

    const std::size_t room = std::min(state_.inbox.room(), arrivals_.size());
    const std::size_t count = room > 0 ? state_.io.receive({arrivals_.data(), room}) : 0;
    if (count == 0 && state_.timed.empty() && state_.due.empty()) {
        dozing_ = table_.empty() && descriptor() >= 0 && state_.io.is_drained();
        return state_.inbox.filled();
    }

    const Instant now = state_.clock.now();
    state_.plain_used = 0;
    if (const std::uint32_t overflows = state_.io.port->overflows();
        std::exchange(state_.overflows, overflows) != overflows) [[unlikely]]
        state_.overflowed_at = now;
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
        if (connection.tuple().has_same_remote(arrival.path) && !connection.is_connecting())
            drops = connection.on_reset(token) ? nullptr : &state_.counters.dropped.unauthentic;
    });
    if (drops)
        ++*drops;
}

void PortLink::on_bounce(const Arrival &bounce, Instant now)
{
    if (wire::is_unconnected(bounce.bytes))
        return;
    const std::optional<wire::PacketHeader> quoted = wire::decode_header(bounce.bytes);
    const std::optional<wire::Greeting> greeting = wire::decode_greeting(bounce.bytes);
    const bool is_local =
        bounce.kind == Arrival::Kind::link_down || bounce.kind == Arrival::Kind::no_mbufs;
    table_.for_each_towards(bounce.path, [&](Connection &connection) {
        // A peer that has answered is given up early on suspicion, so that needs evidence.
        if (connection.state() == Connection::State::joining && !is_local &&
            (!greeting || greeting->sender != connection.origin.id))
            return;
        // Anyone can send ICMP. One that quotes nothing is only a guess at why the peer is silent.
        const bool is_credible =
            quoted && !connection.is_connecting() && connection.has_just_sent(*quoted);
        if (!is_credible && !connection.is_connecting() &&
            (quoted || wire::is_greeting(bounce.bytes)))
            return;
        if (bounce.kind == Arrival::Kind::too_big) {
            if (is_credible)
                connection.on_too_big(bounce.fits);
        } else if (bounce.kind == Arrival::Kind::port_unreachable) {
            // A firewall on the peer's host may send the very same message.
            connection.suspect(
                "nothing listens on that port, or a firewall there rejects it; start the peer on "
                "an address that is not loopback, and let UDP through to its port");
            if (is_credible)
                connection.on_port_closed(now);
        } else if (bounce.kind == Arrival::Kind::prohibited) {
            connection.suspect("a firewall rejects the packets; let UDP through both ways");
        } else if (bounce.kind == Arrival::Kind::no_mbufs) {
            connection.suspect("this side's port has run out of mbufs; check what keeps them, and "
                               "that it transmits");
        } else if (bounce.kind == Arrival::Kind::link_down) {
            connection.suspect("the network link is down; check the interface and its cable");
        } else {
            connection.suspect("the host is unreachable; check the address and the route to it");
        }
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
    state_.io.port->tick(now);
    handshake_.aliases.review_paused();
    if (liveness_round_.is_over()) {
        const std::optional<Duration> polled = silence_timer_.due(now);
        if (!polled)
            return;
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
    if (!state_.failed.empty() || !state_.finished.empty() || !state_.inbox.is_drained() ||
        !state_.io.is_drained())
        return {.poll_by = now};
    for (const Connection &connection : state_.due)
        if (!connection.is_held_up())
            return {.poll_by = now};

    link::WakeDeadlines rest{.poll_by = state_.timed.empty() ? Instant::max() : state_.earliest,
                             .tick_by = table_.empty() ? Instant::max() : silence_timer_.next()};
    if (!liveness_round_.is_over())
        rest.tick_by = now;
    // Nothing tells us when a full port has room again.
    if (descriptor() < 0 || !state_.due.empty())
        rest.poll_by = std::min(rest.poll_by,
                                naps_.next(now, state_.counters.sent + state_.counters.received));
    return rest;
}

} // namespace

Options Options::read(Devargs &args)
{
    Options options;
    options.encrypts = args.flag("encrypt", options.encrypts);
    options.key_lifetime = static_cast<std::uint32_t>(
        args.size("rekey", options.key_lifetime, 16, options.key_lifetime));
    return options;
}

std::unique_ptr<Link> make_link(std::unique_ptr<Port> port, const link::Setup &setup,
                                Options options)
{
    return std::make_unique<PortLink>(std::move(port), setup, std::move(options));
}

} // namespace weft::net
