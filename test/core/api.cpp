// SPDX-License-Identifier: BSD-3-Clause
// Wrong use of the API is refused, and changes nothing.
#include "conformance/node.hpp"
#include "support/eal.hpp"
#include "support/process.hpp"

#include <weft/collective.hpp>
#include <weft/lcores.hpp>

#include <rte_eal.h>
#include <rte_lcore.h>
#include <sched.h>

#include <filesystem>

using namespace weft;
using namespace weft::test;

TEST(wrong_operations_are_refused)
{
    Pair pair;
    Endpoint &endpoint = pair.a.endpoint;
    const auto refusal = [](Posted posted, Status status) {
        CHECK_EQ(posted.status, status);
        return posted.error().message;
    };
    std::vector<std::byte> bytes(WEFT_MAX_INJECT + 1);
    const std::vector<Segment> nine(9, {bytes.data(), 1});
    const std::vector<Segment> endless(2, {bytes.data(), SIZE_MAX});
    const std::span<std::byte> null(static_cast<std::byte *>(nullptr), 1);

    for (int connected = 0; connected < 2; ++connected) {
        CHECK_CONTAINS(refusal(endpoint.send(pair.to_b, std::span(nine)), WEFT_ERR_LIMIT),
                       "8 segments");
        CHECK_CONTAINS(refusal(endpoint.recv(std::span(nine)), WEFT_ERR_LIMIT), "8 segments");
        CHECK_CONTAINS(refusal(endpoint.send(pair.to_b, std::span(bytes), {.flags = WEFT_INJECT}),
                               WEFT_ERR_LIMIT),
                       "4096");
        refusal(endpoint.send(pair.to_b, std::span(endless)), WEFT_ERR_INVALID);
        refusal(endpoint.send(pair.to_b, null), WEFT_ERR_INVALID);
        refusal(endpoint.recv(null), WEFT_ERR_INVALID);
        refusal(endpoint.recv(std::span(bytes), {.flags = WEFT_INJECT}), WEFT_ERR_INVALID);
        refusal(endpoint.send(Peer::any, std::span(bytes)), WEFT_ERR_INVALID);
        for (const weft_peer stray : {weft_peer{77}, weft_peer(pair.to_b) + (weft_peer{1} << 32)}) {
            CHECK_CONTAINS(refusal(endpoint.send(Peer{stray}, std::span(bytes)), WEFT_ERR_INVALID),
                           "weft_peer_add");
            refusal(endpoint.recv(std::span(bytes), {.from = Peer{stray}}), WEFT_ERR_INVALID);
        }
        pair.shake_hands();
        CHECK(pair.a.completions.empty() && pair.b.completions.empty());
    }
}

TEST(every_call_refuses_the_flags_of_a_later_release)
{
    constexpr std::uint32_t later = 1U << 31;
    Pair pair;
    pair.shake_hands();
    Endpoint &endpoint = pair.a.endpoint;
    const Exposed target(pair.b, Exposed::In::pool, 8);
    const Remote at{pair.to_b, target.region.key()};
    std::uint64_t word[1] = {};
    const std::span one(word);
    Group alone = must(Group::open(endpoint, std::array{pair.a.add(pair.a)}));
    for (const Posted posted :
         {endpoint.send(pair.to_b, one, {.flags = later | WEFT_QUIET}),
          endpoint.recv(one, {.flags = later}), endpoint.recv_multi(one, 1, {.flags = later}),
          endpoint.write(at, one, {.flags = later}), endpoint.read(at, one, {.flags = later}),
          endpoint.atomic<std::uint64_t>(at, WEFT_OP_SUM, {word}, {.flags = later}),
          alone.barrier({.flags = later}),
          Posted{weft_endpoint_close_quietly(endpoint.handle(), later)}})
        CHECK_EQ(posted.status, WEFT_ERR_INVALID);
    must_fail(endpoint.peek({.flags = later}), WEFT_ERR_INVALID);
    constexpr std::uint64_t last = 1ULL << 63;
    must_fail(endpoint.open_region(one, {.flags = last}), WEFT_ERR_INVALID);
    must_fail(pair.a.runtime.open_endpoint({.flags = last}), WEFT_ERR_INVALID);
    must_fail(pair.a.runtime.open_worker({.flags = last}), WEFT_ERR_INVALID);
}

