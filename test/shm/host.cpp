// SPDX-License-Identifier: BSD-3-Clause
// The driver on hosts that make things hard, and with peers that misbehave.
#include "conformance/node.hpp"
#include "conformance/processes.hpp"
#include "runtime/round.hpp"
#include "runtime/text.hpp"
#include "shm/hello.hpp"
#include "support/output.hpp"
#include "support/process.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <list>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::size_t large = (4 << 20) + 3;

void deny(std::uint32_t call)
{
    sock_filter program[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const sock_fprog filter{std::size(program), program};
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

/// Sends large messages to a process that sends each back, and returns how the path carried them.
Sent echo_through(const std::string &hindrance, const Arguments &launcher = {})
{
    Node node(0, {.job_key = "shared"});
    Process echo("echo", {hindrance}, launcher);
    const Peer peer = must(node.runtime.add_peer(echo.hear()));
    const Buffer pooled = must(node.runtime.allocate(large));
    std::vector<std::byte> plain(large);
    for (std::uint64_t id = 0; id < 4; ++id) {
        const std::span<std::byte> out = id == 3 ? pooled.bytes() : plain;
        fill(out, id);
        Inbox in(large);
        node.recv(in.room(), {.from = peer});
        node.send(peer, out);
        node.expect_many(2);
        CHECK(in.has(large, id));
    }
    return sent_by(node.endpoint);
}

/// This process's mappings of the memory files with that label.
std::vector<std::span<std::byte>> mappings_of(std::string_view label)
{
    std::vector<std::span<std::byte>> rings;
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
        char *rest = nullptr;
        auto *start = reinterpret_cast<std::byte *>(std::strtoull(line.c_str(), &rest, 16));
        if (line.find(label) != std::string::npos)
            rings.emplace_back(start,
                               reinterpret_cast<std::byte *>(std::strtoull(rest + 1, nullptr, 16)));
    }
    return rings;
}

} // namespace

