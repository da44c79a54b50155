// SPDX-License-Identifier: BSD-3-Clause
// Meeting local peers: listening, dialling, and what to do when both dial or one starts again.
#include "runtime/limits.hpp"
#include "runtime/unwinding.hpp"
#include "shm/link.hpp"

#include <fcntl.h>

#include <bit>
#include <cerrno>

namespace weft::shm {
namespace {

Descriptor open_spare() { return Descriptor::open(::open, "/", O_PATH | O_CLOEXEC); }

/// The descriptors needed to accept one peer: those that it sends, and our own.
constexpr std::size_t descriptors_to_meet_peer = 8;

} // namespace

Result<> Link::listen(EndpointIndex context)
{
    if (!spare_)
        spare_ = open_spare();
    if (!spare_)
        return system_error("listen for local peers", errno);
    const link::Setup &setup = identity_.setup;
    const bool keyed = setup.settings.job_key.is_set();
    ScopeGuard stop([&] { stop_listening(context); });
    Address own = setup.address;
    own.context = context;
    Descriptor abstract = WEFT_TRY(bind_socket(socket_name(own.port, context, keyed)));
    WEFT_TRY(add_listener(context, BoundSocket(std::move(abstract))));
    if (identity_.folder) {
        BoundSocket file = WEFT_TRY(identity_.folder->bind_listener(own, keyed));
        WEFT_TRY(add_listener(context, std::move(file)));
    }
    stop.keep();
    return {};
}

Result<> Link::add_listener(EndpointIndex context, BoundSocket listener)
{
    if (::listen(listener.socket().get(), SOMAXCONN) != 0)
        return system_error("listen for local peers", errno);
    // A caller that cannot be accepted yet must not keep a sleeper awake.
    if (!add_to_epoll(listener.socket(), EPOLLIN | EPOLLET))
        return system_error("watch for local peers", errno);
    listeners_.emplace(context, std::move(listener));
    return {};
}

void Link::stop_listening(EndpointIndex context)
{
    while (const auto taken = listeners_.extract(context)) {
        const int listener = taken.mapped().socket().get();
        // Closing alone would do neither if a forked child holds it too.
        epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, listener, nullptr);
        shutdown(listener, SHUT_RDWR);
    }
    std::erase_if(pending_accepts_,
                  [context](const PendingAccept &caller) { return caller.local == context; });
}

Result<std::unique_ptr<ShmChannel>> Link::create(EndpointIndex local, const Address &remote)
{
    return ShmChannel::create(*this, identity_, local, remote, next_serial_++);
}

Result<link::ChannelPtr> Link::connect(EndpointIndex local, const Address &remote)
{
    const Address located = WEFT_TRY(locate(remote));
    auto created = WEFT_TRY(create(local, located));
    ShmChannel &connection = *created;
    link::ChannelPtr channel(created.release());
    ShmChannel *first = enlist(connection);
    if (first && first != &connection) {
        has_paused_ = true;
        identity_.setup.events.paused(*first, true);
    }
    const Result<bool> reached = first == &connection ? connection.connect() : false;
    if (!reached && reached.error().status != WEFT_ERR_REJECTED)
        return reached.error();
    if (!reached) {
        end(connection, reached.error()); // It fails what is posted, as the peer's refusal would.
    } else if (*reached) {
        watch(connection);
    } else {
        connection.dialling_since = identity_.setup.clock.now();
        if (remote.worker == WorkerId{} && remote.host == identity_.setup.address.host)
            connection.next_forward_check = connection.dialling_since + forward_check_interval;
        dialling_.push_back(connection);
    }
    return channel;
}

