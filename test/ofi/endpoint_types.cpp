// SPDX-License-Identifier: BSD-3-Clause
// Connected endpoints, datagram endpoints and collectives.
#include "ofi/side.hpp"
#include "support/threads.hpp"

#include <poll.h>
#include <rdma/fi_collective.h>
#include <sys/epoll.h>

#include <cstring>
#include <deque>
#include <thread>

using namespace weft::test;

namespace {

Owned<fid_eq> open_events(fid_fabric *fabric)
{
    fi_eq_attr attributes{};
    attributes.wait_obj = FI_WAIT_FD;
    return must_open(fi_eq_open, fabric, &attributes);
}

/// A side whose endpoint has an event queue.
struct Eventful : Side {
    explicit Eventful(Options options) : Side((options.enabled = false, options))
    {
        CHECK_EQ(fi_ep_bind(ep, &events->fid, 0), 0);
        CHECK_EQ(fi_enable(ep), 0);
    }
    ~Eventful() { endpoint.reset(); }

    Owned<fid_eq> events = open_events(fabric.get());
};

struct Event {
    fid *about;
    fi_info *info;
    std::array<std::byte, 300> data;
};

/// It must have so many bytes of the payload with this id.
Event expect_event(fid_eq *events, std::uint32_t type, const fid *about, std::size_t length = 0,
                   std::uint64_t id = 0)
{
    Event event{};
    std::uint32_t found = 0;
    CHECK_EQ(fi_eq_sread(events, &found, &event, sizeof event, patience_ms, 0),
             ssize_t(sizeof(fi_eq_cm_entry) + length));
    CHECK(found == type && event.about == about && holds(std::span(event.data).first(length), id));
    return event;
}

fi_eq_err_entry expect_failure(fid_eq *events, const fid *about, int error)
{
    Event event{};
    fi_eq_err_entry failure{};
    CHECK_EQ(fi_eq_sread(events, nullptr, &event, sizeof event, patience_ms, 0), -FI_EAVAIL);
    CHECK(fi_eq_readerr(events, &failure, 0) > 0 && failure.fid == about);
    CHECK_EQ(failure.err, error);
    return failure;
}

/// A passive endpoint, and a client that has asked it for a connection.
struct Approach {
    Approach()
    {
        CHECK_EQ(fi_listen(passive.get()), -FI_ENOEQ);
        CHECK_EQ(fi_pep_bind(passive.get(), &events->fid, 0), 0);
        CHECK_EQ(fi_listen(passive.get()), 0);
        Name name;
        std::size_t length = name.size();
        CHECK_EQ(fi_getname(&passive->fid, name.data(), &length), 0);
        CHECK_EQ(fi_connect(client.ep, name.data(), payload(300, 1).data(), 300), 0);
        CHECK_EQ(fi_connect(client.ep, name.data(), nullptr, 0), -FI_EISCONN);
    }

    Info request() const
    {
        return Info(expect_event(events.get(), FI_CONNREQ, &passive->fid, 256, 1).info);
    }

    /// As a server does, but on a domain that it has already.
    void accept(fid_ep *shared_receive = nullptr)
    {
        server.endpoint.reset();
        server.info = request();
        server.endpoint = server.open_endpoint();
        server.ep = server.endpoint.get();
        CHECK_EQ(fi_ep_bind(server.ep, &events->fid, 0), 0);
        CHECK(!shared_receive || fi_ep_bind(server.ep, &shared_receive->fid, 0) == 0);
        CHECK_EQ(fi_accept(server.ep, payload(20, 2).data(), 20), 0);
        expect_event(client.events.get(), FI_CONNECTED, &client.ep->fid, 20, 2);
        expect_event(events.get(), FI_CONNECTED, &server.ep->fid);
    }

    ~Approach() { server.endpoint.reset(); }

