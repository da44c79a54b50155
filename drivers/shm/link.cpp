// SPDX-License-Identifier: BSD-3-Clause
#include "shm/link.hpp"

#include "runtime/random.hpp"
#include "runtime/unwinding.hpp"

#include <bit>
#include <cerrno>

namespace weft::shm {
namespace {

using Connections = List<Connection, Connection>;

Error departure_of(const Connection &connection)
{
    if (connection.is_established() &&
        connection.reader.control().gave_up.load(std::memory_order_relaxed) != 0)
        return make_error(WEFT_ERR_PEER_GONE,
                          "it took this side for dead because it did not poll within peer_timeout");
    return make_error(WEFT_ERR_PEER_GONE, "it has closed its endpoint, or exited");
}

auto descriptors_of(const Connection &connection)
{
    return std::array{&connection.socket, &connection.crossed, &connection.process};
}

} // namespace

Link::Link(Identity identity, Descriptor port, Descriptor epoll, Mapping doorbell)
    : poller_(*reinterpret_cast<Doorbell *>(doorbell.bytes().data())),
      identity_(std::move(identity)), port_(std::move(port)), epoll_(std::move(epoll)),
      doorbell_(std::move(doorbell)),
      silence_timer_(identity_.setup.settings, identity_.setup.clock.now())
{
}

Result<std::unique_ptr<link::Link>> Link::open(const link::Setup &setup, const Options &options)
{
    Result<Descriptor> port = bind_socket(concat("weft/", setup.address.port));
    if (!port && port.error().status == WEFT_ERR_ADDRESS_IN_USE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE, "port ", setup.address.port,
                          " is in use by another Weft worker on this host; stop that one, or "
                          "choose another port");
    if (!port)
        return port.error();
    Descriptor epoll(epoll_create1(EPOLL_CLOEXEC));
    if (!epoll)
        return system_error("watch local peers", errno);
    Result<Descriptor> file = create_memory_file("weft-doorbell", sizeof(Doorbell));
    if (!file)
        return file.error();
    Result<Mapping> doorbell = Mapping::shared(*file);
    if (!doorbell)
        return doorbell.error();
    doorbell->prefer_node(setup.placement.node);
    Descriptor process = watch_process(getpid());
    if (!process && (errno == EMFILE || errno == ENFILE))
        return system_error("watch local peers", errno);
    return std::unique_ptr<link::Link>(
        new Link({setup, options, std::move(*file), std::move(process), random_id()},
                 std::move(*port), std::move(epoll), std::move(*doorbell)));
}

Result<> Link::listen(ContextId context)
{
    const link::Setup &setup = identity_.setup;
    Result<Descriptor> listener =
        bind_socket(socket_name(setup.address.port, context, setup.settings.job_key.is_set()));
    if (!listener)
        return listener.error();
    if (::listen(listener->get(), SOMAXCONN) != 0)
        return system_error("listen for local peers", errno);
    // A caller that cannot be accepted yet must not keep a sleeper awake.
    if (!add_to_epoll(*listener, EPOLLIN | EPOLLET))
        return system_error("watch for local peers", errno);
    listeners_[context] = std::move(*listener);
    return {};
}

void Link::stop_listening(ContextId context)
{
    const Descriptor listener = std::move(listeners_.extract(context).mapped());
    // Closing alone would do neither if a forked child holds it too.
    epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, listener.get(), nullptr);
    shutdown(listener.get(), SHUT_RDWR);
    std::erase_if(callers_, [context](const Caller &caller) { return caller.local == context; });
}

bool Link::add_to_epoll(const Descriptor &descriptor, std::uint32_t events)
{
    epoll_event wanted{.events = events, .data = {.fd = descriptor.get()}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor.get(), &wanted) == 0;
}

void Link::watch(Connection &connection) noexcept
try {
    for (const Descriptor *descriptor : descriptors_of(connection)) {
        if (*descriptor && watched_.emplace(descriptor->get(), &connection).second &&
            !add_to_epoll(*descriptor, EPOLLIN | EPOLLRDHUP)) {
            warn(system_error("watch a local peer", errno));
            return postpone(connection);
        }
    }
} catch (const std::bad_alloc &) {
    postpone(connection);
}

void Link::postpone(Connection &connection)
{
    unwatch(connection);
    // One that is yet to be reported has its turn once it is retired.
    if (!connection.outcome && !connection.is_shut_down)
        return;
    Connections::exclude(connection);
    postponed_.push_back(connection);
}