void Link::retry_connect(ShmChannel &connection, Instant now)
{
    if (now < connection.next_dial)
        return;
    const Duration waited = now - connection.dialling_since;
    const Duration timeout = identity_.setup.settings.connect_timeout;
    connection.next_dial = now + std::min<Duration>(waited / 8, std::chrono::milliseconds(50));
    if (!connection.remote.host.known()) {
        const Result<HostId> found = identity_.folder->find(connection.remote);
        if (!found)
            return end(connection, found.error());
        connection.remote.host = *found;
    }
    // If the first has ended, this one waits to take its place.
    ShmChannel *first = enlist(connection);
    if (first && first != &connection && first->outcome)
        return identity_.setup.events.merged(connection, *first);
    if (const Result<bool> reached = first == &connection ? connection.connect() : false;
        !reached) {
        end(connection, reached.error());
    } else if (*reached) {
        Connections::remove(connection);
        watch(connection);
    } else if (pass_on_if_forwarded(connection, now)) {
        return;
    } else if (waited >= timeout) {
        end(connection,
            make_error(WEFT_ERR_UNREACHABLE,
                       "nothing listened there within {}; start that side, check the "
                       "port{}, or raise --vdev=weft_engine0,connect_timeout=TIME",
                       to_string(timeout),
                       connection.is_foreign() ? " and that its dir is the same folder" : ""));
    }
}

bool Link::read_hello_reply(ShmChannel &connection) noexcept
try {
    Result<std::optional<PeerHello>> peeked = PeerHello::peek(connection.socket, identity_);
    // As with a caller, its ring may hold messages that it counts as sent.
    if (!peeked && peeked.error().status == WEFT_ERR_RESOURCE && !shortage_timed_out()) {
        warn(peeked.error());
        return false;
    }
    if (!peeked) {
        end(connection, peeked.error());
    } else if (std::optional<PeerHello> &greeting = *peeked) {
        if (greeting->hello.verdict == Verdict::welcome) {
            establish(connection, std::move(*greeting));
        } else {
            connection.note_refusal();
            end(connection, explain(greeting->hello.verdict, greeting->sender.uid));
        }
        drop_message(connection.socket);
    }
    return true;
} catch (const std::bad_alloc &) {
    return false;
}

