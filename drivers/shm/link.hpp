// SPDX-License-Identifier: BSD-3-Clause
// One worker's shared-memory link: it listens, dials, and watches its peers on the slow timer.
#pragma once

#include "runtime/round.hpp"
#include "shm/shm_channel.hpp"

#include <sys/epoll.h>

#include <map>
#include <tuple>

namespace weft::shm {

class Link final : public link::Link {
public:
    static Result<std::unique_ptr<link::Link>> open(const link::Setup &setup,
                                                    const Options &options);

    std::optional<Ip> ip() const override { return std::nullopt; }
    Result<> listen(EndpointIndex context) override;
    void stop_listening(EndpointIndex context) override;
    Result<link::ChannelPtr> connect(EndpointIndex local, const Address &remote) override;
    std::size_t receive(std::span<link::Packet> burst) override { return poller_.receive(burst); }
    void tick(Instant now) override;
    std::vector<int> descriptors() const override { return {epoll_.get()}; }
    link::WakeDeadlines arm(Instant now) override;

    /// The connection has ended; another may take its place.
    void retire(ShmChannel &connection);
    /// It is about to be destroyed.
    void unwatch(ShmChannel &connection);

private:
    /// A local worker has this long to start, even if another program has its port for TCP.
    static constexpr Duration forward_check_interval = std::chrono::milliseconds(200);

    using Connections = List<ShmChannel, ShmChannel>;

    /// A socket that was accepted, until its hello has been dealt with.
    struct PendingAccept {
        Descriptor socket;
        EndpointIndex local;
    };

    /// Ports are unique in a network namespace, so the peer's IP plays no part.
    using Pair = std::tuple<EndpointIndex, HostId, std::uint16_t, EndpointIndex>;
    static Pair pair(EndpointIndex local, const Address &remote)
    {
        return {local, remote.host, remote.port, remote.context};
    }

    Link(Identity identity, Descriptor port, Descriptor epoll, Mapping doorbell);

    /// Adds the host, if the folder has the peer. Without, the peer is one to wait for.
    Result<Address> locate(Address remote) const;
    /// Returns the channel that serves its pair: itself, or one to another address of that peer.
    /// Null while the peer's host is not known.
    ShmChannel *enlist(ShmChannel &connection);
    /// If the user knows a caller by one of its IPs, enlists a channel under that handle.
    void claim_addresses(EndpointIndex local, const Hello &hello);

    Result<> add_listener(EndpointIndex context, BoundSocket listener);
    Result<std::unique_ptr<ShmChannel>> create(EndpointIndex local, const Address &remote);
    /// On failure errno says why.
    bool add_to_epoll(const Descriptor &descriptor, std::uint32_t events);
    void watch(ShmChannel &connection) noexcept;
    /// Stops watching a channel while memory or descriptors are short. Each tick retries it.
    void postpone(ShmChannel &connection);
    bool is_watched(const ShmChannel &connection) const;
    /// Each of these two is true if more callers may be waiting to be accepted.
    bool serve_sockets();
    bool accept_connections(EndpointIndex local, const Descriptor &listener);
    /// Reads it, if the event is no more than a peer's wake-up.
    bool consume_wakeup(const epoll_event &event);
    /// False if the caller has to wait for a later tick.
    bool read_hello(PendingAccept &caller) noexcept;
    Result<> admit(PendingAccept &caller, PeerHello greeting);
    /// Notes a shortage. True once that has kept peers waiting for as long as they may.
    bool shortage_timed_out();
    void establish(ShmChannel &connection, PeerHello greeting) noexcept;
    /// A peer's rings are read one after the other, so that its messages and writes keep their
    /// order.
    void activate_in_order(ShmChannel &connection);
    ShmChannel *first_to_read(const Pair &ends) const;
    void retry_connect(ShmChannel &connection, Instant now);
    /// True if the worker has taken another link, and the connection is gone.
    bool pass_on_if_forwarded(ShmChannel &connection, Instant now);
    void check_peer(ShmChannel &connection);
    /// False if the answer has to wait for a later tick.
    bool read_hello_reply(ShmChannel &connection) noexcept;
    void end(ShmChannel &connection, Error error) noexcept;
    /// Visits this tick's share of the channels, to free idle rings and to time silent peers.
    void scan_channels(Instant now);
    void check_silence(ShmChannel &connection, Duration polled);
    void report_endings(bool accepts_pending);
    void report_if_drained(ShmChannel &connection);
    void warn(const Error &error);

    Poller poller_;
    Descriptor port_; ///< Bound and never listening: it keeps the port and its files ours.
    Identity identity_;
    Descriptor spare_; ///< Closed to accept a caller that has to be told of a lack of descriptors.
    Descriptor epoll_;
    Mapping doorbell_;
    std::uint64_t next_serial_ = 0;
    std::multimap<EndpointIndex, BoundSocket> listeners_;
    std::vector<PendingAccept> pending_accepts_;
    bool accept_again_ = false; ///< A listener reports each call once, and some were left.
    bool is_claiming_ = false;
    bool has_paused_ = false; ///< Channels wait for the next tick to merge others into them.
    std::uint64_t calls_ = 0;
    Instant shortage_since_;
    Instant last_shortage_ = Instant::min();
    Backoff accept_backoff_;
    link::SilenceTimer silence_timer_;
    IncrementalScan scan_;
    Pair scan_from_;
    Duration scan_polled_{}; ///< As SilenceTimer::due() gave it for this scan.
    std::map<Pair, ShmChannel *> connections_;
    /// Heard only after their peers had left them, and a later one was begun. Oldest first.
    std::vector<ShmChannel *> superseded_;
    std::map<int, ShmChannel *> watched_;
    Connections dialling_;
    Connections ending_;
    Connections postponed_;
    Instant next_warning_{};
};

} // namespace weft::shm
