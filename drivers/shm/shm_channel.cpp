// SPDX-License-Identifier: BSD-3-Clause
#include "shm/shm_channel.hpp"

#include "runtime/shared_pool.hpp"
#include "shm/link.hpp"

#include <cerrno>

namespace weft::shm {
namespace {

/// Only a peer of the same user gets the pool, or learns addresses. Others have the rings.
bool is_trusted(const ucred &peer) { return peer.uid == geteuid(); }

Error bad_hello()
{
    return {WEFT_ERR_PROTOCOL, "its shared memory has an invalid layout; check the port"};
}

} // namespace

std::string socket_name(std::uint16_t port, EndpointIndex context, bool keyed)
{
    return fmt::format("weft/{}/{}{}", port, static_cast<std::uint16_t>(context),
                       keyed ? "/keyed" : "");
}

void send_refusal(const Descriptor &socket, Verdict verdict)
{
    send_message(socket, encode({.verdict = verdict, .from = {}}, JobKey(), 0), {});
}

Result<std::optional<PeerHello>> PeerHello::peek(const Descriptor &socket, const Identity &identity)
{
    const link::Setup &setup = identity.setup;
    SocketMessage message = WEFT_TRY(peek_message(socket));
    if (message.bytes.empty())
        return std::optional<PeerHello>();
    PeerHello greeting;
    greeting.sender = credentials_of(socket);
    const Hello hello =
        WEFT_TRY(decode(message.bytes, setup.settings.job_key, greeting.sender.uid));
    greeting.hello = hello;
    greeting.hello.from.host =
        identity.folder && hello.origin.host.known() ? hello.origin.host : setup.address.host;
    if (hello.verdict != Verdict::welcome)
        return std::optional(std::move(greeting));

    std::vector<Descriptor> &files = message.descriptors;
    if (files.size() != std::size_t{hello.has_pool ? 4U : 2U} + hello.has_process)
        return bad_hello();
    Mapping inbox = WEFT_TRY(Mapping::shared(files[0]));
    Mapping doorbell = WEFT_TRY(Mapping::shared(files[1]));
    if (!Ring::size_in(inbox.bytes()) || doorbell.bytes().size() < sizeof(Doorbell))
        return bad_hello();
    greeting.inbox = std::move(inbox);
    greeting.inbox.prefer_node(setup.placement.node);
    greeting.doorbell = std::move(doorbell);
    if (hello.has_process)
        greeting.process = std::move(files[2]);
    // Without the pool, its buffers go through the ring.
    if (hello.has_pool && is_trusted(greeting.sender)) {
        if (Result<PeerPool> pool = PeerPool::open(std::move(files.end()[-2])))
            greeting.pool = std::move(*pool);
        if (Result<Mapping> region_table = Mapping::shared(files.back()))
            greeting.region_table = std::move(*region_table);
    }
    return std::optional(std::move(greeting));
}

ShmChannel::ShmChannel(Link &link, const Identity &identity, EndpointIndex local_context,
                       const Address &remote_address, Descriptor outbox_file, Mapping outbox)
    : RingChannel(std::move(outbox), identity.setup.shared_pool), local(local_context),
      remote(remote_address), link_(link), identity_(identity), outbox_file_(std::move(outbox_file))
{
    polled.channel = this;
}

ShmChannel::~ShmChannel()
{
    List<ShmChannel, ShmChannel>::exclude(*this);
    Poller::remove(polled);
    // A child that was made without fork() may hold these open too, and closing would then tell the
    // peer nothing.
    for (const Descriptor *open : {&socket, &second_socket})
        if (*open)
            shutdown(open->get(), SHUT_RDWR);
}

Result<std::unique_ptr<ShmChannel>> ShmChannel::create(Link &link, const Identity &identity,
                                                       EndpointIndex local, const Address &remote,
                                                       std::uint64_t serial)
{
    Descriptor file =
        WEFT_TRY(create_memory_file("weft-ring", outbox_size(identity.options.ring_size)));
    Mapping outbox = WEFT_TRY(Mapping::shared(file));
    std::unique_ptr<ShmChannel> connection(
        new ShmChannel(link, identity, local, remote, std::move(file), std::move(outbox)));
    connection->serial_ = serial;
    connection->polled.doorbell_bit = serial % doorbell_bits;
    return connection;
}

void ShmChannel::shut_down()
{
    RingChannel::shut_down();
    is_shut_down = true;
    Poller::remove(polled);
    link_.retire(*this);
}

void ShmChannel::release()
{
    const std::unique_ptr<ShmChannel> owned(this);
    shut_down();
    link_.unwatch(*this);
}

void ShmChannel::report(StatsRow &row) const
{
    RingChannel::report(row);
    if (peer_process_ > 0)
        row.level("pid", static_cast<std::uint64_t>(peer_process_));
    silence.report(row);
}

link::BlockReason ShmChannel::block_reason() const
{
    if (!has_sent_hello())
        return {true, "something to listen at that port; start the peer, or check the port", {}};
    if (!is_established())
        return {true, "the peer to poll, and answer the handshake", {}};
    return {false, "the peer to poll, and read its ring",
            fmt::format("ring={}", size_text(identity_.options.ring_size))};
}

int ShmChannel::send_hello(const Descriptor &over) const
{
    const link::Setup &setup = identity_.setup;
    const bool trusted = is_trusted(credentials_of(over));
    const auto address_of = [](const void *at) { return reinterpret_cast<std::uintptr_t>(at); };
    Hello hello;
    hello.doorbell_bit = static_cast<std::uint8_t>(polled.doorbell_bit);
    hello.has_process = static_cast<bool>(identity_.own_process);
    hello.has_pool = trusted && setup.shared_pool.file();
    hello.incarnation = identity_.incarnation;
    hello.serial = serial_;
    if (trusted && identity_.options.kernel_copies)
        hello.probe_address = address_of(&identity_.incarnation);
    hello.from = {.host = {},
                  .ip = setup.address.ip.is_any() ? Ip::loopback() : setup.address.ip,
                  .port = setup.address.port,
                  .context = local};
    if (is_foreign())
        hello.origin = identity_.folder->origin();
    if (!hello.origin.ips.empty())
        hello.from.ip = hello.origin.ips.front();

    std::vector<int> files = {outbox_file_.get(), identity_.doorbell_file.get()};
    if (hello.has_process)
        files.push_back(identity_.own_process.get());
    if (hello.has_pool)
        files.insert(files.end(),
                     {setup.shared_pool.file().get(), setup.shared_regions->file().get()});
    return send_message(over, encode(hello, setup.settings.job_key, geteuid()), files);
}

Result<bool> ShmChannel::connect()
{
    const bool have_key = identity_.setup.settings.job_key.is_set();
    for (const bool keyed : {have_key, !have_key}) {
        Descriptor dialled =
            WEFT_TRY(dial_socket(is_foreign() ? identity_.folder->listener_path(remote, keyed)
                                              : socket_name(remote.port, remote.context, keyed)));
        if (!dialled)
            continue;
        // The listener may be gone already, with its socket kept open by a forked child.
        const ucred listener = credentials_of(dialled);
        if (!have_key && !is_trusted(listener)) {
            send_refusal(dialled, Verdict::other_user); // So that it can tell its user, too.
            return explain(Verdict::other_user, listener.uid);
        }
        Descriptor watched = watch_process(listener.pid);
        if (!watched && errno == ESRCH)
            return false;
        const int code = send_hello(dialled);
        if (code == EPIPE || code == ECONNRESET)
            return false;
        if (code != 0)
            return system_error("send the handshake to a local peer", code);
        socket = std::move(dialled);
        process = std::move(watched);
        peer_process_ = listener.pid;
        outbox_file_ = {};
        if (!have_key && !keyed)
            allow_sending(true);
        return true;
    }
    return false;
}

Result<> ShmChannel::answer(Descriptor &accepted)
{
    // If the peer has left, what it sent before is still to be read.
    if (const int code = send_hello(accepted); code != 0 && code != EPIPE && code != ECONNRESET)
        return system_error("send the handshake to a local peer", code);
    socket = std::move(accepted);
    outbox_file_ = {};
    return {};
}

void ShmChannel::establish(PeerHello greeting)
{
    const Hello &hello = peer_hello_ = std::move(greeting.hello);
    const bool trusted = is_trusted(greeting.sender);
    if (!process)
        process = std::move(greeting.process);
    peer_process_ = greeting.sender.pid;
    allow_sending(trusted);
    PeerMemory &memory =
        RingChannel::establish(std::move(greeting.inbox), std::move(greeting.doorbell),
                               hello.doorbell_bit, identity_.options.method)
            .memory;
    if (trusted)
        map_regions(*identity_.setup.shared_regions, std::move(greeting.region_table),
                    std::move(greeting.pool));
    memory.watch(socket.get(), process.get());
    if (trusted && identity_.options.kernel_copies && hello.probe_address != 0)
        memory.probe(greeting.sender.pid, hello.probe_address, hello.incarnation);
    log.debug("{} is process {}; kernel reads {}, kernel writes {}", to_string(remote),
              greeting.sender.pid, memory.allows(Direction::read) ? "work" : "are off or denied",
              memory.allows(Direction::write) ? "work" : "are off or denied");
}

Error ShmChannel::peer_closed_error() const
{
    if (is_established() && reader.control().timed_out_peer.load(std::memory_order_relaxed) != 0)
        return make_error(WEFT_ERR_PEER_GONE,
                          "it took this side for dead because it did not poll within peer_timeout");
    return make_error(WEFT_ERR_PEER_GONE, "it has closed its endpoint, or exited");
}

void ShmChannel::peer_left()
{
    if (copier_)
        copier_->peer_left = true;
    peer_regions.peer_hazard = nullptr;
    peer_regions.region_table = nullptr;
}

} // namespace weft::shm