TEST(a_quiet_close_reports_only_the_other_direction)
{
    Pair pair;
    Worker worker = must(pair.a.runtime.open_worker());
    CompletionQueue queue = must(worker.open_queue());
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.worker = worker.handle();
    options.send_cq = options.recv_cq = queue.handle();
    for (const std::uint32_t quiet : {0U, WEFT_SEND, WEFT_RECV, WEFT_SEND | WEFT_RECV}) {
        weft_endpoint *endpoint = nullptr;
        CHECK_EQ(weft_endpoint_open(pair.a.runtime.handle(), &options, &endpoint), WEFT_OK);
        const SendOp untaken(pair.to_b, std::span<char>(), {.flags = WEFT_DELIVERED});
        const RecvOp unmatched;
        CHECK_EQ(weft_send(endpoint, &untaken), WEFT_QUEUED);
        CHECK_EQ(weft_recv(endpoint, &unmatched), WEFT_QUEUED);
        CHECK_EQ(weft_endpoint_close_quietly(endpoint, quiet), WEFT_ERR_UNDELIVERED);

        Completion room[3];
        std::uint32_t reported = 0;
        for (const Completion &done : queue.poll(room))
            reported |= done.flags;
        CHECK_EQ(reported, (WEFT_SEND | WEFT_RECV) & ~quiet);
    }
}

TEST(sends_are_rebound_to_another_queue_only_once_they_have_finished)
{
    Pair pair;
    Worker worker = must(pair.a.runtime.open_worker());
    weft_cq *first = nullptr;
    CHECK_EQ(weft_cq_open(worker.handle(), &first), WEFT_OK);
    CompletionQueue second = must(worker.open_queue());
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.worker = worker.handle();
    options.send_cq = first;
    CHECK_EQ(weft_counter_open(worker.handle(), &options.counters.send), WEFT_OK);
    weft_endpoint *endpoint = nullptr;
    CHECK_EQ(weft_endpoint_open(pair.a.runtime.handle(), &options, &endpoint), WEFT_OK);
    const SendOp send(pair.to_b, std::span<char>(), {.flags = WEFT_DELIVERED});
    const auto deliver_to = [&](weft_cq *queue) {
        CHECK(pair.b.endpoint.recv(std::span<char>()));
        weft_completion done{};
        while (weft_poll(queue, &done, 1) == 0)
            pair.b.endpoint.poll({});
        CHECK_EQ(done.status, WEFT_OK);
    };
    CHECK_EQ(weft_send(endpoint, &send), WEFT_QUEUED);
    CHECK_EQ(weft_endpoint_rebind_sends(endpoint, second.handle()), WEFT_ERR_BUSY);
    CHECK_EQ(weft_endpoint_rebind_sends(endpoint, nullptr), WEFT_ERR_INVALID);
    deliver_to(first);
    // A fence goes on seeing an error that is unread.
    int context = 0;
    const SendOp fenced(pair.to_b, std::span<char>(), {.context = &context, .flags = WEFT_FENCE});
    CHECK_EQ(weft_send(endpoint, &send), WEFT_QUEUED);
    CHECK_EQ(weft_send(endpoint, &fenced), WEFT_QUEUED);
    CHECK_EQ(weft_cancel(endpoint, &context), WEFT_OK);
    CHECK(pair.b.endpoint.recv(std::span<char>()));
    while (weft_endpoint_rebind_sends(endpoint, second.handle()) == WEFT_ERR_BUSY)
        pair.b.endpoint.poll({});
    CHECK_EQ(weft_send(endpoint, &fenced), WEFT_QUEUED);
    Completion room[1];
    for (const Status status : {WEFT_ERR_CANCELED, WEFT_ERR_FENCE})
        CHECK(second.wait(room).size() == 1 && room[0].status == status);
    CHECK_EQ(weft_cq_close(first), WEFT_OK);
    CHECK_EQ(weft_counter_close(options.counters.send), WEFT_OK);
    CHECK_EQ(weft_send(endpoint, &send), WEFT_QUEUED);
    deliver_to(second.handle());
    CHECK_EQ(weft_endpoint_close(endpoint), WEFT_OK);
}

TEST(wrong_addresses_are_refused)
{
    Node node(0);
    Runtime &runtime = node.runtime;
    must_fail(runtime.add_peer(weft_address{}), WEFT_ERR_INVALID);
    CHECK_CONTAINS(must_fail(runtime.add_peer("127.0.0.1:0"), WEFT_ERR_INVALID), "port 0");
    CHECK_CONTAINS(
        must_fail(runtime.open_endpoint({.listen = node.text()}), WEFT_ERR_ADDRESS_IN_USE),
        node.port());
    CHECK_CONTAINS(must_fail(runtime.open_endpoint({.listen = "198.51.100.7:0"}), WEFT_ERR_INVALID),
                   "no address of this host");

    // Only shared memory is named, so nothing is sent.
    const Posted far =
        node.endpoint.send(must(runtime.add_peer("198.51.100.7:1")), std::span<char>());
    CHECK_EQ(far.status, WEFT_ERR_UNREACHABLE);
    CHECK_CONTAINS(far.error().message, "198.51.100.7:1; shm: it is on another host");
}

