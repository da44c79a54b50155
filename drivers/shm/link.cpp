// SPDX-License-Identifier: BSD-3-Clause
// Watching local peers, and ending their connections. link_meeting.cpp makes those.
#include "shm/link.hpp"

#include "runtime/unwinding.hpp"

#include <cerrno>

namespace weft::shm {
namespace {

auto descriptors_of(const ShmChannel &connection)
{
    return std::array{&connection.socket, &connection.second_socket, &connection.process};
}

} // namespace

Link::Link(Identity identity, Descriptor port, Descriptor epoll, Mapping doorbell)
    : poller_(*reinterpret_cast<Doorbell *>(doorbell.bytes().data())), port_(std::move(port)),
      identity_(std::move(identity)), epoll_(std::move(epoll)), doorbell_(std::move(doorbell)),
      silence_timer_(identity_.setup.settings, identity_.setup.clock.now())
{
}

Result<std::unique_ptr<link::Link>> Link::open(const link::Setup &setup, const Options &options)
{
    Result<Descriptor> port = bind_socket(fmt::format("weft/{}", setup.address.port));
    if (!port && port.error().status == WEFT_ERR_ADDRESS_IN_USE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "port {} is in use by another Weft worker on this host; stop that one, "
                          "or choose another port",
                          setup.address.port);
    if (!port)
        return port.error();
    Descriptor epoll = Descriptor::open(epoll_create1, EPOLL_CLOEXEC);
    if (!epoll)
        return system_error("watch local peers", errno);
    Descriptor file = WEFT_TRY(create_memory_file("weft-doorbell", sizeof(Doorbell)));
    Mapping doorbell = WEFT_TRY(Mapping::shared(file));
    doorbell.prefer_node(setup.placement.node);
    Descriptor process = watch_process(getpid());
    if (!process && (errno == EMFILE || errno == ENFILE))
        return system_error("watch local peers", errno);
    std::unique_ptr<Folder> folder;
    if (!options.folder.empty()) {
        folder = std::make_unique<Folder>(WEFT_TRY(Folder::open(options.folder)));
        WEFT_TRY(folder->publish(setup.address));
    }
    return std::unique_ptr<link::Link>(
        new Link({setup, options, std::move(file), std::move(process),
                  std::uint64_t(setup.address.worker), std::move(folder)},
                 std::move(*port), std::move(epoll), std::move(doorbell)));
}

bool Link::add_to_epoll(const Descriptor &descriptor, std::uint32_t events)
{
    epoll_event wanted{.events = events, .data = {.fd = descriptor.get()}};
    return epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor.get(), &wanted) == 0;
}

void Link::watch(ShmChannel &connection) noexcept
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

void Link::postpone(ShmChannel &connection)
{
    unwatch(connection);
    // One that is yet to be reported has its turn once it is retired.
    if (!connection.outcome && !connection.is_shut_down)
        return;
    Connections::exclude(connection);
    postponed_.push_back(connection);
}

bool Link::is_watched(const ShmChannel &connection) const
{
    return watched_.contains(connection.socket.get());
}

void Link::unwatch(ShmChannel &connection)
{
    for (const Descriptor *descriptor : descriptors_of(connection))
        if (watched_.erase(descriptor->get()) != 0)
            epoll_ctl(epoll_.get(), EPOLL_CTL_DEL, descriptor->get(), nullptr);
}

void Link::retire(ShmChannel &connection)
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
    if (ShmChannel *next = first_to_read(pair(connection.local, connection.remote)))
        activate_in_order(*next);
}

void Link::tick(Instant now)
{
    const bool accepts_pending = serve_sockets();
    for (ShmChannel &connection : dialling_)
        retry_connect(connection, now);
    if (std::exchange(has_paused_, false))
        for (const auto &[ends, connection] : connections_)
            identity_.setup.events.paused(*connection, false);

    poller_.tick(now, [this](RingChannel &channel) {
        const Error damage = make_error(
            WEFT_ERR_PROTOCOL,
            "the memory shared with it is damaged; check both processes for stray writes");
        auto &connection = static_cast<ShmChannel &>(channel);
        end(connection, channel.is_damaged() ? damage : connection.peer_closed_error());
    });
    scan_channels(now);
    report_endings(accepts_pending);
}

link::WakeDeadlines Link::arm(Instant now)
{
    report_endings(serve_sockets());
    link::WakeDeadlines rest = poller_.arm(now);
    if (accept_again_ || !pending_accepts_.empty() || !postponed_.empty())
        rest.poll_by = std::min(rest.poll_by, accept_backoff_.next(now, calls_));
    for (const ShmChannel &connection : dialling_)
        rest.tick_by = std::min(rest.tick_by, connection.next_dial);
    if (!connections_.empty())
        rest.tick_by = std::min(rest.tick_by, scan_.is_over() ? silence_timer_.next() : now);
    return rest;
}

