// SPDX-License-Identifier: BSD-3-Clause
// A channel with its set-up: the sockets, the exchange of hellos, and the watch on the peer.
#pragma once

#include "link/driver.hpp"
#include "link/silence.hpp"
#include "runtime/log.hpp"
#include "shm/folder.hpp"
#include "shm/poller.hpp"

#include <memory>

namespace weft::shm {

class Link;

inline const Log log("shm");

struct Options {
    std::size_t ring_size;
    bool kernel_copies;
    /// For large messages. Without one, each channel finds the faster.
    std::optional<CopyMethod> method;
    std::string folder; ///< An absolute path, or empty.
};

/// What a link's connections tell their peers about it.
struct Identity {
    const link::Setup &setup;
    Options options;
    Descriptor doorbell_file;
    Descriptor own_process;         ///< None on a kernel without pidfds.
    std::uint64_t incarnation;      ///< The worker's id. Peers probe this very word.
    std::unique_ptr<Folder> folder; ///< Null without `dir`, and then no peer is foreign.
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

    /// Empty if none has come. It stays queued until drop_message(). WEFT_ERR_RESOURCE may pass.
    static Result<std::optional<PeerHello>> peek(const Descriptor &socket,
                                                 const Identity &identity);
};

void send_refusal(const Descriptor &socket, Verdict verdict);

/// The socket at which a context listens. One with a job key has another name, so that a caller
/// knows to await its verdict before sending.
std::string socket_name(std::uint16_t port, EndpointIndex context, bool keyed);

class ShmChannel final : public RingChannel, public ListNode<ShmChannel> {
public:
    static Result<std::unique_ptr<ShmChannel>> create(Link &link, const Identity &identity,
                                                      EndpointIndex local, const Address &remote,
                                                      std::uint64_t serial);
    ~ShmChannel();

    void shut_down() override;
    void release() override;
    void report(StatsRow &row) const override;
    link::BlockReason block_reason() const override;
    Duration silent_for() const override { return silence.lasted(); }

    /// Tries to reach the peer's socket and send it a hello. False if nothing listens there now,
    /// and WEFT_ERR_REJECTED if a stranger does.
    Result<bool> connect();

    /// Sends our hello on a socket that the peer opened, and keeps the socket.
    Result<> answer(Descriptor &accepted);

    void establish(PeerHello greeting);

    /// The peer copies no more, and the channel ends once its ring is drained.
    void peer_left();
    /// The error for what was pending on a peer that has left.
    Error peer_closed_error() const;

    /// Whether the peer is in another network namespace.
    bool is_foreign() const { return remote.host != identity_.setup.address.host; }
    bool has_sent_hello() const { return static_cast<bool>(socket); }

    /// Whether the peer made its end of this connection after that of the other hello.
    bool is_later_than(const Hello &other) const
    {
        return is_established() && peer_hello_.incarnation == other.incarnation &&
               peer_hello_.serial > other.serial;
    }

    const EndpointIndex local;
    Address remote; ///< Its host is not known until the peer is found.
    PolledRing polled;
    Descriptor socket;        ///< The one that carried our hello.
    Descriptor second_socket; ///< The one that carried the peer's, if both sides dialled.
    Descriptor process;
    bool is_shut_down = false;
    Result<> outcome; ///< Once it is an error, that is reported when the ring is empty.
    Instant next_dial{};
    Instant next_forward_check = Instant::max(); ///< Only a text address may be a forwarded port.
    Instant dialling_since{};
    link::Silence silence;
    std::uint64_t last_activity_count = 0;

private:
    ShmChannel(Link &link, const Identity &identity, EndpointIndex local_context,
               const Address &remote_address, Descriptor outbox_file, Mapping outbox);

    int send_hello(const Descriptor &over) const;
    /// Behind our hello, so that the peer cannot take it for one.
    void wake_by_socket() override { send_wakeup(socket); }

    Link &link_;
    const Identity &identity_;
    Descriptor outbox_file_; ///< Until the peer has it.
    std::uint64_t serial_ = 0;
    Hello peer_hello_;
    pid_t peer_process_ = 0;
};

} // namespace weft::shm