TEST(every_name_of_a_local_endpoint_is_one_peer_and_the_last_holds)
{
    Pair pair;
    for (const char *host : {"127.0.0.1:", "localhost:", "127.0.0.9:", "[::1]:"})
        CHECK_EQ(must(pair.a.runtime.add_peer(host + pair.b.port())), pair.to_b);
    CHECK_EQ(to_string(must(pair.a.runtime.address_of(pair.to_b))), "[::1]:" + pair.b.port());
}

TEST(wrong_devices_are_refused)
{
    need_eal();
    const auto refusal = [](const std::vector<std::string> &devices) {
        return must_fail(Runtime::attach(devices), WEFT_ERR_INVALID);
    };
    CHECK_CONTAINS(refusal({"weft_smh0"}), "weft_engine0, weft_shm0");
    CHECK_CONTAINS(refusal({"weft_shm0,eagre=1"}), "eager, rendezvous, grant, ring, cma");
    CHECK_CONTAINS(refusal({"weft_shm0,ring=100K"}), "power of two");
    CHECK_CONTAINS(refusal({"weft_engine0,budget=1"}), "from 64K");
    CHECK_CONTAINS(refusal({"weft_shm0", "weft_shm0,cma=0"}), "twice");
    CHECK_CONTAINS(refusal({"weft_engine0", "weft_engine1"}), "twice");
    CHECK_CONTAINS(refusal({"weft_shm0,relay=yes"}), "auto, 0 or 1");
    CHECK_CONTAINS(must_fail(parse_address("[fe80::1%lo]:7400"), WEFT_ERR_INVALID), "link-local");
}

TEST(what_is_in_use_stays_open)
{
    need_eal();
    Runtime runtime = must(Runtime::attach());
    Worker worker = must(runtime.open_worker());
    CompletionQueue queue = must(worker.open_queue());
    must_fail(runtime.open_endpoint({.send_queue = &queue}), WEFT_ERR_INVALID);
    Endpoint endpoint = must(runtime.open_endpoint({.worker = &worker, .send_queue = &queue}));
    CHECK_EQ(weft_runtime_close(runtime.handle()), WEFT_ERR_BUSY);
    CHECK_EQ(weft_worker_close(worker.handle()), WEFT_ERR_BUSY);
    CHECK_EQ(weft_cq_close(queue.handle()), WEFT_ERR_BUSY);
    CHECK_EQ(weft_cq_close(weft_endpoint_cq(endpoint.handle())), WEFT_ERR_BUSY);
    must_fail(runtime.set_job_key("late"), WEFT_ERR_BUSY);
    CHECK_EQ(weft_cq_open(nullptr, nullptr), WEFT_ERR_INVALID);
}

TEST(options_from_an_older_or_newer_header_work_as_far_as_they_can)
{
    need_eal();
    const Runtime runtime = must(Runtime::attach());
    struct {
        weft_worker_options known;
        std::uint64_t newer;
    } options{};
    const auto open_with = [&](std::size_t size) {
        options.known.size = size;
        weft_worker *worker = nullptr;
        const Status status = weft_worker_open(runtime.handle(), &options.known, &worker);
        weft_worker_close(worker);
        return status;
    };
    CHECK_EQ(open_with(sizeof options), WEFT_OK);
    CHECK_EQ(open_with(0), WEFT_ERR_INVALID);
    options.newer = 1;
    CHECK_EQ(open_with(sizeof options), WEFT_ERR_INVALID);
    options.known.listen = "beyond the size, so never read";
    CHECK_EQ(open_with(sizeof options.known.size), WEFT_OK);
}

ROLE(start_as_a_guest)
{
    const auto threads = [] {
        return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
    };
    cpu_set_t before{};
    cpu_set_t after{};
    sched_getaffinity(0, sizeof before, &before);
    CHECK_CONTAINS(must_fail(Runtime::attach(), WEFT_ERR_INVALID), "no EAL");

    std::string words[] = {"program", "--vdev=weft_shm0,cma=9", "--", "own"};
    char *line[] = {words[0].data(), words[1].data(), words[2].data(), words[3].data(), nullptr};
    int argc = 4;
    char **argv = line;
    must_fail(Runtime::start(argc, argv), WEFT_ERR_INVALID);
    words[1].back() = '1';
    const Runtime runtime = must(Runtime::start(argc, argv));
    CHECK(argc == 2 && argv[0] == words[0] && argv[1] == words[3] && !argv[2]);
    CHECK_CONTAINS(must_fail(Runtime::start(argc, argv), WEFT_ERR_INVALID), "weft_runtime_attach");

    sched_getaffinity(0, sizeof after, &after);
    CHECK(CPU_EQUAL(&before, &after));
    CHECK_EQ(threads(), 2); // EAL always has one for interrupts.
}

