// SPDX-License-Identifier: BSD-3-Clause
// A channel with its set-up: the sockets, the exchange of hellos, and the watch on the peer.
#pragma once

#include "link/driver.hpp"
#include "link/silence.hpp"
#include "runtime/log.hpp"
#include "shm/hello.hpp"
#include "shm/poller.hpp"

#include <memory>

namespace weft::shm {

class Link;

inline const Log log("shm");

struct Options {
    std::size_t ring_size;
    bool kernel_copies;
    std::optional<Way> way; ///< For large messages; none has each connection find the faster.
};

/// What a link's connections tell their peers about it.
struct Identity {
    const link::Setup &setup;
    Options options;
    Descriptor doorbell_file;
    Descriptor own_process;    ///< None on a kernel without pidfds.
    std::uint64_t incarnation; ///< Peers probe this very word.
};

/// A peer's hello, with what came with it checked and mapped.
struct PeerHello {
    Hello hello;
    ucred sender{};
    Mapping inbox;
    Mapping doorbell;
    PeerPool pool;
    Mapping region_table;
    Descriptor process;

    /// Empty if none has come. It stays queued until drop_parcel(). WEFT_ERR_RESOURCE may pass.
    static Result<std::optional<PeerHello>> peek(const Descriptor &socket,
                                                 const link::Setup &setup);
};

void send_refusal(const Descriptor &socket, Verdict verdict);

/// The socket at which a context listens. One with a job key has another name, so that a caller
/// knows to await its verdict before sending.
std::string socket_name(std::uint16_t port, ContextId context, bool keyed);

class ShmChannel final : public RingChannel, public ListNode<ShmChannel> {
public:
    static Result<std::unique_ptr<ShmChannel>> create(Link &link, const Identity &identity,
                                                      ContextId local, const Address &remote,
                                                      std::uint64_t serial);
    ~ShmChannel();

    void shut_down() override;
    void release() override;
    void report(StatsRow &row) const override;
    link::BlockReason obstacle() const override;
    Duration silent_for() const override { return silence.lasted(); }

    /// Tries to reach the peer's socket and greet it. False if nothing listens there now, and
    /// WEFT_ERR_REJECTED if a stranger does.
    Result<bool> dial();

    /// Sends our hello on a socket that the peer opened, and keeps the socket.
    Result<> answer(Descriptor &accepted);

    void establish(PeerHello greeting);

    /// The peer copies no more, and the channel ends once its ring is drained.
    void peer_left();
    /// The error for what was pending on a peer that has left.
    Error departure() const;

    bool has_greeted() const { return static_cast<bool>(socket); }

    /// Whether the peer made its end of this connection after that of the other hello.
    bool is_later_than(const Hello &other) const
    {
        return is_established() && heard_.incarnation == other.incarnation &&
               heard_.serial > other.serial;
    }

    const ContextId local;
    const Address remote;
    Polled polled;
    Descriptor socket;  ///< The one that carried our hello.
    Descriptor crossed; ///< The one that carried the peer's, if both sides dialled.
    Descriptor process;
    bool is_shut_down = false;
    Result<> outcome; ///< Once it is an error, that is reported when the ring is empty.
    Instant next_dial{};
    Instant dialling_since{};
    link::Silence silence;
    std::uint64_t last_sign_of_life = 0;

private:
    ShmChannel(Link &link, const Identity &identity, ContextId local_context,
               const Address &remote_address, Descriptor outbox_file, Mapping outbox);

    int greet(const Descriptor &over) const;
    /// Behind our hello, so that the peer cannot take it for one.
    void nudge() override { send_nudge(socket); }

    Link &link_;
    const Identity &identity_;
    Descriptor outbox_file_; ///< Until the peer has it.
    std::uint64_t serial_ = 0;
    Hello heard_;
    pid_t peer_process_ = 0;
};

} // namespace weft::shm
