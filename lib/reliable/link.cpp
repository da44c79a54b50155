// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/link.hpp"

#include "reliable/datagrams.hpp"
#include "reliable/handshake.hpp"
#include "runtime/log.hpp"
#include "runtime/round.hpp"
#include "runtime/unwinding.hpp"

namespace weft::reliable {
namespace {

class PortLink final : public Link {
public:
    PortLink(std::unique_ptr<Port> port, const link::Setup &setup, Options options)
        : hub_(std::move(port), setup, std::move(options)), events_(setup.events),
          handshake_(hub_, directory_, setup), silence_timer_(setup.settings, setup.clock.now())
    {
    }

    std::optional<Ip> ip() const override { return hub_.gateway.traits().ip; }
    int descriptor() const override { return hub_.gateway.traits().descriptor; }
    bool is_input_driven() const override { return hub_.gateway.traits().is_input_driven; }
    const Counters &counters() const override { return hub_.counters; }
    link::DatagramPort *datagrams() override { return &datagrams_; }
    bool is_quiescent() const override { return hub_.closing == 0; }
    std::size_t channels() const override
    {
        return directory_.size() + (datagrams_.in_use() ? 1 : 0);
    }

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
        return hub_.gateway.input(packets);
    }
    void tick(Instant now) override;
    link::WakeDeadlines arm(Instant now) override;
    void report(StatsRow &row) const override { hub_.report(row); }

private:
    std::size_t read_port(std::span<link::Packet> burst);
    void on_arrival(const Arrival &arrival, Instant now) noexcept;
    void on_datagram(Bytes datagram, const Path &from, Instant now);
    void on_greeting(Bytes datagram, const Path &from);
    void on_reset(wire::ConnectionId theirs, const Path &from);
    void on_bounce(const Arrival &bounce);
    void run_timers(Instant now);
    void serve_due(Instant now);
    void settle_endings();