bool Link::is_watched(const Connection &connection) const
{
    return watched_.contains(connection.socket.get());
}

void Link::unwatch(Connection &connection)
{
    for (const Descriptor *descriptor : descriptors_of(connection))
        if (watched_.erase(descriptor->get()) != 0)
            epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor->get(), nullptr);
}

void Link::retire(Connection &connection)
{
    Connections::exclude(connection);
    // A copy that is under way may end only with the peer's exit.
    if (connection.is_established() && !is_watched(connection))
        postpone(connection);
    const auto found = connections_.find(pair(connection.local, connection.remote));
    if (found != connections_.end() && found->second == &connection)
        connections_.erase(found);
    if (std::erase(superseded_, &connection) == 0)
        return;
    if (Connection *next = first_to_read(pair(connection.local, connection.remote)))
        read_in_turn(*next);
}

Result<std::unique_ptr<Connection>> Link::create(ContextId local, const Address &remote)
{
    return Connection::create(*this, identity_, local, remote,
                              next_doorbell_bit_++ % doorbell_bits);
}

Result<link::ChannelPtr> Link::connect(ContextId local, const Address &remote)
{
    if (remote.host != identity_.setup.address.host)
        return Error{WEFT_ERR_UNREACHABLE,
                     "it is on another host, or in another network namespace"};
    Result<std::unique_ptr<Connection>> created = create(local, remote);
    if (!created)
        return created.error();
    Connection &connection = **created;
    link::ChannelPtr channel(created->release());
    connections_[pair(local, remote)] = &connection;
    const Result<bool> reached = connection.dial();
    if (!reached)
        return reached.error();
    watch(connection);
    if (!*reached) {
        connection.dialling_since = identity_.setup.clock.now();
        dialling_.push_back(connection);
    }
    return channel;
}

void Link::tick(Instant now)
{
    const bool callers_left = serve_sockets();
    for (Connection &connection : dialling_)
        redial(connection, now);

    poller_.tick(now, [this](Channel &channel) {
        const Error damage =
            make_error(WEFT_ERR_PROTOCOL, "the memory shared with it is damaged; check both "
                                          "processes for stray writes");
        auto &connection = static_cast<Connection &>(channel);
        end(connection, channel.is_damaged() ? damage : departure_of(connection));
    });
    if (const std::optional<Duration> polled = silence_timer_.due(now)) {
        for (const auto &[ends, connection] : connections_) {
            connection->shrink_if_idle(*polled);
            check_silence(*connection, *polled);
        }
    }
    report_endings(callers_left);
}

link::Rest Link::arm(Instant now)
{
    report_endings(serve_sockets());
    link::Rest rest = poller_.arm(now);
    if (accept_again_ || !callers_.empty() || !postponed_.empty())
        rest.poll_by = std::min(rest.poll_by, caller_naps_.next(now, calls_));
    for (const Connection &connection : dialling_)
        rest.tick_by = std::min(rest.tick_by, connection.next_dial);
    if (!connections_.empty())
        rest.tick_by = std::min(rest.tick_by, silence_timer_.next());
    return rest;
}

bool Link::serve_sockets()
{
    std::array<epoll_event, 64> room;
    const int count = epoll_wait(epoll_.get(), room.data(), room.size(), 0);
    const auto last =
        std::remove_if(room.begin(), room.begin() + std::max(count, 0),
                       [this](const epoll_event &event) { return take_nudge(event); });
    const std::span events(room.begin(), last);

    // Callers come first: a peer may have dialled us, sent and left while we were dialling it.
    // Those that have waited come before new ones, which may be their successors.
    std::erase_if(callers_, [this](Caller &caller) { return hear(caller); });
    bool callers_left = false;
    if (std::exchange(accept_again_, false) || !events.empty())
        for (const auto &[context, listener] : listeners_)
            callers_left |= accept_callers(context, listener);
    accept_again_ |= callers_left;
    for (const epoll_event &event : events)
        if (const auto found = watched_.find(event.data.fd); found != watched_.end())
            examine(*found->second);
    const Connection *newest = postponed_.back();
    for (Connection *connection = nullptr; connection != newest;) {
        connection = postponed_.pop_front();
        watch(*connection);
        examine(*connection);
    }
    return callers_left;
}

bool Link::take_nudge(const epoll_event &event)
{
    const auto found = watched_.find(event.data.fd);
    if (found == watched_.end() || event.events != EPOLLIN || !found->second->is_established())
        return false;
    for (const Descriptor *socket : {&found->second->socket, &found->second->crossed}) {
        if (socket->get() == event.data.fd) {
            drop_parcel(*socket);
            return true;
        }
    }
    return false;
}

