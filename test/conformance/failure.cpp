// SPDX-License-Identifier: BSD-3-Clause
// A peer that goes at any point of any protocol, its event, and the address table.
#include "conformance/processes.hpp"

#include <sys/time.h>

#include <csignal>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

enum class Protocol { eager, segmented, rendezvous, confirmed, multi, write, read, atomic, count };

constexpr std::size_t lanes = 4;
constexpr std::size_t bulk = 300'000;

const NodeOptions with_events = {.engine = ",peer_timeout=2s",
                                 .link = small_thresholds.link,
                                 .endpoint = {.flags = WEFT_PEER_EVENT}};

/// Keeps a few operations of one protocol going to a peer that does the same, and checks them.
/// Lanes take turns between a region on the heap and one in the pool.
class Work {
public:
    Work(Node &node, Protocol protocol)
        : node_(node), protocol_(protocol),
          heap_(node, Exposed::In::heap, lanes * bulk, {.key = Key{0}}),
          pool_(node, Exposed::In::pool, lanes * bulk, {.key = Key{1}})
    {
    }

    /// Unless it has finished, this closes the endpoint, while the peer is not polled.
    ~Work()
    {
        (void)heap_.region.close();
        (void)pool_.region.close();
        if (pending_ != 0)
            (void)node_.endpoint.close();
    }

    void start(Peer peer)
    {
        peer_ = peer;
        node_.recv({}, {.from = peer, .tag = ~0ULL});
        ++pending_;
        for (Lane &lane : lanes_) {
            lane.index = static_cast<std::size_t>(&lane - lanes_.data());
            if (protocol_ < Protocol::write)
                await(lane);
            begin(lane);
        }
    }

    /// Takes the completions that are there.
    void step()
    {
        for (; !node_.completions.empty(); node_.completions.pop_front())
            handle(node_.completions.front());
    }

    /// Once the peer has gone: all must end, with one event and nothing left.
    void finish()
    {
        ending_ = true;
        poll_until([this] { return step(), pending_ == 0 && events_ != 0; });
        while (const std::optional<Completion> left =
                   must(node_.endpoint.peek({.ignore = ~0ULL, .flags = WEFT_CLAIM})))
            must(node_.endpoint.discard(left->claimed()));
        node_.expect_idle(2);
        CHECK_EQ(events_, 1U);
    }

    bool is_ending() const { return ending_; }
    std::size_t succeeded = 0;

private:
    struct Lane {
        std::size_t index = 0;
        std::vector<std::byte> in = std::vector<std::byte>(bulk);
        std::vector<std::byte> out = std::vector<std::byte>(bulk);
        std::uint64_t next = 0;
        std::array<std::uint64_t, 2> old{};
    };