    Eventful client{{.type = FI_EP_MSG}};
    Side server{{.enabled = false, .type = FI_EP_MSG}};
    Owned<fid_eq> events = open_events(server.fabric.get());
    Owned<fid_pep> passive = must_open(fi_passive_ep, server.fabric.get(), server.info.get());
};

/// Three endpoints, each of which has all three in its vector.
struct Trio {
    explicit Trio(bool introduced = true)
    {
        while (sides.size() < 3)
            sides.emplace_back(Options{.caps = FI_MSG | FI_COLLECTIVE});
        if (introduced)
            introduce();
    }

    void introduce() const
    {
        for (const Eventful &side : sides)
            for (const Eventful &each : sides)
                side.insert(name_of(each.ep));
    }

    Owned<fid_av_set> set(std::size_t of, fi_addr_t first, fi_addr_t last, std::uint64_t stride = 1)
    {
        fi_av_set_attr attributes = {3, first, last, stride, 0, nullptr, 0};
        return must_open(fi_av_set, sides[of].av.get(), &attributes);
    }

    fid_mc *join(std::size_t of, const Owned<fid_av_set> &members)
    {
        fi_addr_t all = 0;
        fid_mc *group = nullptr;
        CHECK_EQ(fi_av_set_addr(members.get(), &all), 0);
        CHECK_EQ(fi_join_collective(sides[of].ep, all, members.get(), 0, &group, context(of)), 0);
        return groups.emplace_back(group).get();
    }

    void await_join(std::size_t of, fid_mc *group)
    {
        fi_eq_entry entry{};
        std::uint32_t type = 0;
        fid_eq *events = sides[of].events.get();
        CHECK_EQ(fi_eq_sread(events, &type, &entry, sizeof entry - 1, patience_ms, 0),
                 -FI_ETOOSMALL);
        CHECK_EQ(fi_eq_read(events, &type, &entry, sizeof entry, 0), ssize_t{sizeof entry});
        CHECK(type == FI_JOIN_COMPLETE && entry.fid == &group->fid && entry.context == context(of));
    }

    void join_all()
    {
        fi_av_set_attr universe{};
        universe.flags = FI_UNIVERSE;
        join(0, must_open(fi_av_set, sides[0].av.get(), &universe));
        for (const std::size_t rank : {1U, 2U})
            join(rank, set(rank, 0, 2));
        for (const std::size_t rank : {0U, 1U, 2U})
            await_join(rank, groups[rank].get());
    }

    std::deque<Eventful> sides;
    std::vector<Owned<fid_mc>> groups;
};

thread_local bool is_held_up = false;

} // namespace

/// The shared memory driver calls it as it arms. The delay brings the worker's next tick due.
extern "C" int epoll_wait(int epfd, epoll_event *events, int maxevents, int timeout)
{
    if (is_held_up)
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    return epoll_pwait(epfd, events, maxevents, timeout, nullptr);
}

TEST(each_endpoint_type_is_offered_with_its_own_limits)
{
    const Info hints = weft_hints();
    const Info all = get_info(hints.get());
    const fi_info *connected = all->next;
    CHECK(connected && connected->ep_attr->type == FI_EP_MSG && (connected->caps & FI_RMA) != 0);
    const fi_info *datagram = connected->next;
    CHECK(datagram && datagram->ep_attr->type == FI_EP_DGRAM && (datagram->caps & FI_RMA) == 0 &&
          datagram->ep_attr->max_msg_size == 1400 && datagram->tx_attr->msg_order == 0);
    CHECK_EQ(all->caps & FI_COLLECTIVE, 0U);
    hints->caps = FI_COLLECTIVE;
    const Info collective = get_info(hints.get());
    CHECK((collective->caps & FI_COLLECTIVE) != 0 && !collective->next);
}

