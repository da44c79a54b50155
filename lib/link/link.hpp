// SPDX-License-Identifier: BSD-3-Clause
// One worker's use of one device. Only that worker calls it.
#pragma once

#include "link/channel.hpp"
#include "link/datagram.hpp"
#include "runtime/address.hpp"
#include "runtime/clock.hpp"
#include "runtime/result.hpp"

#include <optional>
#include <span>

namespace weft::link {

struct Packet {
    Channel *channel;
    Bytes bytes;
};

/// How long a worker may sleep if the link's descriptors show nothing. A past time forbids it.
struct WakeDeadlines {
    Instant poll_by = Instant::max();
    Instant tick_by = Instant::max(); ///< Or at the first tick after that.
};

/// The worker, as a link sees it. A link calls it only from receive(), tick() and arm(). During
/// such a call, the worker may shut down the channel that failed, and calls the link for no more.
class Events {
public:
    /// A peer connected to a context that is listening. If an established channel between the two
    /// is thereby stale, failed() comes first. If memory is short it releases the channel and
    /// throws std::bad_alloc, so the link answers the peer only afterwards, and until then lets it
    /// wait.
    virtual void accepted(ChannelPtr channel, EndpointIndex local, const Address &remote) = 0;

    /// The channel is over, and all its packets were returned by earlier calls of receive().
    /// The message gives the cause and a remedy; the worker puts the peer's address before it.
    /// The worker shuts it down within this poll. Until then the peer may be kept from connecting.
    virtual void failed(Channel &channel, const Error &error) = 0;

    /// A link with a bootstrap link cannot serve this peer, and gives up the bootstrap channel in
    /// place of its own, which has passed no packet.
    virtual void replaced(Channel &, ChannelPtr /*bootstrap link*/, std::string_view /*why*/) {}

    /// This link does not lead to the peer after all. If a later one may, the worker connects on
    /// that, releases this channel, which has passed no packet, and returns true. It may throw
    /// std::bad_alloc.
    virtual bool passed_on(Channel &, std::string_view /*why*/) { return false; }

    // A network peer may have several addresses. These tell the worker which names are one peer.

    /// A channel that this side began leads to that worker. It may throw std::bad_alloc.
    virtual void identified(Channel &, WorkerId) {}
    /// After identified(): that worker runs on that host. It may throw too.
    virtual void located(Channel &, HostId) {}
    /// A peer that is about to be accepted says that it has this address too. If the user knows
    /// that address, the worker connects to it now, so that the link finds out. It may throw.
    virtual void claimed(EndpointIndex /*local*/, const Address & /*other_name*/) {}
    /// While it is paused, no new operation may be written to the channel: one that was posted
    /// earlier, under another name, may have to go first. connect() calls this too.
    virtual void paused(Channel &, bool /*is_paused*/) {}
    /// `duplicate`, which has passed no packet, leads to the same endpoint as `kept`. The worker
    /// moves its operations there, and shuts it down.
    virtual void merged(Channel & /*duplicate*/, Channel & /*kept*/) {}

protected:
    ~Events() = default;
};

class Link {
public:
    /// Every channel has been released by then.
    virtual ~Link() = default;

    /// The address at which other hosts reach this link. Empty if it serves this host alone.
    virtual std::optional<Ip> ip() const = 0;
    /// All at which they may, the most promising first.
    virtual std::vector<Ip> ips() { return {}; }

    /// Starts and stops accepting connections for one of the worker's endpoints.
    virtual Result<> listen(EndpointIndex context) = 0;
    virtual void stop_listening(EndpointIndex context) = 0;

    /// Returns at once, and keeps trying until the connect timeout. Two sides that connect to each
    /// other at the same time end up with one channel. WEFT_ERR_UNREACHABLE says that this link
    /// does not lead there, so that the worker tries its next one.
    virtual Result<ChannelPtr> connect(EndpointIndex local, const Address &remote) = 0;

    /// Called at every poll. Fills the start of `burst` and returns how much of it. The packets
    /// stay valid until the next receive(), tick() or arm().
    virtual std::size_t receive(std::span<Packet> burst) = 0;

    /// Takes its own from packets that the application has read, for the next receive(). Moves the
    /// others to the start, and returns how many they are.
    virtual std::size_t input(std::span<rte_mbuf *> packets) { return packets.size(); }

    /// It lasts as the link does. Without one, datagrams go through channels.
    virtual DatagramPort *datagrams() { return nullptr; }

    /// Whether nothing arrives except through input().
    virtual bool is_input_driven() const { return false; }

    /// Called about once a millisecond while the worker polls, and ten times a second at least
    /// while it sleeps: set-up and liveness go here.
    virtual void tick(Instant now) = 0;

    /// What a sleeping worker waits on. They never change.
    virtual std::vector<int> descriptors() const { return {}; }

    /// The worker is about to sleep. Until its next poll, a descriptor must become readable when
    /// something arrives, or when a channel that had no room has some. A link that cannot do that
    /// asks to be polled soon.
    virtual WakeDeadlines arm(Instant now) = 0;

    /// False while released channels still owe their peers something. Closing polls until then.
    virtual bool is_quiescent() const { return true; }

    /// For a bootstrap link: how many channels need its polls, counting those that are still
    /// closing.
    virtual std::size_t channels() const { return 0; }

    // For reports.

    virtual void report(StatsRow & /*row*/) const {}
    /// For the device at that index of Setup::partners.
    virtual void report_partner(std::size_t /*index*/, StatsRow & /*row*/) const {}
    /// The link that it has opened on Setup::bootstrap.
    virtual const Link *bootstrap() const { return nullptr; }
};

} // namespace weft::link