    std::size_t size_of(std::uint64_t tag) const
    {
        constexpr std::size_t sizes[] = {100, 12'000, bulk};
        return sizes[protocol_ <= Protocol::rendezvous ? std::size_t(protocol_) : tag % 3];
    }

    void accept(Posted posted)
    {
        CHECK(posted);
        ++pending_;
    }

    void await(Lane &lane)
    {
        const RecvOptions options = {.from = peer_, .ignore = ~0U, .context = &lane};
        accept(protocol_ == Protocol::multi
                   ? node_.endpoint.recv_multi(std::span(lane.in), 1, options)
                   : node_.endpoint.recv(std::span(lane.in), options));
    }

    void begin(Lane &lane)
    {
        const std::uint64_t id = lane.next++;
        const Remote at{peer_, Key{lane.index % 2},
                        protocol_ == Protocol::read ? 0 : lane.index * bulk};
        const std::uint64_t one = 1;
        if (protocol_ == Protocol::atomic) {
            lane.old[1] = lane.old[0];
            accept(node_.endpoint.atomic<std::uint64_t>(
                at, WEFT_OP_SUM, {.operand = &one, .result = lane.old.data()}, {.context = &lane}));
        } else if (protocol_ == Protocol::read) {
            fill(lane.in, 1);
            accept(node_.endpoint.read(at, std::span(lane.in), {.context = &lane}));
        } else if (protocol_ == Protocol::write) {
            fill(lane.out, lane.index);
            accept(node_.endpoint.write(at, std::span(lane.out),
                                        {.data = lane.index, .context = &lane}));
        } else {
            const std::span message = std::span(lane.out).first(size_of(id));
            const std::uint32_t level = id % 2 == 0 ? WEFT_ARRIVED : WEFT_DELIVERED;
            fill(message, id);
            accept(node_.endpoint.send(peer_, message,
                                       {.tag = id,
                                        .context = &lane,
                                        .flags = protocol_ == Protocol::confirmed ? level : 0}));
        }
    }

    bool has_right_bytes(const Completion &done) const
    {
        const auto *lane = static_cast<const Lane *>(done.context);
        if (done.is_recv())
            return done.length == size_of(done.tag) && holds(done.bytes(), done.tag);
        if (done.is(WEFT_REMOTE))
            return done.length == bulk && holds(done.bytes(), done.data);
        if (done.is(WEFT_ATOMIC))
            return lane->next == 1 || lane->old[0] == lane->old[1] + 1;
        return !done.is(WEFT_READ) || holds(lane->in, 0);
    }

    void handle(const Completion &done)
    {
        CHECK_EQ(done.other(), peer_);
        if (done.ok()) {
            CHECK(has_right_bytes(done));
            ++succeeded;
        } else {
            // A peer that closes does so to its regions first.
            require(done.status == WEFT_ERR_PEER_GONE || (done.status == WEFT_ERR_KEY && ending_),
                    node_.runtime.explain(done));
            ending_ = true;
        }
        events_ += done.is(WEFT_PEER_EVENT) ? 1U : 0U;
        if (done.is(WEFT_PEER_EVENT | WEFT_REMOTE | WEFT_MULTI))
            return;
        --pending_;
        // A post after the failure would wait for the peer to start again.
        if (ending_ ||
            std::ranges::any_of(node_.completions,
                                [](const Completion &later) { return !later.ok(); }) ||
            !node_.endpoint.path(peer_))
            return;
        Lane &lane = *static_cast<Lane *>(done.context);
        done.is(WEFT_RECV | WEFT_RELEASED) ? await(lane) : begin(lane);
    }

    Node &node_;
    Protocol protocol_;
    Peer peer_{};
    Exposed heap_;
    Exposed pool_;
    std::array<Lane, lanes> lanes_;
    std::size_t pending_ = 0;
    std::size_t events_ = 0;
    bool ending_ = false;
};

void for_each_protocol(int rounds, const auto &body)
{
    for (int protocol = 0; protocol < int(Protocol::count); ++protocol)
        for (int round = 0; round < rounds; ++round)
            body(Protocol(protocol));
}

} // namespace

// It dies some microseconds after so many successes, so also in the middle of Weft's own code.
ROLE(work_and_die)
{
    Node node(1, with_events);
    Work work(node, Protocol(std::stoi(arguments.at(0))));
    tell_parent(node.text());
    hear_parent();
    work.start(must(node.runtime.add_peer(arguments.at(1))));
    poll_until([&] { return work.step(), work.succeeded > std::stoul(arguments.at(2)); });
    std::signal(SIGALRM, [](int) { std::raise(SIGKILL); });
    const itimerval fuse{.it_interval = {},
                         .it_value = {.tv_sec = 0, .tv_usec = std::stol(arguments.at(3))}};
    setitimer(ITIMER_REAL, &fuse, nullptr);
    poll_until([&] { return work.step(), false; });
}

TEST(a_peer_killed_at_seeded_points_of_each_protocol_leaves_no_hang_leak_or_wrong_byte)
{
    need_processes();
    std::mt19937_64 random(seed());
    Node node(0, with_events);
    const auto outlive_a_peer = [&](Protocol protocol) {
        Work work(node, protocol);
        Process victim("work_and_die", {show(protocol), node.text(),
                                        show(lanes * 2 + random() % 20), show(1 + random() % 500)});
        work.start(must(node.runtime.add_peer(victim.hear())));
        victim.tell("go");
        poll_until([&] { return work.step(), work.is_ending(); });
        work.finish();
    };
    // A card's registration cache opens its descriptors when it is first used.
    for_each_protocol(1, outlive_a_peer);
    const std::size_t descriptors = open_descriptors();
    for_each_protocol(4, outlive_a_peer);
    poll_until([&] { return open_descriptors() <= descriptors; });
}