TEST(starting_takes_its_arguments_and_leaves_the_process_alone)
{
    Process("start_as_a_guest").join();
}

ROLE(own_eal)
{
    Arguments words = {"program",  "--no-huge",      "--no-shconf",
                       "--no-pci", "--no-telemetry", "--log-level=error"};
    std::vector<char *> argv;
    for (std::string &word : words)
        argv.push_back(word.data());
    CHECK(rte_eal_init(static_cast<int>(argv.size()), argv.data()) >= 0);

    Runtime runtime = must(Runtime::attach());
    Endpoint endpoint = must(runtime.open_endpoint());
    const std::vector<std::byte> out = payload(100, 1);
    CHECK(endpoint.send(must(runtime.add_peer(arguments.at(0))), std::span(out)));
    must(endpoint.close());
}

TEST(weft_attaches_to_the_applications_eal)
{
    Node node(0);
    Process("own_eal", {node.text()}).join();
    Inbox in(100);
    node.recv(in.room());
    CHECK(node.expect().ok() && in.has(100, 1));
}

ROLE(fail_at_exit)
{
    std::atexit([] {
        const Result<weft_address> refused = parse_address(std::string(100, 'x'));
        _exit(refused.error().message.find("xxx") == std::string::npos ? EXIT_FAILURE
                                                                       : EXIT_SUCCESS);
    });
    must_fail(parse_address("y"), WEFT_ERR_INVALID);
}

TEST(a_call_may_fail_after_its_threads_objects_have_ended) { Process("fail_at_exit").join(); }

TEST(one_endpoint_matches_local_and_network_peers_in_one_order)
{
    need_eal();
    const auto attach = [](std::vector<std::string> links) {
        links.emplace_back("weft_engine0,linger=5ms");
        return must(Runtime::attach(links));
    };
    Runtime both = attach({"weft_udp0", "weft_shm0"});
    Runtime runtimes[] = {attach({"weft_shm0"}), attach({"weft_udp0"})};
    const EndpointOptions on_loopback = {.listen = "127.0.0.1:0"};
    Endpoint server = must(both.open_endpoint(on_loopback));
    Endpoint clients[] = {must(runtimes[0].open_endpoint(on_loopback)),
                          must(runtimes[1].open_endpoint(on_loopback))};

    std::array<std::uint64_t, 20> in{};
    for (std::uint64_t &number : in)
        CHECK(server.recv(std::span(&number, 1)));
    for (std::uint64_t number = 0; number < in.size(); ++number) {
        const std::size_t from = number % 3 % 2;
        const Peer to = must(runtimes[from].add_peer(server.address()));
        CHECK(clients[from].send(to, std::span(&number, 1), {.flags = WEFT_QUIET}));
        Completion done{};
        poll_until([&] {
            clients[from].poll({});
            return !server.poll({&done, 1}).empty();
        });
        CHECK(done.ok() && done.buffer == &in[number] && in[number] == number);
        CHECK_EQ(std::string(must(server.path(done.other())).driver), from == 0 ? "shm" : "udp");
    }
}

TEST(network_only_applies_however_a_worker_is_opened)
{
    Node local(0, {.devices = {"weft_shm0", "weft_udp0"}});
    Runtime runtime = must(Runtime::attach({"weft_shm0", "weft_udp0", "weft_engine0,linger=5ms"}));
    const Peer peer = must(runtime.add_peer(local.address));
    const std::string listen = "127.0.0.1:0";
    std::string drivers;
    const auto note_driver = [&](const EndpointOptions &options) -> Result<> {
        Result<Endpoint> endpoint = runtime.open_endpoint(options);
        if (!endpoint)
            return endpoint.error();
        if (const Posted posted = endpoint->recv(std::span<char>(), {.from = peer}); !posted)
            return posted.error();
        drivers += std::string(endpoint->path(peer)->driver) + " ";
        return {};
    };
    for (const std::uint64_t flags : {0ULL, WEFT_NETWORK_ONLY}) {
        Worker worker = must(runtime.open_worker({.listen = listen, .flags = flags}));
        must(note_driver({.worker = &worker}));
        must(note_driver({.listen = listen, .flags = flags}));
        must(launch(runtime, {.listen = listen, .flags = flags, .lcores = {rte_get_main_lcore()}},
                    [&](Launched &here) { return note_driver({.worker = &here.worker}); }));
    }
    CHECK_EQ(drivers, "shm shm shm udp udp udp ");
}

TEST(clearing_one_flag_of_options_leaves_the_others)
{
    for (const std::uint64_t kept : {~WEFT_READ, ~WEFT_WRITE, ~WEFT_PEER_EVENT})
        CHECK((kept & WEFT_OWN_KEY) != 0);
}