TEST(a_connection_carries_messages_and_writes_until_it_is_shut_down)
{
    Approach call;
    CHECK_EQ(fi_inject(call.client.ep, nullptr, 0, 0), -FI_EINVAL);
    call.accept();
    call.passive.reset();
    Name peer;
    std::size_t length = peer.size();
    CHECK(fi_getpeer(call.client.ep, peer.data(), &length) == 0 && peer == name_of(call.server.ep));

    constexpr std::size_t size = 200'000;
    const auto message = payload(size, 3);
    Inbox inbox(size);
    POST(fi_recv(call.server.ep, inbox.room().data(), size, nullptr, 77, context(0)));
    POST(fi_send(call.client.ep, message.data(), size, nullptr, FI_ADDR_UNSPEC, context(1)));
    call.server.expect(context(0), FI_MSG | FI_RECV);
    call.client.expect(context(1), FI_MSG | FI_SEND);
    CHECK(inbox.has(size, 3));

    Inbox target(100);
    const Owned<fid_mr> region = call.client.expose(target.room(), 5);
    POST(fi_inject_writedata(call.server.ep, message.data(), 100, 9, 0, 0, 5));
    call.client.expect(nullptr, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    CHECK(target.has(100, 3));

    POST(fi_recv(call.server.ep, nullptr, 0, nullptr, 0, context(2)));
    POST(fi_recv(call.client.ep, nullptr, 0, nullptr, 0, context(3)));
    CHECK_EQ(fi_shutdown(call.client.ep, 0), 0);
    fi_cq_err_entry canceled{};
    CHECK_EQ(fi_cq_readerr(call.client.cq.get(), &canceled, 0), 1);
    CHECK(canceled.op_context == context(3) && canceled.err == FI_ECANCELED);
    expect_event(call.events.get(), FI_SHUTDOWN, &call.server.ep->fid);
    call.server.expect(context(2), FI_MSG | FI_RECV, FI_ECANCELED);
    CHECK_EQ(fi_inject(call.client.ep, nullptr, 0, 0), -FI_ECONNRESET);
}

TEST(both_sides_hear_of_a_shutdown_although_both_call_it)
{
    Approach call;
    call.accept();
    CHECK(fi_shutdown(call.client.ep, 0) == 0 && fi_shutdown(call.server.ep, 0) == 0);
    expect_event(call.client.events.get(), FI_SHUTDOWN, &call.client.ep->fid);
    expect_event(call.events.get(), FI_SHUTDOWN, &call.server.ep->fid);
}

TEST(a_clients_next_request_comes_after_its_last_connection)
{
    Approach call;
    std::deque<Owned<fid_ep>> endpoints;
    Name listener{};
    std::size_t length = listener.size();
    CHECK_EQ(fi_getname(&call.passive->fid, listener.data(), &length), 0);
    fid_ep *client = call.client.ep;
    for (int round = 0; round < 5; ++round) {
        call.server.info = call.request();
        fid_ep *server = endpoints.emplace_back(call.server.open_endpoint()).get();
        CHECK_EQ(fi_ep_bind(server, &call.events->fid, 0), 0);
        CHECK_EQ(fi_accept(server, nullptr, 0), 0);
        expect_event(call.client.events.get(), FI_CONNECTED, &client->fid);
        client = endpoints.emplace_back(call.client.open_endpoint()).get();
        CHECK_EQ(fi_ep_bind(client, &call.client.events->fid, 0), 0);
        CHECK_EQ(fi_connect(client, listener.data(), payload(256, 1).data(), 256), 0);
        // Without waiting, since it has to be there by the time that the client has its own.
        Event event{};
        std::uint32_t type = 0;
        CHECK(fi_eq_read(call.events.get(), &type, &event, sizeof event, 0) > 0);
        CHECK(type == FI_CONNECTED && event.about == &server->fid);
    }
}

TEST(a_connection_takes_receives_that_were_shared_before_it_began)
{
    Approach call;
    Owned<fid_ep> shared =
        must_open(fi_srx_context, call.server.domain.get(), call.server.info->rx_attr);
    Inbox in(100);
    POST(fi_recv(shared.get(), in.room().data(), 100, nullptr, FI_ADDR_UNSPEC, &in));
    call.accept(shared.get());
    POST(fi_inject(call.client.ep, payload(100, 6).data(), 100, 0));
    call.server.expect(&in, FI_MSG | FI_RECV);
    CHECK(in.has(100, 6));
    call.server.endpoint.reset();
    CHECK(fi_close(&call.server.cq.release()->fid) == 0 && fi_close(&shared.release()->fid) == 0);
}

TEST(connections_have_the_socket_addresses_that_sockets_would)
{
    const Options options = {.enabled = false, .type = FI_EP_MSG, .addr_format = FI_SOCKADDR_IN};
    Side server(options);
    Side client(options);
    const Owned<fid_eq> events = open_events(server.fabric.get());
    const Owned<fid_eq> clients_events = open_events(client.fabric.get());
    const auto address_of = [](fid *object, bool of_peer = false) {
        Name name{};
        std::size_t length = name.size();
        auto *endpoint = reinterpret_cast<fid_ep *>(object);
        CHECK_EQ(
            of_peer ? fi_getpeer(endpoint, &name, &length) : fi_getname(object, &name, &length), 0);
        return name;
    };
    const auto open_passive = [](const Side &side) {
        return must_open(fi_passive_ep, side.fabric.get(), side.info.get());
    };
    Name listener = address_of(&open_passive(server)->fid);
    const Owned<fid_pep> passive = open_passive(server);
    CHECK_EQ(fi_setname(&passive->fid, listener.data(), listener.size()), 0);
    CHECK(fi_pep_bind(passive.get(), &events->fid, 0) == 0 && fi_listen(passive.get()) == 0);
    CHECK_EQ(fi_setname(&passive->fid, listener.data(), listener.size()), -FI_EOPBADSTATE);

    const Owned<fid_pep> bound = open_passive(client);
    client.info->handle = &bound->fid;
    const Owned<fid_ep> caller = client.open_endpoint();
    CHECK_EQ(fi_ep_bind(caller.get(), &clients_events->fid, 0), 0);
    CHECK_EQ(fi_connect(caller.get(), listener.data(), nullptr, 0), 0);
    server.info = Info(expect_event(events.get(), FI_CONNREQ, &passive->fid).info);
    const Owned<fid_ep> acceptor = server.open_endpoint();
    CHECK_EQ(fi_ep_bind(acceptor.get(), &events->fid, 0), 0);
    CHECK_EQ(fi_accept(acceptor.get(), nullptr, 0), 0);
    expect_event(clients_events.get(), FI_CONNECTED, &caller->fid);
    expect_event(events.get(), FI_CONNECTED, &acceptor->fid);
    CHECK(address_of(&acceptor->fid) == listener && address_of(&caller->fid, true) == listener);
    CHECK(address_of(&caller->fid) == address_of(&bound->fid));
    CHECK(address_of(&acceptor->fid, true) == address_of(&bound->fid));

    Inbox in(100);
    POST(fi_recv(caller.get(), in.room().data(), 100, nullptr, 0, &in));
    POST(fi_inject(acceptor.get(), payload(100, 7).data(), 100, 0));
    client.expect(&in, FI_MSG | FI_RECV);
    CHECK(in.has(100, 7));
}

TEST(a_rejection_is_an_error_entry_with_private_data)
{
    const Approach call;
    const Info request = call.request();
    CHECK_EQ(fi_reject(call.passive.get(), request->handle, payload(30, 4).data(), 30), 0);
    CHECK_EQ(fi_reject(call.passive.get(), request->handle, nullptr, 0), -FI_EINVAL);
    const fi_eq_err_entry failure =
        expect_failure(call.client.events.get(), &call.client.ep->fid, FI_ECONNREFUSED);
    CHECK(failure.err_data_size == 30 &&
          holds({static_cast<std::byte *>(failure.err_data), 30}, 4));
}

TEST(an_event_queues_descriptor_shows_that_a_peer_has_closed)
{
    Approach call;
    call.accept();
    pollfd news = {-1, POLLIN, 0};
    CHECK_EQ(fi_control(&call.events->fid, FI_GETWAIT, &news.fd), 0);
    const std::jthread closer([&] {
        weft::test::await_other_threads_asleep();
        call.client.endpoint.reset();
    });
    Event event{};
    std::uint32_t type = 0;
    for (fid *queue = &call.events->fid;
         fi_eq_read(call.events.get(), &type, &event, sizeof event, 0) == -FI_EAGAIN;)
        if (fi_trywait(call.server.fabric.get(), &queue, 1) == 0)
            CHECK_EQ(poll(&news, 1, patience_ms), 1);
    CHECK(type == FI_SHUTDOWN && event.about == &call.server.ep->fid);
}

// Collecting a connection's events polls, and a tick within that poll would undo the arming.
TEST(a_descriptor_wakes_although_its_thread_was_held_up_while_arming)
{
    Approach call;
    call.accept();
    fid *queue = &call.server.cq->fid;
    pollfd news = {-1, POLLIN, 0};
    CHECK_EQ(fi_control(queue, FI_GETWAIT, &news.fd), 0);
    POST(fi_recv(call.server.ep, nullptr, 0, nullptr, 0, context(1)));
    POST(fi_inject(call.client.ep, nullptr, 0, 0));
    call.server.expect(context(1), FI_MSG | FI_RECV);

    Inbox in(8);
    POST(fi_recv(call.server.ep, in.room().data(), 8, nullptr, 0, &in));
    is_held_up = true;
    await([&] {
        return fi_trywait(call.server.fabric.get(), &queue, 1) == 0 && poll(&news, 1, 0) == 0;
    });
    is_held_up = false;
    POST(fi_inject(call.client.ep, payload(8, 1).data(), 8, 0));
    // A local sender wakes it within the post. Waiting would let a timer hide the failure.
    CHECK_EQ(poll(&news, 1, is_over_udp() ? patience_ms : 0), 1);
    call.server.expect(&in, FI_MSG | FI_RECV);
    CHECK(in.has(8, 1));
}

TEST(datagrams_arrive_with_their_source_and_have_a_limit)
{
    const Pair pair({.caps = FI_MSG | FI_SOURCE, .type = FI_EP_DGRAM});
    auto message = payload(1401, 5);
    const iovec whole = {message.data(), 1400};
    const fi_msg send = {&whole, nullptr, 1, other, context(0), 0};
    POST(fi_sendmsg(pair.a.ep, &send, FI_TRANSMIT_COMPLETE));
    pair.a.expect(context(0), FI_MSG | FI_SEND);
    Inbox inbox(1400);
    POST(fi_recv(pair.b.ep, inbox.room().data(), 1400, nullptr, FI_ADDR_UNSPEC, context(1)));
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    CHECK(pair.b.next(&source).len == 1400 && source == other && inbox.has(1400, 5));
    CHECK_EQ(fi_send(pair.a.ep, message.data(), 1401, nullptr, other, nullptr), -FI_EMSGSIZE);
}

TEST(all_nine_collectives_run_on_a_joined_set)
{
    Trio trio;
    trio.join_all();
    struct Buffers {
        std::int32_t own, shared, sum, greatest, part, slice, product;
        std::array<std::int32_t, 3> all, gathered, everyones, exchanged;
    } of[3] = {};
    for (std::int32_t rank = 0; Buffers & mine : of) {
        mine.own = mine.shared = rank + 2;
        mine.all = {10 * rank, 10 * rank + 1, 10 * rank + 2};
        fid_ep *ep = trio.sides[std::size_t(rank)].ep;
        const fi_addr_t group = fi_mc_addr(trio.groups[std::size_t(rank++)].get());
        void *const no = nullptr;
        void *const token = context(9);
        POST(fi_barrier(ep, group, token));
        POST(fi_broadcast(ep, &mine.shared, 1, no, group, 2, FI_INT32, 0, token));
        POST(fi_allreduce(ep, &mine.own, 1, no, &mine.sum, no, group, FI_INT32, FI_SUM, 0, token));
        POST(fi_reduce(ep, &mine.own, 1, no, &mine.greatest, no, group, 1, FI_INT32, FI_MAX, 0,
                       token));
        POST(fi_gather(ep, &mine.own, 1, no, &mine.gathered, no, group, 0, FI_INT32, 0, token));
        POST(fi_allgather(ep, &mine.own, 1, no, &mine.everyones, no, group, FI_INT32, 0, token));
        POST(fi_scatter(ep, &mine.all, 1, no, &mine.part, no, group, 1, FI_INT32, 0, token));
        POST(fi_alltoall(ep, &mine.all, 1, no, &mine.exchanged, no, group, FI_INT32, 0, token));
        POST(fi_reduce_scatter(ep, &mine.all, 1, no, &mine.slice, no, group, FI_INT32, FI_SUM, 0,
                               token));
        const fi_ioc input = {&mine.own, 1};
        fi_ioc result = {&mine.product, 1};
        const fi_msg_collective message = {&input,       nullptr,  1,       group, 0,
                                           FI_ALLREDUCE, FI_INT32, FI_PROD, token};
        POST(ep->collective->msg(ep, &message, &result, nullptr, 1, 0));
    }
    for (const Eventful &side : trio.sides)
        for (int left = 10; left > 0; --left)
            side.expect(context(9), FI_COLLECTIVE);
    using std::array;
    CHECK(of[1].greatest == 4 && of[0].gathered == array{2, 3, 4});
    for (std::int32_t rank = 0; const Buffers &mine : of) {
        CHECK(mine.shared == 4 && mine.sum == 9 && mine.product == 24);
        CHECK(mine.everyones == array{2, 3, 4} && mine.part == 10 + rank);
        CHECK(mine.exchanged == array{rank, 10 + rank, 20 + rank} && mine.slice == 30 + 3 * rank);
        ++rank;
    }
}

TEST(a_join_does_not_depend_on_how_another_vector_names_a_member)
{
    Trio trio(false);
    const Side &client = trio.sides[0];
    fi_av_attr attributes{};
    const Owned<fid_av> other = must_open(fi_av_open, client.domain.get(), &attributes);
    const auto name_otherwise = [&](const Side &member) {
        char text[64];
        std::size_t length = sizeof text;
        fi_av_straddr(client.av.get(), name_of(member.ep).data(), text, &length);
        CHECK_EQ(fi_av_insertsvc(other.get(), "127.0.0.2", std::strrchr(text, ':') + 1, nullptr, 0,
                                 nullptr),
                 1);
    };
    name_otherwise(trio.sides[1]);
    trio.introduce();
    name_otherwise(client);
    trio.join_all();
}

TEST(sets_combine_and_their_order_gives_the_ranks)
{
    Trio trio;
    trio.join_all();
    std::array<std::array<std::uint8_t, 2>, 3> gathered{};
    const std::array<std::uint8_t, 3> own = {10, 11, 12};
    for (const std::size_t of : {0U, 2U}) {
        const Owned<fid_av_set> members = trio.set(of, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 0);
        CHECK_EQ(fi_av_set_insert(members.get(), 2), 0);
        CHECK_EQ(fi_av_set_insert(members.get(), 2), -FI_EINVAL);
        CHECK_EQ(fi_av_set_insert(members.get(), 3), -FI_EINVAL);
        CHECK_EQ(fi_av_set_union(members.get(), trio.set(of, 0, 2).get()), 0);
        if (of == 0)
            CHECK_EQ(fi_av_set_intersect(members.get(), trio.set(of, 0, 2, 2).get()), 0);
        else
            CHECK_EQ(fi_av_set_diff(members.get(), trio.set(of, 1, 1).get()), 0);
        CHECK_EQ(fi_av_set_remove(members.get(), 1), -FI_EINVAL);
        trio.join(of, members);
    }
    for (const std::size_t of : {0U, 2U}) {
        fid_mc *group = trio.groups[3 + of / 2].get();
        trio.await_join(of, group);
        POST(fi_allgather(trio.sides[of].ep, &own[of], 1, nullptr, &gathered[of], nullptr,
                          fi_mc_addr(group), FI_UINT8, 0, context(8)));
    }
    for (const std::size_t of : {0U, 2U}) {
        trio.sides[of].expect(context(8), FI_COLLECTIVE);
        CHECK(gathered[of] == std::array<std::uint8_t, 2>{12, 10});
    }
}

TEST(a_join_fails_on_all_members_if_their_sets_differ_in_order)
{
    Trio trio;
    std::array<fi_addr_t, 3> order = {0, 1, 2};
    while (std::ranges::next_permutation(order).found) {
        for (const std::size_t odd : {0U, 1U, 2U}) {
            const Owned<fid_av_set> reordered =
                trio.set(odd, FI_ADDR_NOTAVAIL, FI_ADDR_NOTAVAIL, 0);
            for (const fi_addr_t member : order)
                CHECK_EQ(fi_av_set_insert(reordered.get(), member), 0);
            for (const std::size_t of : {0U, 1U, 2U})
                of == odd ? trio.join(of, reordered) : trio.join(of, trio.set(of, 0, 2));
            for (const std::size_t of : {0U, 1U, 2U})
                expect_failure(trio.sides[of].events.get(), &trio.groups[of]->fid, FI_EINVAL);
            trio.groups.clear();
        }
    }
    trio.join_all();
}

TEST(collectives_report_bad_roots_other_counts_and_lost_members)
{
    Trio trio;
    trio.join_all();
    fi_collective_attr attributes = {FI_SUM, FI_DOUBLE, {}, 0, 0};
    CHECK_EQ(fi_query_collective(trio.sides[0].domain.get(), FI_ALLREDUCE, &attributes, 0), 0);
    CHECK_EQ(attributes.datatype_attr.size, sizeof(double));
    attributes.op = FI_BXOR;
    CHECK_EQ(fi_query_collective(trio.sides[0].domain.get(), FI_ALLREDUCE, &attributes, 0),
             -FI_EOPNOTSUPP);

    std::array<std::array<char, 8>, 3> data{};
    const auto broadcast = [&](std::size_t rank, std::size_t count, fi_addr_t root) {
        return fi_broadcast(trio.sides[rank].ep, &data[rank], count, nullptr,
                            fi_mc_addr(trio.groups[rank].get()), root, FI_INT8, 0, context(7));
    };
    for (const std::size_t rank : {0U, 1U, 2U}) {
        CHECK_EQ(broadcast(rank, 8, 3), -FI_EINVAL);
        CHECK_EQ(broadcast(rank, rank == 1 ? 7 : 8, 0), 0);
    }
    for (const Eventful &side : trio.sides)
        side.expect(context(7), FI_COLLECTIVE, FI_EINVAL);

    // The provider's own refusal takes its turn too.
    CHECK_EQ(fi_allreduce(trio.sides[0].ep, &data[0], 1, nullptr, &data[0], nullptr,
                          fi_mc_addr(trio.groups[0].get()), FI_DOUBLE, FI_BAND, 0, nullptr),
             -FI_EOPNOTSUPP);
    CHECK(broadcast(1, 8, 0) == 0 && broadcast(2, 8, 0) == 0);
    trio.sides[1].expect(context(7), FI_COLLECTIVE, FI_EINVAL);
    trio.sides[2].expect(context(7), FI_COLLECTIVE, FI_EINVAL);

    CHECK_EQ(fi_close(&trio.sides[2].ep->fid), -FI_EBUSY);
    trio.groups[2].reset();
    CHECK(broadcast(0, 8, 0) == 0 && broadcast(1, 8, 0) == 0);
    trio.sides[0].expect(context(7), FI_COLLECTIVE, FI_ECONNRESET);
    trio.sides[1].expect(context(7), FI_COLLECTIVE, FI_ECONNRESET);
}