TEST(a_peer_that_closes_at_seeded_points_of_each_protocol_leaves_no_hang_leak_or_wrong_byte)
{
    std::mt19937_64 random(seed());
    Node node(0, with_events);
    for_each_protocol(4, [&](Protocol protocol) {
        Work work(node, protocol);
        {
            Node other(1, {.engine = ",linger=1ms", .link = with_events.link});
            Work others(other, protocol);
            work.start(node.add(other));
            others.start(other.add(node));
            poll_until([&, enough = 1 + random() % 20] {
                return work.step(), others.step(), work.succeeded > enough && others.succeeded > 0;
            });
        }
        work.finish();
    });
}

TEST(the_event_follows_the_failed_operations_and_comes_once_for_each_run_of_the_peer)
{
    std::string port = "0";
    Node node(0, {.engine = ",connect_timeout=50ms",
                  .endpoint = {.flags = WEFT_PEER_EVENT, .context = &port}});
    for (int run = 0; run < 2; ++run) {
        Peer peer{};
        std::string name;
        {
            Node other(1, {.port = port});
            port = other.port();
            name = other.text();
            other.send(other.add(node), {});
            node.recv({});
            node.expect();
            peer = node.add(other);
            node.recv({}, {.from = peer});
            node.send(peer, {}, {.flags = WEFT_DELIVERED});
        }
        for (int left = 2; left > 0; --left)
            CHECK(!node.expect(WEFT_ERR_PEER_GONE).is(WEFT_PEER_EVENT));
        const Completion event = node.expect(WEFT_ERR_PEER_GONE);
        CHECK(event.flags == WEFT_PEER_EVENT && event.other() == peer && event.context == &port);
        CHECK_CONTAINS(node.runtime.explain(event), name);

        node.send(peer, {}, {.flags = WEFT_ARRIVED});
        CHECK(node.expect(WEFT_ERR_UNREACHABLE).is_send());
        node.expect_idle();
    }
}

TEST(a_removed_peer_is_refused_until_it_is_added_again_and_loses_nothing)
{
    Pair pair;
    pair.shake_hands();
    Endpoint &endpoint = pair.a.endpoint;
    pair.a.send(pair.to_b, {}, {.flags = WEFT_DELIVERED});
    must(pair.a.runtime.remove_peer(pair.to_b));
    pair.b.recv({});
    pair.b.send(pair.to_a, {}, {.tag = 5, .flags = WEFT_ARRIVED});
    pair.a.expect();
    pair.b.expect_many(2);

    std::uint64_t word = 0;
    const Remote at{pair.to_b, Key{}};
    CHECK_CONTAINS(endpoint.send(pair.to_b, std::span<char>()).error().message, "removed");
    for (const Posted posted :
         {endpoint.recv(std::span<char>(), {.from = pair.to_b, .tag = 5}),
          endpoint.recv(std::span<char>(), {.from = pair.to_b}),
          endpoint.recv_multi(std::span(&word, 1), 1, {.from = pair.to_b}),
          endpoint.write(at, std::span(&word, 1)),
          endpoint.atomic<std::uint64_t>(at, WEFT_OP_LOAD, {.result = &word})})
        CHECK_EQ(posted.status, WEFT_ERR_INVALID);
    must_fail(endpoint.peek({.from = pair.to_b}), WEFT_ERR_INVALID);
    must_fail(pair.a.runtime.remove_peer(pair.to_b), WEFT_ERR_INVALID);

    pair.to_b = pair.a.add(pair.b);
    pair.a.recv({}, {.from = pair.to_b, .tag = 5});
    pair.a.expect();
    pair.shake_hands();
}

TEST(the_handle_of_a_removed_peer_never_names_another)
{
    Node node(0);
    const auto add = [&](int port) {
        return must(node.runtime.add_peer(Bed::current().ip(1) + ":" + show(port)));
    };
    const Peer first = add(1);
    CHECK_CONTAINS(to_string(must(node.runtime.address_of(first))), ":1");
    must(node.runtime.remove_peer(first));
    for (int port = 1; port < 3000; ++port) {
        const Peer next = add(port);
        CHECK(next != first && !node.runtime.address_of(first));
        CHECK_EQ(node.endpoint.send(first, std::span<char>()).status, WEFT_ERR_INVALID);
        must(node.runtime.remove_peer(next));
    }
}
