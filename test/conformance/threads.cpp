// SPDX-License-Identifier: BSD-3-Clause
// The progress thread, and workers that many threads use.
#include "support/threads.hpp"

#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <random>
#include <thread>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

constexpr std::uint64_t with_progress_thread[] = {WEFT_BACKGROUND,
                                                  WEFT_BACKGROUND | WEFT_THREAD_SAFE};

NodeOptions flagged(std::uint64_t flags)
{
    return {.link = small_thresholds.link, .endpoint = {.flags = flags}};
}

/// `busy` is polled only where a test says so.
struct Uneven {
    explicit Uneven(std::uint64_t flags, const std::string &engine = {})
        : poller(0, {.engine = engine, .link = small_thresholds.link}), busy(1, flagged(flags))
    {
        busy.paused = true;
    }

    Node poller;
    Node busy;
    Peer to_busy = poller.add(busy);
    Peer to_poller = busy.add(poller);
};

/// A field of the status of each progress thread.
std::vector<std::string> progress_thread_status(const std::string &field)
{
    std::vector<std::string> found;
    for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
        std::ifstream status(task.path() / "status");
        std::string line;
        if (!std::getline(status, line) || !line.ends_with("weft-progress"))
            continue;
        while (std::getline(status, line))
            if (line.starts_with(field + ":"))
                found.push_back(line.substr(field.size() + 2));
    }
    return found;
}

/// Sends every message back, with its tag. It checks nothing, so any thread may step it.
class Echo {
public:
    explicit Echo(Node &node) : node_(node)
    {
        for (std::vector<std::byte> &buffer : buffers_) {
            buffer.resize(1 << 20);
            node.recv(buffer, {.ignore = ~0ULL, .context = &buffer});
        }
    }
    ~Echo() { static_cast<void>(node_.endpoint.close()); }

    void step()
    {
        Completion burst[8];
        for (const Completion &done : node_.endpoint.wait(burst, 1ms)) {
            const std::span buffer(*static_cast<std::vector<std::byte> *>(done.context));
            static_cast<void>(
                done.is_recv()
                    ? node_.endpoint.send(done.other(), buffer.first(done.length),
                                          {.tag = done.tag, .context = done.context})
                    : node_.endpoint.recv(buffer, {.ignore = ~0ULL, .context = done.context}));
        }
    }

private:
    Node &node_;
    std::array<std::vector<std::byte>, 4> buffers_;
};

/// One message to an echo and back. `await` returns the completions that it has waited for.
bool bounce(Endpoint &endpoint, Peer echo, std::uint64_t id, const auto &await)
{
    const std::size_t size = size_of_each_protocol[id % 16 == 0 ? 2 : id % 2];
    const std::vector<std::byte> out = payload(size, id);
    Inbox in(size);
    if (!endpoint.recv(in.room(), {.from = echo, .tag = id}) ||
        !endpoint.send(echo, std::span(out), {.tag = id}))
        return false;
    bool sound = true;
    for (int pending = 2; pending > 0; --pending) {
        Completion done[1];
        sound &= await(done).size() == 1 && done->ok() && done->tag == id;
    }
    return sound && in.has(size, id);
}

std::span<Completion> wait_on_descriptor(Worker &worker, Endpoint &endpoint,
                                         std::span<Completion> room)
{
    pollfd descriptor{*worker.descriptor(), POLLIN, 0};
    for (;;) {
        if (const std::span<Completion> filled = endpoint.poll(room); !filled.empty())
            return filled;
        if (worker.arm())
            poll(&descriptor, 1, -1);
    }
}

} // namespace

TEST(the_progress_thread_connects_sends_receives_and_keeps_a_computing_peer_alive)
{
    need_real_time();
    for (const std::uint64_t flags : with_progress_thread) {
        Uneven pair(flags, ",peer_timeout=1s");
        for (const std::size_t size : size_of_each_protocol) {
            const std::vector<std::byte> out = payload(size, size);
            Inbox there(size);
            Inbox here(size);
            pair.busy.recv(there.room());
            pair.busy.send(pair.to_poller, out);
            pair.poller.recv(here.room());
            pair.poller.send(pair.to_busy, out);
            pair.poller.expect_many(2);
            CHECK(here.has(size, size));
            sleep_beside(pair.busy, 2, [&] { pair.poller.poll(); });
            pair.busy.expect_many(2);
            CHECK(there.has(size, size));
        }
        if (flags == WEFT_BACKGROUND) {
            pair.poller.recv({}, {.from = pair.to_busy});
            Completion done[1];
            CHECK(pair.poller.endpoint.wait(done, 1500ms).empty());
        }
    }
}