bool Link::accept_connections(EndpointIndex local, const Descriptor &listener)
try {
    // Few at a time, so that many callers do not use up the descriptors.
    constexpr std::size_t most_at_once = 64;
    for (std::size_t count = 0; count < most_at_once; ++count) {
        pending_accepts_.reserve(std::bit_ceil(pending_accepts_.size() + 1));
        Descriptor socket = Descriptor::open(accept4, listener.get(), nullptr, nullptr,
                                             SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (!socket) {
            const int code = errno;
            accept_again_ |= code != EAGAIN;
            if (code != EAGAIN && code != ECONNABORTED)
                warn(system_error("accept a local peer", code));
            if (code == EMFILE && shortage_timed_out())
                spare_ = {};
            else if (!spare_)
                spare_ = open_spare();
            return false;
        }
        ++calls_;
        if (PendingAccept caller{std::move(socket), local}; !read_hello(caller)) {
            pending_accepts_.push_back(std::move(caller));
            break;
        }
    }
    return true;
} catch (const std::bad_alloc &) {
    accept_again_ = true;
    return false;
}

bool Link::read_hello(PendingAccept &caller) noexcept
try {
    // Asked first: a hello that was sent before hanging up is then sure to be there.
    const bool hung_up = has_left(caller.socket.get());
    Result<std::optional<PeerHello>> peeked = PeerHello::peek(caller.socket, identity_);
    Result<> heard;
    if (!peeked)
        heard = peeked.error();
    else if (std::optional<PeerHello> &greeting = *peeked)
        heard = admit(caller, std::move(*greeting));
    else
        return hung_up;
    if (!heard)
        warn(heard.error());
    if (heard.error().status != WEFT_ERR_RESOURCE)
        return heard.error().status != WEFT_AGAIN;
    // Its ring may hold messages that it counts as sent. So it waits until we have the means, or
    // else is told that they are lost; which one that has left cannot be.
    if (!shortage_timed_out() || hung_up)
        return false;
    drop_message(caller.socket);
    send_refusal(caller.socket, Verdict::no_resources);
    return true;
} catch (const std::bad_alloc &) {
    return false;
}

bool Link::shortage_timed_out()
{
    const Instant now = identity_.setup.clock.now();
    if (std::exchange(last_shortage_, now) < now - std::chrono::seconds(1))
        shortage_since_ = now;
    // Memory comes back as the program receives or frees. Descriptors are taken by peers that stay.
    const Settings &settings = identity_.setup.settings;
    const Duration waited = now - shortage_since_;
    return waited >= settings.peer_timeout.value_or(Duration::max()) ||
           (waited >= settings.connect_timeout && !can_open_descriptors(descriptors_to_meet_peer));
}

Result<> Link::admit(PendingAccept &caller, PeerHello greeting)
{
    if (const Verdict verdict = greeting.hello.verdict; verdict != Verdict::welcome) {
        drop_message(caller.socket);
        send_refusal(caller.socket, verdict);
        return make_error(WEFT_ERR_REJECTED, "rejected process {}: {}", greeting.sender.pid,
                          explain(verdict, greeting.sender.uid).message);
    }

    claim_addresses(caller.local, greeting.hello);
    const Address remote = greeting.hello.from;
    const auto found = connections_.find(pair(caller.local, remote));
    ShmChannel *connection = found == connections_.end() ? nullptr : found->second;
    if (connection && connection->has_sent_hello())
        check_peer(*connection);
    // A caller that has taken our hello belongs to this connection, even if it has left since.
    // Asked after whether it has left, for until then it may still take it.
    const auto is_ours = [&] {
        return !connection->is_established() && connection->is_partner(greeting.inbox);
    };
    // If the one that we dialled is there and the caller is not, the caller was its last run.
    // If it has left both, only its own count tells which came first.
    const bool superseded =
        connection && connection->has_sent_hello() &&
        (connection->outcome ? has_left(caller.socket.get(), greeting.process.get()) && !is_ours()
                             : connection->is_later_than(greeting.hello));
    ShmChannel *successor = superseded ? std::exchange(connection, nullptr) : nullptr;
    if (connection && connection->is_established()) {
        // The peer has started again. Its last run is drained and reported before this one starts.
        end(*connection, connection->peer_closed_error());
        report_if_drained(*connection);
        if (!connection->is_shut_down)
            return Error{WEFT_AGAIN, {}};
    }

    if (!connection || (!connection->outcome && !is_ours())) {
        auto created = WEFT_TRY(create(caller.local, remote));
        connection = created.release();
        link::ChannelPtr channel(connection);
        if (superseded)
            superseded_.push_back(connection);
        else
            connections_[pair(caller.local, remote)] = connection;
        identity_.setup.events.accepted(std::move(channel), caller.local, remote);
    }
    // If the answer fails, the next try finds the connection as if this side were dialling.
    if (connection->has_sent_hello())
        connection->second_socket = std::move(caller.socket);
    else if (superseded)
        connection->socket = std::move(caller.socket);
    else if (Result<> answered = connection->answer(caller.socket); !answered)
        return answered;
    drop_message(connection->second_socket ? connection->second_socket : connection->socket);
    establish(*connection, std::move(greeting));
    if (successor)
        Poller::remove(successor->polled);
    return {};
}

ShmChannel *Link::first_to_read(const Pair &ends) const
{
    for (ShmChannel *earlier : superseded_)
        if (pair(earlier->local, earlier->remote) == ends)
            return earlier;
    const auto current = connections_.find(ends);
    return current == connections_.end() ? nullptr : current->second;
}

void Link::activate_in_order(ShmChannel &connection)
{
    const ShmChannel *first = first_to_read(pair(connection.local, connection.remote));
    const bool is_behind = first != &connection && std::ranges::count(superseded_, first) != 0;
    if (connection.is_established() && !is_behind)
        poller_.activate(connection.polled);
}

void Link::establish(ShmChannel &connection, PeerHello greeting) noexcept
{
    last_shortage_ = Instant::min();
    const WorkerId worker = greeting.hello.from.worker;
    if_memory_allows([&] { connection.establish(std::move(greeting)); }); // For its log line.
    if (connection.is_foreign()) {
        if_memory_allows([&] {
            identity_.setup.events.identified(connection, worker);
            identity_.setup.events.located(connection, connection.remote.host);
        });
    }
    if (connection.outcome)
        Connections::exclude(connection);
    activate_in_order(connection);
    watch(connection);
}

} // namespace weft::shm
