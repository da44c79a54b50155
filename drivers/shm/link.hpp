// SPDX-License-Identifier: BSD-3-Clause
// One worker's shared-memory link: it listens, dials, and watches its peers on the slow timer.
#pragma once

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
    Result<> listen(ContextId context) override;
    void stop_listening(ContextId context) override;
    Result<link::ChannelPtr> connect(ContextId local, const Address &remote) override;
    std::size_t receive(std::span<link::Packet> burst) override { return poller_.receive(burst); }
    void tick(Instant now) override;
    int descriptor() const override { return epoll_.get(); }
    link::SleepLimit arm(Instant now) override;

    /// The connection has ended; another may take its place.
    void retire(ShmChannel &connection);
    /// It is about to be destroyed.
    void unwatch(ShmChannel &connection);

private:
    using Connections = List<ShmChannel, ShmChannel>;

    /// A socket that was accepted, until its hello has been dealt with.
    struct Caller {
        Descriptor socket;
        ContextId local;
    };

    /// Ports are unique on a host, so the peer's IP plays no part.
    using Pair = std::tuple<ContextId, std::uint16_t, ContextId>;
    static Pair pair(ContextId local, const Address &remote)
    {
        return {local, remote.port, remote.context};
    }

    Link(Identity identity, Descriptor port, Descriptor epoll, Mapping doorbell);

    Result<std::unique_ptr<ShmChannel>> create(ContextId local, const Address &remote);
    /// On failure errno says why.
    bool add_to_epoll(const Descriptor &descriptor, std::uint32_t events);
    void watch(ShmChannel &connection) noexcept;
    /// For want of the means. Each tick looks at it instead, and tries again.
    void postpone(ShmChannel &connection);
    bool is_watched(const ShmChannel &connection) const;
    /// Each is true if more callers may be waiting.
    bool serve_sockets();
    bool accept_callers(ContextId local, const Descriptor &listener);
    /// Reads it, if the event is no more than a peer's nudge.
    bool take_nudge(const epoll_event &event);
    /// False if the caller has to wait for a later tick.
    bool hear(Caller &caller) noexcept;
    Result<> admit(Caller &caller, PeerHello greeting);
    /// Notes a shortage. True once that has kept peers waiting for as long as they may.
    bool has_lacked_too_long();
    void establish(ShmChannel &connection, PeerHello greeting) noexcept;
    /// A peer's rings are read one after the other, so that its messages and writes keep their
    /// order.
    void read_in_turn(ShmChannel &connection);
    ShmChannel *first_to_read(const Pair &ends) const;
    void redial(ShmChannel &connection, Instant now);
    void examine(ShmChannel &connection);
    /// False if the answer has to wait for a later tick.
    bool hear_answer(ShmChannel &connection) noexcept;
    void end(ShmChannel &connection, Error error) noexcept;
    void check_silence(ShmChannel &connection, Duration polled);
    void report_endings(bool callers_left);
    void report_if_drained(ShmChannel &connection);
    void warn(const Error &error);

    Poller poller_;
    Identity identity_;
    Descriptor port_;  ///< Bound and never listening: it keeps the port ours.
    Descriptor spare_; ///< Closed to accept a caller that has to be told of a lack of descriptors.
    Descriptor epoll_;
    Mapping doorbell_;
    std::uint64_t next_serial_ = 0;
    std::map<ContextId, Descriptor> listeners_;
    std::vector<Caller> callers_;
    bool accept_again_ = false; ///< A listener reports each call once, and some were left.
    std::uint64_t calls_ = 0;
    Instant lacking_since_;
    Instant lacked_at_ = Instant::min();
    Backoff caller_naps_;
    link::SilenceTimer silence_timer_;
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