TEST(the_progress_thread_serves_one_sided_operations)
{
    need_real_time();
    constexpr std::size_t size = 1 << 20;
    Uneven pair(WEFT_BACKGROUND);
    const Exposed target(pair.busy, Exposed::In::heap, size);
    const Remote remote{pair.to_busy, target.region.key(), 0};
    const std::vector<std::byte> out = payload(size, 1);
    Inbox in(size);
    post([&] { return pair.poller.endpoint.write(remote, std::span(out)); });
    post([&] { return pair.poller.endpoint.read(remote, in.room(), {.flags = WEFT_FENCE}); });
    pair.poller.expect_many(2);
    CHECK(in.has(size, 1));
}

TEST(the_progress_thread_takes_no_wake_up_away)
{
    need_real_time();
    const std::vector<std::byte> out = payload(1 << 20, 1);
    for (const std::uint64_t flags : with_progress_thread) {
        Uneven pair(flags);
        // Asked for now, since any call on a thread-safe worker sets the descriptor off.
        pollfd descriptor{must(pair.busy.endpoint.descriptor()), POLLIN, 0};
        for (const bool armed_before : {true, false}) {
            // Quiet, as for a counter: no completion is there to show it.
            Inbox in(out.size());
            pair.busy.recv(in.room(), {.flags = WEFT_QUIET});
            arm(pair.busy);
            if (!armed_before)
                pair.busy.poll();
            pair.poller.send(pair.to_busy, out);
            pair.poller.expect();
            poll_for(20ms);
            CHECK(armed_before ? ::poll(&descriptor, 1, 0) == 1 : !pair.busy.endpoint.arm());
            pair.busy.recv({}, {.tag = 1});
            pair.poller.send(pair.to_busy, {}, {.tag = 1});
            pair.poller.expect();
            sleep_beside(pair.busy, 1, [&] { pair.poller.poll(); });
            CHECK(pair.busy.expect().ok() && in.has(out.size(), 1));
        }
    }
}

