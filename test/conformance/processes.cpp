// SPDX-License-Identifier: BSD-3-Clause
// Peers in processes of their own, which exit, fork and get killed.
#include "conformance/processes.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <optional>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t largest = 1 << 20;

// A peer that dies without a word is known by its silence.
const NodeOptions watchful = {.engine = ",peer_timeout=2s,connect_timeout=2s",
                              .link = small_thresholds.link};

std::size_t size_of(std::uint64_t id) { return size_of_each_protocol[id % 3]; }

/// Keeps a few messages of each protocol going each way, and checks those that come.
class Exchange {
public:
    Exchange(Node &node, Peer peer) : node_(node), peer_(peer)
    {
        for (Slot &slot : slots_) {
            post_recv(slot);
            post_send(slot);
        }
    }

    /// Handles one completion, and returns false once nothing is pending.
    bool step()
    {
        const Completion done = node_.next();
        Slot &slot = *static_cast<Slot *>(done.context);
        if (done.ok() && done.is_recv()) {
            CHECK(done.length == size_of(done.tag) &&
                  holds(std::span(slot.in).first(done.length), done.tag));
            ++received;
        } else if (!done.ok()) {
            CHECK(done.status == WEFT_ERR_PEER_GONE || done.status == WEFT_ERR_UNREACHABLE);
            CHECK_EQ(done.other(), peer_);
            ending = true;
        }
        --pending_;
        if (!ending)
            done.is_recv() ? post_recv(slot) : post_send(slot);
        return pending_ != 0;
    }

    std::uint64_t received = 0;
    bool ending = false;

private:
    struct Slot {
        std::vector<std::byte> in = std::vector<std::byte>(largest);
        std::vector<std::byte> out = std::vector<std::byte>(largest);
    };

    void post_recv(Slot &slot)
    {
        node_.recv(slot.in, {.from = peer_, .tag = next_in_++, .context = &slot});
        ++pending_;
    }

    void post_send(Slot &slot)
    {
        const std::span message = std::span(slot.out).first(size_of(next_out_));
        fill(message, next_out_);
        node_.send(peer_, message, {.tag = next_out_++, .context = &slot});
        ++pending_;
    }

    Node &node_;
    Peer peer_;
    std::array<Slot, 4> slots_;
    std::uint64_t next_in_ = 0;
    std::uint64_t next_out_ = 0;
    std::size_t pending_ = 0;
};

} // namespace

ROLE(exchange_until_killed)
{
    Node node(1, watchful);
    Exchange exchange(node, meet_parent(node));
    while (exchange.step()) {
    }
}

TEST(a_peer_killed_at_any_point_fails_what_is_pending_on_it_and_nothing_else)
{
    need_processes();
    std::mt19937_64 random(seed());
    Pair survivors(watchful);
    for (int round = 0; round < 8; ++round) {
        Process victim("exchange_until_killed");
        Exchange exchange(survivors.a, meet(survivors.a, victim));
        for (const std::uint64_t enough = 1 + random() % 40; exchange.received < enough;)
            CHECK(exchange.step() && !exchange.ending);
        victim.kill();
        exchange.ending = true;
        while (exchange.step()) {
        }
        survivors.shake_hands();
    }
}

TEST(a_peer_that_is_stopped_for_a_while_is_unharmed)
{
    need_processes();
    Node node(0, {.link = small_thresholds.link});
    Process peer("exchange_until_killed");
    Exchange exchange(node, meet(node, peer));
    for (std::uint64_t enough = 10; enough <= 30; enough += 10) {
        while (exchange.received < enough)
            CHECK(exchange.step() && !exchange.ending);
        peer.stop();
        poll_for(100ms);
        peer.resume();
    }
    peer.kill();
    exchange.ending = true;
    while (exchange.step()) {
    }
}

ROLE(send_and_exit)
{
    Node node(1, {.engine = ",linger=60s"});
    const Peer parent = meet_parent(node);
    for (std::uint64_t id = 0; id < 100; ++id)
        node.send(parent, payload(id * 40, id), {.flags = WEFT_INJECT | WEFT_QUIET});
    must(node.endpoint.close());
}

TEST(messages_arrive_although_their_sender_has_closed_and_exited)
{
    need_processes();
    Node node(0);
    Process sender("send_and_exit");
    const Peer peer = meet(node, sender);
    poll_until([&] { return sender.has_exited(); });
    sender.join();
    for (std::uint64_t id = 0; id < 100; ++id) {
        Inbox in(4096);
        node.recv(in.room(), {.from = peer});
        CHECK(node.expect().length == id * 40 && in.has(id * 40, id));
    }
}