    Hub hub_;
    link::Events &events_;
    Directory directory_{hub_};
    Handshake handshake_;
    Datagrams datagrams_{hub_};
    link::SilenceTimer silence_timer_;
    IncrementalScan liveness_round_; ///< Of the directory's slots.
    Duration polled_{};              ///< Since the round before.
    std::size_t next_slot_ = 0;
    Backoff naps_;
    /// A socket that only listens is read once a tick: a system call would slow the other links.
    bool dozing_ = false;
    bool has_warned_ = false;
    std::array<Arrival, 64> arrivals_;
};

[[gnu::noinline]] std::size_t PortLink::read_port(std::span<link::Packet> burst)
{
    if (!hub_.failed.empty() || !hub_.finished.empty()) [[unlikely]]
        settle_endings();
    hub_.inbox.begin(burst);

    const std::size_t room = std::min(hub_.inbox.room(), arrivals_.size());
    const std::size_t count = room > 0 ? hub_.gateway.receive({arrivals_.data(), room}) : 0;
    if (count == 0 && hub_.timed.empty() && hub_.due.empty()) {
        dozing_ = directory_.empty() && descriptor() >= 0 && hub_.gateway.is_drained();
        return hub_.inbox.filled();
    }

    const Instant now = hub_.clock.now();
    for (const Arrival &arrival : std::span(arrivals_).first(count))
        on_arrival(arrival, now);
    if (now >= hub_.earliest)
        run_timers(now);
    serve_due(now);
    return hub_.inbox.filled();
}

void PortLink::on_arrival(const Arrival &arrival, Instant now) noexcept
try {
    using enum Arrival::Kind;
    Counters::Drops &dropped = hub_.counters.dropped;
    if (arrival.kind != datagram && arrival.kind != corrupt && arrival.kind != oversized)
        return on_bounce(arrival);
    ++hub_.counters.received;
    if (arrival.kind == corrupt)
        ++dropped.corrupt;
    else if (arrival.kind == oversized || arrival.bytes.size() > max_datagram)
        ++dropped.oversized;
    else if (wire::is_unconnected(arrival.bytes))
        datagrams_.on_arrival(arrival.bytes, arrival.path);
    else if (wire::is_greeting(arrival.bytes))
        on_greeting(arrival.bytes, arrival.path);
    else
        on_datagram(arrival.bytes, arrival.path, now);
} catch (const OutOfDescriptors &) {
    has_warned_ =
        has_warned_ || if_memory_allows([] {
            Log("reliable")
                .warning("new peers are turned away for lack of descriptors; raise ulimit -n");
        });
    ++hub_.counters.dropped.no_buffer;
} catch (const std::bad_alloc &) {
    // As good as lost on the way. The others of its burst may have been acknowledged already.
    ++hub_.counters.dropped.no_buffer;
}

void PortLink::on_datagram(Bytes datagram, const Path &from, Instant now)
{
    Counters::Drops &dropped = hub_.counters.dropped;
    const std::optional<wire::PacketHeader> header = wire::decode_header(datagram);
    if (!header) [[unlikely]] {
        ++dropped.malformed;
        return;
    }
    const bool is_reset = header->type == wire::PacketType::reset;
    const bool has_checksum = is_reset || !hub_.gateway.traits().detects_corruption ||
                              (header->flags & wire::PacketHeader::checksummed);
    if (has_checksum && !wire::checksum_holds(datagram)) [[unlikely]] {
        ++dropped.corrupt;
        return;
    }
    if (is_reset) [[unlikely]]
        return on_reset(header->connection, from);

    Connection *connection = directory_.find(header->connection);
    if (!connection) [[unlikely]] {
        ++dropped.stale;
        hub_.gateway.send_reset(from, header->connection);
    } else if (!connection->comes_from_peer(from)) [[unlikely]] {
        connection->count_drop(&Counters::Drops::foreign);
    } else {
        connection->on_packet(*header, datagram.subspan(sizeof *header), now);
    }
}

void PortLink::on_greeting(Bytes datagram, const Path &from)
{
    const std::optional<wire::Greeting> greeting = wire::decode_greeting(datagram);
    if (!greeting)
        ++hub_.counters.dropped.malformed;
    else if (!wire::checksum_holds(datagram))
        ++hub_.counters.dropped.corrupt;
    else
        handshake_.on_greeting(*greeting, from);
}

void PortLink::on_reset(wire::ConnectionId theirs, const Path &from)
{
    bool known = false;
    directory_.for_each_known_as(theirs, [&](Connection &connection) {
        if (!connection.comes_from_peer(from))
            return;
        known = true;
        connection.on_gone("it no longer knows this connection: it restarted, closed, or took this "
                           "side for dead because it did not poll within peer_timeout");
    });
    hub_.counters.dropped.stale += known ? 0 : 1;
}

void PortLink::on_bounce(const Arrival &bounce)
{
    if (wire::is_unconnected(bounce.bytes))
        return;
    const std::optional<wire::PacketHeader> quoted = wire::decode_header(bounce.bytes);
    directory_.for_each_towards(bounce.path, [&](Connection &connection) {
        // A hello from before the peer started, or a packet to its last run, may bounce late.
        const bool concerns_it = quoted ? quoted->connection == connection.peer().connection
                                        : !wire::is_greeting(bounce.bytes);
        if (!concerns_it && connection.state() != Connection::State::connecting)
            return;
        if (bounce.kind == Arrival::Kind::too_big) {
            connection.on_too_big(bounce.fits);
        } else if (bounce.kind == Arrival::Kind::port_unreachable) {
            // A firewall on the peer's host may send the very same message.
            connection.suspect(
                "nothing listens on that port, or a firewall there rejects it; start the peer on "
                "an address that is not loopback, and let UDP through to its port");
            connection.on_gone("its port is closed: the process has exited, or a firewall there "
                               "has begun to reject it");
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
    hub_.earliest = Instant::max();
    for (Connection &connection : hub_.timed) {
        if (connection.deadline() <= now)
            connection.on_deadline(now);
        if (connection.deadline() == Instant::max())
            hub_.timed.remove(connection);
        hub_.earliest = std::min(hub_.earliest, connection.deadline());
    }
}

void PortLink::serve_due(Instant now)
{
    while (Connection *connection = hub_.due.pop_front()) {
        connection->serve(now);
        // It found the port full and went to the back, so the others come first at the next poll.
        if (hub_.due.back() == connection)
            return;
    }
}

void PortLink::settle_endings()
{
    while (hub_.inbox.is_drained() && !hub_.failed.empty()) {
        Connection &connection = *hub_.failed.front();
        events_.failed(connection, connection.take_failure());
    }
    while (Connection *connection = hub_.finished.pop_front())
        directory_.destroy(*connection);
}

void PortLink::tick(Instant now)
{
    dozing_ = false;
    hub_.gateway.tick(now);
    if (liveness_round_.is_over()) {
        const std::optional<Duration> polled = silence_timer_.due(now);
        if (!polled)
            return;
        polled_ = *polled;
        next_slot_ = 0;
        liveness_round_.begin(directory_.slots(), silence_timer_.next() - now, now);
    }
    const std::size_t end = std::min(next_slot_ + liveness_round_.take(now), directory_.slots());
    for (; next_slot_ < end; ++next_slot_)
        if (Connection *connection = directory_.in_slot(next_slot_))
            connection->check_liveness(polled_, now);
    if (next_slot_ == directory_.slots())
        liveness_round_.end();
}

link::WakeDeadlines PortLink::arm(Instant now)
{
    dozing_ = false;
    if (!hub_.failed.empty() || !hub_.finished.empty() || !hub_.inbox.is_drained() ||
        !hub_.gateway.is_drained())
        return {.poll_by = now};
    for (const Connection &connection : hub_.due)
        if (!connection.is_held_up(now))
            return {.poll_by = now};

    link::WakeDeadlines rest{.poll_by = hub_.timed.empty() ? Instant::max() : hub_.earliest,
                             .tick_by =
                                 directory_.empty() ? Instant::max() : silence_timer_.next()};
    if (!liveness_round_.is_over())
        rest.tick_by = now;
    // Nothing tells us when a full port has room again.
    if (descriptor() < 0 || !hub_.due.empty())
        rest.poll_by =
            std::min(rest.poll_by, naps_.next(now, hub_.counters.sent + hub_.counters.received));
    return rest;
}

} // namespace

std::unique_ptr<Link> make_link(std::unique_ptr<Port> port, const link::Setup &setup,
                                Options options)
{
    return std::make_unique<PortLink>(std::move(port), setup, std::move(options));
}

} // namespace weft::reliable