TEST(a_worker_moves_between_threads_in_the_middle_of_traffic)
{
    need_real_time();
    for (const std::uint64_t flags : with_progress_thread) {
        Uneven pair(flags);
        Echo echo(pair.poller);
        std::mt19937_64 random(seed());
        const auto await = [&](std::span<Completion> room) {
            if (random() % 16 == 0)
                std::this_thread::sleep_for(10ms + 1us * (random() % 20'000));
            return pair.busy.endpoint.wait(room, 1min);
        };
        std::uint64_t id = 0;
        const auto exchange = [&] {
            while (id < 200 && bounce(pair.busy.endpoint, pair.to_poller, id, await))
                ++id;
        };
        Bed::current().wait_beside(exchange, [&] { echo.step(); });
        CHECK_EQ(id, 200U);
    }
}

TEST(the_progress_thread_takes_no_signal_no_pinning_and_is_gone_after_close)
{
    need_real_time();
    Bed::current();
    cpu_set_t allowed;
    CHECK(sched_getaffinity(0, sizeof allowed, &allowed) == 0);
    CHECK(progress_thread_status("SigBlk").empty());
    std::optional<Node> node;
    {
        cpu_set_t one{};
        CPU_SET(static_cast<std::size_t>(sched_getcpu()), &one);
        CHECK(sched_setaffinity(0, sizeof one, &one) == 0);
        node.emplace(0, flagged(WEFT_BACKGROUND));
        CHECK(sched_setaffinity(0, sizeof allowed, &allowed) == 0);
    }
    const std::vector<std::string> blocked = progress_thread_status("SigBlk");
    CHECK_EQ(blocked.size(), 1U);
    for (const int signal : {SIGINT, SIGTERM, SIGALRM, SIGCHLD, SIGUSR1})
        CHECK((std::stoull(blocked[0], nullptr, 16) >> (signal - 1) & 1) != 0);
    cpu_set_t given;
    CHECK(sched_getaffinity(std::stoi(progress_thread_status("Pid").at(0)), sizeof given, &given) ==
          0);
    CHECK(CPU_EQUAL(&given, &allowed));

    node.reset();
    poll_until([] { return progress_thread_status("SigBlk").empty(); });
}

ROLE(fork_and_exit_beside_the_progress_thread)
{
    static auto *const node = new Node(1, flagged(WEFT_BACKGROUND));
    meet_parent(*node);
    static std::array<std::byte, 1 << 20> sink;
    for (int count = 0; count < 1000; ++count)
        node->recv(sink);
    hear_parent();
    const pid_t child = fork();
    if (child == 0)
        _exit(node->endpoint.close() ? 0 : 1);
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    tell_parent("forked");
    hear_parent();
}

TEST(a_process_may_fork_and_exit_while_its_progress_thread_works)
{
    need_processes();
    const std::vector<std::byte> out = payload(1 << 20, 1);
    Node node(0, small_thresholds);
    Process process("fork_and_exit_beside_the_progress_thread");
    const Peer peer = meet(node, process);
    for (const bool forks : {true, false}) {
        for (int count = 0; count < 20; ++count)
            node.send(peer, out);
        node.expect();
        process.tell("now");
        if (forks) {
            node.expect_many(19);
            process.hear();
        }
    }
    process.join();
}

TEST(threads_sleep_and_work_on_one_worker_at_once)
{
    need_real_time();
    constexpr std::uint64_t rounds = 150;
    for (const std::uint64_t flags : {WEFT_THREAD_SAFE, WEFT_THREAD_SAFE | WEFT_BACKGROUND}) {
        Node mirror(0, small_thresholds);
        Echo echo(mirror);
        Runtime runtime = Bed::current().attach(1, "", small_thresholds.link);
        must(runtime.set_job_key(""));
        Worker worker =
            must(runtime.open_worker({.listen = Bed::current().ip(1) + ":0", .flags = flags}));
        const Peer to_mirror = must(runtime.add_peer(mirror.address));
        must(worker.descriptor());

        // The first sleeps on the descriptor, and the others in weft_wait.
        std::array<std::uint64_t, 4> bounced{};
        std::array<std::optional<Endpoint>, bounced.size()> endpoints;
        const auto work = [&](std::size_t thread) {
            Result<Endpoint> opened = runtime.open_endpoint({.worker = &worker});
            if (!opened)
                return;
            Endpoint &endpoint = endpoints[thread].emplace(std::move(*opened));
            const auto await = [&](std::span<Completion> room) {
                return thread == 0 ? wait_on_descriptor(worker, endpoint, room)
                                   : endpoint.wait(room, 1min);
            };
            while (bounced[thread] < rounds && bounce(endpoint, to_mirror, bounced[thread], await))
                ++bounced[thread];
        };
        const auto work_all = [&] {
            std::vector<std::jthread> threads;
            threads.reserve(bounced.size());
            for (std::size_t thread = 0; thread < bounced.size(); ++thread)
                threads.emplace_back(work, thread);
            threads.clear();
            for (std::optional<Endpoint> &endpoint : endpoints)
                threads.emplace_back([&endpoint] { endpoint.reset(); });
        };
        Bed::current().wait_beside(work_all, [&] { echo.step(); });
        CHECK(std::ranges::count(bounced, rounds) == bounced.size());
    }
}

TEST(a_call_wakes_the_threads_that_sleep_on_its_worker)
{
    need_real_time();
    Node node(0, flagged(WEFT_THREAD_SAFE));
    const Peer self = node.add(node);
    std::array<Completion, 3> done{};
    {
        std::vector<std::jthread> sleepers;
        sleepers.reserve(done.size());
        for (Completion &one : done)
            sleepers.emplace_back([&] { node.endpoint.wait({&one, 1}, 1min); });
        await_other_threads_asleep();
        for (std::uint64_t tag = 1; tag <= done.size(); ++tag)
            CHECK(node.endpoint.send(self, std::span<char>(), {.tag = tag}));
    }
    std::ranges::sort(done, {}, &Completion::tag);
    CHECK(done[0].tag == 1 && done[1].tag == 2 && done[2].tag == 3);

    arm(node);
    std::jthread([&] { static_cast<void>(node.endpoint.send(self, std::span<char>())); }).join();
    CHECK(is_readable(node.endpoint, 60'000) && !node.endpoint.arm());
}

TEST(the_flags_for_threads_belong_to_a_worker)
{
    Runtime runtime = Bed::current().attach(0, "", "");
    const std::string listen = Bed::current().ip(0) + ":0";
    CHECK_CONTAINS(
        must_fail(runtime.open_worker({.listen = listen, .flags = WEFT_QUIET}), WEFT_ERR_INVALID),
        "do not apply to a worker");
    Worker worker = must(runtime.open_worker({.listen = listen}));
    CHECK_CONTAINS(must_fail(runtime.open_endpoint({.worker = &worker, .flags = WEFT_BACKGROUND}),
                             WEFT_ERR_INVALID),
                   "give them when opening that");
}