bool Link::accept_callers(ContextId local, const Descriptor &listener)
try {
    // Few at a time, so that a crowd of callers does not use up the descriptors.
    constexpr std::size_t most_at_once = 64;
    for (std::size_t count = 0; count < most_at_once; ++count) {
        callers_.reserve(std::bit_ceil(callers_.size() + 1));
        Descriptor socket(accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
        if (!socket) {
            accept_again_ |= errno != EAGAIN;
            if (errno != EAGAIN && errno != ECONNABORTED)
                warn(system_error("accept a local peer", errno));
            return false;
        }
        ++calls_;
        if (Caller caller{std::move(socket), local}; !hear(caller)) {
            callers_.push_back(std::move(caller));
            break;
        }
    }
    return true;
} catch (const std::bad_alloc &) {
    accept_again_ = true;
    return false;
}

bool Link::hear(Caller &caller) noexcept
try {
    // Asked first: a hello that was sent before hanging up is then sure to be there.
    const bool hung_up = has_left(caller.socket.get());
    Result<std::optional<Greeting>> peeked = Greeting::peek(caller.socket, identity_.setup);
    Result<> heard;
    if (!peeked)
        heard = peeked.error();
    else if (std::optional<Greeting> &greeting = *peeked)
        heard = admit(caller, std::move(*greeting));
    else
        return hung_up;
    if (!heard)
        warn(heard.error());
    // Its ring may hold messages that it counts as sent, so it waits until we have the means.
    return heard.error().status != WEFT_ERR_RESOURCE && heard.error().status != WEFT_AGAIN;
} catch (const std::bad_alloc &) {
    return false;
}

Result<> Link::admit(Caller &caller, Greeting greeting)
{
    if (const Verdict verdict = greeting.hello.verdict; verdict != Verdict::welcome) {
        drop_parcel(caller.socket);
        send_parcel(caller.socket, encode({.verdict = verdict, .from = {}}, JobKey(), 0), {});
        return make_error(WEFT_ERR_REJECTED, "turned away process ", greeting.sender.pid, ": ",
                          explain(verdict).message);
    }

    const Address remote = greeting.hello.from;
    const auto found = connections_.find(pair(caller.local, remote));
    Connection *connection = found == connections_.end() ? nullptr : found->second;
    if (connection && connection->has_greeted())
        examine(*connection);
    // A caller that has taken our hello belongs to this connection, even if it has left since.
    // Asked after whether it has left, for until then it may still take it.
    const auto is_ours = [&] {
        return !connection->is_established() && connection->is_partner(greeting.inbox);
    };
    // If the one that we dialled is there and the caller is not, the caller was its last run.
    const bool superseded = connection && connection->has_greeted() && connection->outcome &&
                            has_left(caller.socket.get(), greeting.process.get()) && !is_ours();
    Connection *successor = superseded ? std::exchange(connection, nullptr) : nullptr;
    if (connection && connection->is_established()) {
        // The peer has started again. Its last run is drained and reported before this one starts.
        end(*connection, departure_of(*connection));
        report_if_drained(*connection);
        if (!connection->is_shut_down)
            return Error{WEFT_AGAIN, {}};
    }

    if (!connection || (!connection->outcome && !is_ours())) {
        Result<std::unique_ptr<Connection>> created = create(caller.local, remote);
        if (!created)
            return created.error();
        connection = created->release();
        link::ChannelPtr channel(connection);
        if (superseded)
            superseded_.push_back(connection);
        else
            connections_[pair(caller.local, remote)] = connection;
        identity_.setup.events.accepted(std::move(channel), caller.local, remote);
    }
    // If the answer fails, the next try finds the connection as if this side were dialling.
    if (connection->has_greeted())
        connection->crossed = std::move(caller.socket);
    else if (superseded)
        connection->socket = std::move(caller.socket);
    else if (Result<> answered = connection->answer(caller.socket); !answered)
        return answered;
    drop_parcel(connection->crossed ? connection->crossed : connection->socket);
    establish(*connection, std::move(greeting));
    if (successor)
        Poller::remove(successor->polled);
    return {};
}

Connection *Link::first_to_read(const Pair &ends) const
{
    for (Connection *earlier : superseded_)
        if (pair(earlier->local, earlier->remote) == ends)
            return earlier;
    const auto current = connections_.find(ends);
    return current == connections_.end() ? nullptr : current->second;
}

void Link::read_in_turn(Connection &connection)
{
    const Connection *first = first_to_read(pair(connection.local, connection.remote));
    const bool is_behind = first != &connection && std::ranges::count(superseded_, first) != 0;
    if (connection.is_established() && !is_behind)
        poller_.activate(connection.polled);
}

void Link::establish(Connection &connection, Greeting greeting) noexcept
{
    if_memory_allows([&] { connection.establish(std::move(greeting)); }); // For its log line.
    if (connection.outcome)
        Connections::exclude(connection);
    read_in_turn(connection);
    watch(connection);
}

void Link::redial(Connection &connection, Instant now)
{
    if (now < connection.next_dial)
        return;
    const Duration waited = now - connection.dialling_since;
    const Duration timeout = identity_.setup.settings.connect_timeout;
    connection.next_dial = now + std::min<Duration>(waited / 8, std::chrono::milliseconds(50));
    if (const Result<bool> reached = connection.dial(); !reached) {
        end(connection, reached.error());
    } else if (*reached) {
        Connections::remove(connection);
        watch(connection);
    } else if (waited >= timeout) {
        end(connection,
            make_error(WEFT_ERR_UNREACHABLE, "nothing listened there within ", to_string(timeout),
                       "; start that side, check the port, or raise "
                       "--vdev=weft_engine0,connect_timeout=TIME"));
    }
}

void Link::examine(Connection &connection)
{
    const bool left = has_left(connection.socket.get(), connection.process.get()) ||
                      (connection.crossed && has_left(connection.crossed.get()));
    if (connection.is_established() || connection.is_shut_down)
        drop_parcel(connection.socket); // A nudge or a late hello would wake us for ever.
    else if (connection.outcome && !hear_answer(connection))
        return postpone(connection);
    if (!left)
        return;
    connection.peer_left();
    unwatch(connection);
    end(connection, departure_of(connection));
}

bool Link::hear_answer(Connection &connection) noexcept
try {
    Result<std::optional<Greeting>> peeked = Greeting::peek(connection.socket, identity_.setup);
    // As with a caller, its ring may hold messages that it counts as sent.
    if (!peeked && peeked.error().status == WEFT_ERR_RESOURCE) {
        warn(peeked.error());
        return false;
    }
    if (!peeked) {
        end(connection, peeked.error());
    } else if (std::optional<Greeting> &greeting = *peeked) {
        if (greeting->hello.verdict == Verdict::welcome)
            establish(connection, std::move(*greeting));
        else
            end(connection, explain(greeting->hello.verdict));
        drop_parcel(connection.socket);
    }
    return true;
} catch (const std::bad_alloc &) {
    return false;
}

void Link::end(Connection &connection, Error error) noexcept
{
    if (connection.is_shut_down || !connection.outcome)
        return;
    connection.outcome = std::move(error);
    Connections::exclude(connection);
    ending_.push_back(connection);
    read_in_turn(connection);
}

void Link::check_silence(Connection &connection, Duration polled)
{
    const std::uint64_t sign = connection.sign_of_life();
    if (std::exchange(connection.last_sign_of_life, sign) != sign || !connection.awaited ||
        !connection.has_greeted())
        return connection.silence.reset();

    const Settings &settings = identity_.setup.settings;
    const link::Silence::Verdict verdict = connection.silence.extend(polled, settings.peer_timeout);
    if (verdict == link::Silence::Verdict::probe) {
        connection.ring_doorbell();
    } else if (verdict == link::Silence::Verdict::death) {
        connection.tell_of_giving_up();
        end(connection,
            !connection.is_established() && !is_watched(connection)
                ? make_error(WEFT_ERR_RESOURCE, "this side lacks the memory or the descriptors for "
                                                "its answer; see the warnings, and `ulimit -n`")
                : link::fell_silent(settings, "stopped or not polling"));
    }
}

void Link::report_endings(bool callers_left)
{
    for (Connection &connection : ending_)
        if (connection.is_established() || !callers_left)
            report_if_drained(connection);
}

void Link::report_if_drained(Connection &connection)
{
    if (connection.is_established() && !connection.is_damaged() && connection.reader.has_packet())
        return;
    Connections::exclude(connection);
    identity_.setup.events.failed(connection, connection.outcome.error());
}

void Link::warn(const Error &error)
{
    const Instant now = identity_.setup.clock.now();
    if (now < next_warning_ || error.status == WEFT_AGAIN)
        return;
    next_warning_ = now + std::chrono::seconds(1);
    log.warning(error.message);
}

} // namespace weft::shm