bool Link::serve_sockets()
{
    std::array<epoll_event, 64> room;
    const int count = epoll_wait(epoll_.get(), room.data(), room.size(), 0);
    const auto last =
        std::remove_if(room.begin(), room.begin() + std::max(count, 0),
                       [this](const epoll_event &event) { return consume_wakeup(event); });
    const std::span events(room.begin(), last);

    // Pending accepts come first: a peer may have dialled us, sent and left while we were dialling
    // it. Those that have waited come before new ones, which may be their successors.
    std::erase_if(pending_accepts_, [this](PendingAccept &caller) { return read_hello(caller); });
    bool accepts_pending = false;
    if (std::exchange(accept_again_, false) || !events.empty())
        for (const auto &[context, listener] : listeners_)
            accepts_pending |= accept_connections(context, listener.socket());
    accept_again_ |= accepts_pending;
    // An answer waits while pending accepts do, since one of them may bring that peer's earlier
    // messages.
    for (const epoll_event &event : events)
        if (const auto found = watched_.find(event.data.fd);
            found != watched_.end() && (found->second->is_established() || !accepts_pending))
            check_peer(*found->second);
    if (accepts_pending)
        return true;
    const ShmChannel *newest = postponed_.back();
    for (ShmChannel *connection = nullptr; connection != newest;) {
        connection = postponed_.pop_front();
        watch(*connection);
        check_peer(*connection);
    }
    return false;
}

bool Link::consume_wakeup(const epoll_event &event)
{
    const auto found = watched_.find(event.data.fd);
    if (found == watched_.end() || event.events != EPOLLIN || !found->second->is_established())
        return false;
    for (const Descriptor *socket : {&found->second->socket, &found->second->second_socket}) {
        if (socket->get() == event.data.fd) {
            drop_message(*socket);
            return true;
        }
    }
    return false;
}

void Link::check_peer(ShmChannel &connection)
{
    const bool left = has_left(connection.socket.get(), connection.process.get()) ||
                      (connection.second_socket && has_left(connection.second_socket.get()));
    if (connection.is_established() || connection.is_shut_down)
        drop_message(connection.socket); // A wake-up or a late hello would wake us for ever.
    else if (connection.outcome && !read_hello_reply(connection))
        return postpone(connection);
    if (!left)
        return;
    connection.peer_left();
    unwatch(connection);
    end(connection, connection.peer_closed_error());
}

void Link::end(ShmChannel &connection, Error error) noexcept
{
    if (connection.is_shut_down || !connection.outcome)
        return;
    connection.outcome = std::move(error);
    Connections::exclude(connection);
    ending_.push_back(connection);
    activate_in_order(connection);
}

void Link::scan_channels(Instant now)
{
    if (scan_.is_over()) {
        const std::optional<Duration> polled = silence_timer_.due(now);
        if (!polled)
            return;
        scan_polled_ = *polled;
        scan_from_ = {};
        scan_.begin(connections_.size(), silence_timer_.next() - now, now);
    }
    auto next = connections_.lower_bound(scan_from_);
    for (std::size_t left = scan_.take(now); left > 0 && next != connections_.end();
         --left, ++next) {
        next->second->shrink_if_idle(scan_polled_);
        check_silence(*next->second, scan_polled_);
    }
    if (next == connections_.end())
        scan_.end();
    else
        scan_from_ = next->first;
}

void Link::check_silence(ShmChannel &connection, Duration polled)
{
    const std::uint64_t sign = connection.activity_count();
    if (std::exchange(connection.last_activity_count, sign) != sign || !connection.awaited ||
        !connection.has_sent_hello())
        return connection.silence.reset();

    // The kernel tells of a local peer's death, so silence is fatal only if the user says so.
    const Duration timeout = identity_.setup.settings.peer_timeout.value_or(Duration::max());
    const link::Silence::Verdict verdict = connection.silence.extend(polled, timeout);
    if (verdict == link::Silence::Verdict::probe) {
        connection.ring_doorbell();
    } else if (verdict == link::Silence::Verdict::death) {
        connection.mark_timed_out();
        end(connection,
            !connection.is_established() && !is_watched(connection)
                ? make_error(WEFT_ERR_RESOURCE, "this side lacks the memory or the descriptors for "
                                                "its answer; see the warnings, and `ulimit -n`")
                : link::peer_timeout_error(timeout, "stopped or not polling"));
    }
}

void Link::report_endings(bool accepts_pending)
{
    // A caller may bring what that peer sent next, which must come before the successor's.
    for (ShmChannel &connection : ending_)
        if (!accepts_pending ||
            (connection.is_established() && std::ranges::count(superseded_, &connection) == 0))
            report_if_drained(connection);
}

void Link::report_if_drained(ShmChannel &connection)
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
    log.warning("{}", error.message);
}

} // namespace weft::shm