ROLE(echo)
{
    const std::string &hindrance = arguments.at(0);
    if (hindrance == "no reads")
        deny(SYS_process_vm_readv);
    if (hindrance == "no writes")
        deny(SYS_process_vm_writev);
    Bed::current();
    if (hindrance == "another user")
        CHECK(setuid(65534) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    Node node(1, {.link = hindrance == "later none, and no relay" ? ",relay=0" : "",
                  .job_key = "shared"});
    tell_parent(node.text());
    std::vector<std::byte> bytes(large);
    for (int count = 0;; ++count) {
        node.recv(bytes);
        const Peer sender = node.expect().other();
        if (hindrance.starts_with("later none") && count == 0)
            deny(SYS_process_vm_readv), deny(SYS_process_vm_writev);
        node.send(sender, bytes);
        node.expect();
    }
}

TEST(large_messages_arrive_where_kernel_copies_are_denied)
{
    // Pool buffers are read even so.
    const Sent denied = echo_through("no reads");
    CHECK(denied.granted == 3 && denied.read == 1);
    // A relay that keeps up needs no kernel copy, so only the bytes can be checked there.
    echo_through("later none");
    const Sent later = echo_through("later none, and no relay");
    CHECK(later.granted >= 2 && later.read >= 1);
    CHECK_EQ(echo_through("no writes").read, 4U);
}

TEST(a_peer_of_another_user_gets_no_memory_but_the_rings)
{
    if (geteuid() != 0)
        skip("changing user needs root");
    CHECK_EQ(echo_through("another user").granted, 4U);
}

/// Returns what the failed send is explained by, and what was logged until the other side's is.
std::string try_each_way(Node &node, Peer other, const std::function<void()> &until_refused_there)
{
    node.recv({}, {.tag = 1});
    std::string said;
    const std::string log = output_of([&] {
        node.send(other, {}, {.tag = 1});
        said = node.runtime.explain(node.expect(WEFT_ERR_REJECTED));
        until_refused_there();
        poll_for(20ms);
    });
    CHECK(node.completions.empty());
    return said + log;
}

ROLE(stranger)
{
    Bed::current();
    CHECK(setuid(65534) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    Node node(1);
    const std::string said = try_each_way(node, meet_parent(node), [] {
        tell_parent("refused");
        hear_parent();
    });
    CHECK_CONTAINS(said, ": it runs as user 0 and this side as user 65534");
    CHECK_CONTAINS(said, "rejected process");
}

TEST(without_a_key_another_user_is_refused_and_both_sides_are_told)
{
    if (geteuid() != 0)
        skip("changing user needs root");
    Node node(0);
    Process stranger("stranger");
    const std::string said = try_each_way(node, meet(node, stranger), [&] {
        stranger.hear();
        stranger.tell("refused");
    });
    CHECK_CONTAINS(said, "give both the same WEFT_JOB_KEY");
    CHECK_CONTAINS(said, fmt::format("rejected process {}: it runs as user 65534", stranger.pid()));
    stranger.join();
}

TEST(without_a_key_a_valid_hello_of_another_user_is_refused)
{
    const std::vector<std::byte> hello = shm::encode({}, JobKey(), geteuid() + 1);
    CHECK_EQ(must(shm::decode(hello, JobKey(), geteuid() + 1)).verdict, shm::Verdict::other_user);
    CHECK_EQ(must(shm::decode(hello, JobKey(), geteuid())).verdict, shm::Verdict::welcome);
}

TEST(a_pool_takes_address_space_as_it_is_used_and_peers_follow_it)
{
    const auto mapped = [] {
        std::size_t bytes = 0;
        for (const std::span<std::byte> part : mappings_of("weft-pool"))
            bytes += part.size();
        return bytes;
    };
    Pair pair;
    pair.shake_hands();
    CHECK(mapped() < 1 << 20);

    // Each is read while the one before it is still being copied.
    std::deque<Buffer> out;
    std::deque<Inbox> in;
    for (std::size_t size = 40'000; size < 30'000'000; size *= 3) {
        fill(out.emplace_back(must(pair.a.runtime.allocate(size))).bytes(), size);
        pair.b.recv(in.emplace_back(size).room());
        pair.a.send(pair.to_b, out.back().bytes());
    }
    pair.a.expect_many(out.size());
    pair.b.expect_many(in.size());
    for (Inbox &each : in)
        CHECK(each.has(each.room().size(), each.room().size()));
    CHECK_EQ(sent_by(pair.a.endpoint).read, out.size());
    const std::size_t in_use = mapped();
    CHECK(in_use < 150'000'000);
    out.clear();
    CHECK(mapped() < in_use - 40'000'000);
}

TEST(a_peer_in_another_pid_namespace_gets_large_messages)
{
    if (geteuid() != 0 || std::system("unshare --pid --fork true") != 0)
        skip("making a PID namespace needs root");
    // It cannot name our process, so only the pool can be read.
    CHECK_EQ(echo_through("", {"unshare", "--pid", "--fork", "--kill-child"}).granted, 3U);
}

TEST(a_damaged_ring_fails_that_peer_and_no_other)
{
    std::mt19937_64 random(seed());
    const std::vector<std::byte> out = payload(large, 1);
    Inbox in(large);
    for (int round = 0; round < 12; ++round) {
        Pair pair;
        pair.shake_hands();
        const std::vector<std::span<std::byte>> rings = mappings_of("weft-ring");
        CHECK_EQ(rings.size(), 4U);
        Node bystander(0);
        const Peer to_b = bystander.add(pair.b);

        pair.a.recv({}, {.from = pair.to_b, .tag = 9});
        pair.b.recv({}, {.from = pair.to_a, .tag = 9});
        pair.b.recv(in.room(), {.from = pair.to_a, .flags = WEFT_QUIET});
        pair.a.send(pair.to_b, out, {.flags = WEFT_QUIET});
        poll_until([left = round % 3]() mutable { return left-- == 0; });
        for (const std::span<std::byte> ring : rings)
            fill(ring, random());

        for (Node *node : {&pair.a, &pair.b}) {
            poll_until(
                [&] { return std::ranges::count(node->completions, 9U, &Completion::tag) != 0; });
            for (const Completion &done : node->completions)
                CHECK(done.status == WEFT_ERR_PROTOCOL || done.status == WEFT_ERR_PEER_GONE);
        }
        poll_until([] { return mappings_of("weft-ring").empty(); });
        pair.b.completions.clear();
        CHECK(in.is_blank_from(large));
        bystander.send(to_b, {});
        pair.b.recv({});
        pair.b.expect();
    }
}

TEST(three_hundred_peers_are_heard_after_their_rings_were_parked)
{
    rlimit limit{};
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
    if (limit.rlim_cur < 2048)
        skip("it needs 2048 descriptors");

    constexpr std::uint64_t count = 300;
    Node server(1);
    Node clients(0);
    Worker worker = must(clients.runtime.open_worker());
    const Peer to_server = clients.add(server);
    std::list<Endpoint> endpoints;
    for (std::uint64_t at = 0; at < count; ++at)
        endpoints.push_back(must(clients.runtime.open_endpoint({.worker = &worker})));

    for (int round = 0; round < 3; ++round) {
        for (std::uint64_t tag = 0; Endpoint & endpoint : endpoints)
            CHECK(endpoint.send(to_server, std::span<char>(), {.tag = tag++, .flags = WEFT_QUIET}));
        for (std::uint64_t tag = 0; tag < count; ++tag)
            server.recv({}, {.tag = tag});
        // Once they are connected, a few polls do: the doorbell works without the slow sweep.
        for (int polls = 0; polls < 12; ++polls)
            server.poll();
        CHECK(round == 0 || server.completions.size() == count);
        server.expect_many(count);
        for (int ticks = 0; ticks < 30; ++ticks) {
            poll_for(1ms);
            for (int polls = 0; polls < 40; ++polls)
                endpoints.front().poll({});
        }
    }
}

TEST(more_silent_peers_than_one_tick_visits_all_time_out_for_a_sleeper)
{
    constexpr std::size_t count = IncrementalScan::min_batch + 10;
    Pair pair({.engine = ",peer_timeout=50ms"}, {.shares_worker = true});
    std::list<Endpoint> silent;
    while (silent.size() < count) {
        silent.push_back(must(pair.b.runtime.open_endpoint({.worker = &pair.b.worker.value()})));
        pair.a.recv({}, {.from = must(pair.a.runtime.add_peer(silent.back().address()))});
    }
    for (std::size_t left = count; left > 0; --left) {
        Completion done;
        CHECK(!pair.a.endpoint.wait({&done, 1}, 1min).empty());
        CHECK_CONTAINS(pair.a.runtime.explain(done), "silent for 50ms");
    }
}

TEST(a_send_is_not_read_after_its_endpoint_has_closed)
{
    Pair pair;
    pair.shake_hands();
    std::vector<std::byte> out = payload(large, 1);
    Inbox in(large);
    pair.a.send(pair.to_b, out);
    pair.settle();
    pair.b.paused = true;
    must_fail(pair.a.close(), WEFT_ERR_UNDELIVERED);
    fill(out, 2);

    pair.b.recv(in.room());
    pair.b.paused = false;
    pair.b.expect(WEFT_ERR_PEER_GONE);
}

TEST(a_receive_is_not_written_after_its_endpoint_has_closed)
{
    Pair pair;
    pair.shake_hands();
    const std::vector<std::byte> out = payload(large, 1);
    std::vector<std::byte> in(large);
    pair.a.paused = true;
    pair.a.send(pair.to_b, out);
    pair.b.recv(in);
    pair.b.poll();
    must(pair.b.close());
    fill(in, 2);

    pair.a.paused = false;
    pair.a.expect(WEFT_ERR_PEER_GONE);
    CHECK(holds(in, 2));
}

ROLE(send_once_and_vanish)
{
    Node node(1);
    node.send(must(node.runtime.add_peer(arguments.at(0))), {}, {.tag = 1});
    tell_parent(node.port());
    hear_parent();
}

TEST(a_call_from_a_peers_last_run_is_not_taken_for_its_next)
{
    Node node(0);
    node.paused = true;
    Process last_run("send_once_and_vanish", {node.text()});
    const std::string port = last_run.hear();
    last_run.kill();

    Node next_run(1, {.port = port});
    node.recv({}, {.from = node.add(next_run), .tag = 2});
    node.recv({}, {.tag = 1});
    next_run.paused = true;
    node.paused = false;
    CHECK_EQ(node.expect().tag, 1U);

    next_run.paused = false;
    next_run.send(next_run.add(node), {}, {.tag = 2});
    CHECK_EQ(node.expect().tag, 2U);
}

TEST(what_came_over_abandoned_connections_is_received_in_order)
{
    for (const bool receiver_dials : {false, true}) {
        Pair pair({.engine = ",peer_timeout=50ms"}, {});
        if (!receiver_dials)
            pair.shake_hands();
        pair.b.paused = true;
        std::uint64_t sent = 0;
        const auto send_more_than_a_burst = [&] {
            for (int count = 0; count < 100; ++count)
                pair.a.send(pair.to_b, {}, {.tag = sent++, .flags = WEFT_QUIET});
        };
        for (int abandoned = 0; abandoned < 3; ++abandoned) {
            pair.a.recv({}, {.from = pair.to_b});
            send_more_than_a_burst();
            pair.a.expect(WEFT_ERR_PEER_GONE);
        }
        send_more_than_a_burst();

        pair.a.paused = true;
        pair.b.paused = false;
        if (receiver_dials)
            pair.b.recv({}, {.from = pair.to_a, .tag = sent});
        for (std::uint64_t tag = 0; tag < sent; ++tag) {
            pair.b.recv({}, {.ignore = ~0ULL});
            CHECK_EQ(pair.b.expect().tag, tag);
        }
    }
}

TEST(abandoned_connections_keep_their_order_whichever_side_dialled)
{
    for (const int dialled_by_receiver : {0, 1, 2}) {
        Pair pair({.engine = ",peer_timeout=50ms"}, {});
        pair.b.paused = true;
        // Its second call has to wait for the first to be drained, and holds up those behind it.
        Node ahead(0, {.engine = ",peer_timeout=50ms"});
        for (int abandoned = 0; abandoned < 2; ++abandoned) {
            ahead.recv({}, {.from = ahead.add(pair.b)});
            ahead.send(ahead.add(pair.b), {}, {.flags = WEFT_UNTAGGED | WEFT_QUIET});
            ahead.expect(WEFT_ERR_PEER_GONE);
        }
        std::uint64_t sent = 0;
        for (int abandoned = 0; abandoned < 3; ++abandoned) {
            if (abandoned == dialled_by_receiver) {
                pair.b.send(pair.to_a, {}, {.tag = 1, .flags = WEFT_QUIET});
                pair.a.recv({}, {.tag = 1});
                pair.a.expect();
            }
            pair.a.recv({}, {.from = pair.to_b});
            for (int count = 0; count < 100; ++count)
                pair.a.send(pair.to_b, {}, {.tag = sent++, .flags = WEFT_QUIET});
            pair.a.expect(WEFT_ERR_PEER_GONE);
        }

        pair.b.paused = false;
        for (std::uint64_t tag = 0; tag < sent; ++tag) {
            pair.b.recv({}, {.ignore = ~0ULL});
            CHECK_EQ(pair.b.expect().tag, tag);
        }
    }
}

TEST(a_departed_peer_is_read_even_behind_many_pending_accepts)
{
    Node server(1);
    server.paused = true;
    Node crowd(0);
    Worker worker = must(crowd.runtime.open_worker());
    std::list<Endpoint> callers;
    for (int count = 0; count < 100; ++count)
        CHECK(callers.emplace_back(must(crowd.runtime.open_endpoint({.worker = &worker})))
                  .send(crowd.add(server), std::span<char>()));

    Node brief(0);
    server.recv({}, {.from = server.add(brief), .tag = 1});
    brief.paused = true;
    brief.send(brief.add(server), {}, {.tag = 1});
    must(brief.close());
    server.paused = false;
    server.expect();
}

ROLE(compute_without_membarrier)
{
    const bool from_the_start = arguments.at(0) == "from the start";
    if (from_the_start)
        deny(SYS_membarrier);
    Node node(1, {.endpoint = {.flags = WEFT_BACKGROUND}});
    if (!from_the_start)
        deny(SYS_membarrier);
    Inbox in(large);
    node.recv(in.room());
    tell_parent(node.text());
    hear_parent();
    CHECK(node.expect().ok() && in.has(large, 1));
}

TEST(the_progress_thread_works_where_membarrier_is_denied)
{
    const std::vector<std::byte> out = payload(large, 1);
    for (const char *when : {"from the start", "later"}) {
        Node node(0);
        Process process("compute_without_membarrier", {when});
        node.send(must(node.runtime.add_peer(process.hear())), out);
        node.expect();
        process.tell("done");
        process.join();
    }
}