TEST(a_fork_with_transfers_under_way_does_no_harm)
{
    need_processes();
    std::optional<Pair> pair(std::in_place, small_thresholds);
    std::optional<Buffer> out = must(pair->a.runtime.allocate(4 * largest));
    fill(out->bytes(), 1);
    Inbox in(4 * largest);
    pair->shake_hands();
    pair->b.recv(in.room());
    pair->a.send(pair->to_b, out->bytes());
    pair->b.poll();

    const pid_t child = fork();
    if (child == 0) {
        out.reset();
        pair.reset();
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    CHECK_EQ(std::system("true"), 0);
    pair->a.expect();
    CHECK(pair->b.expect().ok() && in.has(4 * largest, 1));
    pair->shake_hands();
}

TEST(a_forked_child_is_refused_and_its_parents_next_message_arrives)
{
    need_processes();
    for (const std::uint64_t flags : {0ULL, WEFT_THREAD_SAFE}) {
        NodeOptions options;
        options.endpoint.flags = flags;
        Pair pair(options, {});
        const Exposed target(pair.b, Exposed::In::pool, 64);
        pair.shake_hands();
        const std::vector<std::byte> stray = payload(8, 9);
        const pid_t child = fork();
        if (child == 0) {
            Endpoint &parents = pair.a.endpoint;
            Completion room[1];
            weft_peer added = WEFT_ANY_PEER;
            const auto is_refused = [](Status status) {
                return status == WEFT_ERR_INVALID && std::strstr(weft_last_error(), "forked child");
            };
            const bool all_refused =
                is_refused(
                    parents.send(pair.to_b, std::span(stray), {.flags = WEFT_QUIET}).status) &&
                is_refused(
                    parents.write({pair.to_b, target.region.key()}, std::span(stray)).status) &&
                is_refused(parents.recv(std::span<char>()).status) &&
                is_refused(pair.a.runtime.allocate(8).error().status) &&
                is_refused(pair.a.runtime.remove_peer(pair.to_b).error().status) &&
                is_refused(weft_peer_add(pair.a.runtime.handle(), &pair.b.address, &added)) &&
                is_refused(pair.a.runtime.set_job_key("the child's").error().status) &&
                is_refused(pair.a.runtime.open_endpoint().error().status) &&
                pair.b.endpoint.poll(room).empty() && pair.b.endpoint.wait(room).empty();
            _exit(all_refused ? 0 : 1);
        }
        int status = -1;
        CHECK(waitpid(child, &status, 0) == child && status == 0);

        Inbox in(8);
        pair.b.recv(in.room());
        pair.a.send(pair.to_b, payload(8, 1), {.flags = WEFT_INJECT | WEFT_QUIET});
        CHECK(pair.b.expect().ok() && in.has(8, 1) && target.is_unchanged());
    }
}

ROLE(leave_a_child_behind)
{
    Node node(1);
    node.send(meet_parent(node), {});
    node.expect();
    tell_parent(node.port());
    // Only fork() runs the handlers that close Weft's descriptors.
    if ((arguments.empty() ? fork() : _Fork()) == 0) { // It lives until the test ends.
        tell_parent("forked");
        char ignored = 0;
        _exit(static_cast<int>(read(STDIN_FILENO, &ignored, 1)));
    }
    poll_for(50s);
}

TEST(a_forked_child_does_not_hide_its_parents_death)
{
    need_processes();
    Node node(0, watchful);
    Process process("leave_a_child_behind", {"with its descriptors"});
    const Peer peer = meet(node, process);
    node.recv({});
    node.expect();
    poll_until([&] { return process.has_spoken(); });
    process.hear();
    process.hear();
    node.recv({}, {.from = peer});
    process.kill();
    node.expect(WEFT_ERR_PEER_GONE);
}

TEST(a_forked_child_leaves_its_parents_port_free_for_a_restart)
{
    need_processes();
    Node node(0);
    Process process("leave_a_child_behind");
    const Peer peer = meet(node, process);
    node.recv({});
    node.expect();
    poll_until([&] { return process.has_spoken(); });
    const std::string port = process.hear();
    process.hear();
    node.recv({}, {.from = peer});
    process.kill();
    node.expect(WEFT_ERR_PEER_GONE);

    Node restarted(1, {.port = port});
    node.send(peer, {}, {.tag = 5, .flags = WEFT_QUIET});
    restarted.recv({}, {.tag = 5});
    restarted.expect();
}
