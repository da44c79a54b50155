// SPDX-License-Identifier: BSD-3-Clause
// The latency of small messages beside idle peers, and beside large messages. It takes the first
// two cores that it may use, and alternates each measure with its baseline.
#include <weft/lcores.hpp>

#include <sched.h>
#include <sys/resource.h>

#include <barrier>
#include <cstdio>
#include <deque>

using namespace weft;
using namespace std::chrono_literals;

namespace {

using Steady = std::chrono::steady_clock;

template <typename T>
T must(Result<T> &&result)
{
    if (!result) {
        std::fprintf(stderr, "bench-scale: %s\n", result.error().message.c_str());
        std::exit(EXIT_FAILURE);
    }
    if constexpr (!std::is_void_v<T>)
        return *std::move(result);
}

void must(Posted posted) { must(posted ? Result<>() : posted.error()); }

double microseconds_since(Steady::time_point start)
{
    return std::chrono::duration<double, std::micro>(Steady::now() - start).count();
}

double quantile(std::vector<double> values, double share)
{
    std::ranges::sort(values);
    return values[static_cast<std::size_t>(share * static_cast<double>(values.size() - 1))];
}

/// An endpoint with a worker of its own.
struct Side {
    explicit Side(Runtime &owner)
        : runtime(owner), endpoint(must(owner.open_endpoint({.listen = "127.0.0.1:0"})))
    {
    }

    Peer add(const Side &other) { return must(runtime.add_peer(other.endpoint.address())); }

    /// Counts completions by their tags.
    void poll()
    {
        Completion room[8];
        for (const Completion &done : endpoint.poll(room)) {
            if (!done.ok())
                must(Result<>(Error{done.status, runtime.explain(done)}));
            ++completed.at(done.tag);
        }
    }

    void send_word(Peer to) { must(endpoint.send(to, std::span(&word, 1), {.flags = WEFT_QUIET})); }
    void receive_word(auto &&poll_all)
    {
        const std::size_t before = completed[0];
        must(endpoint.recv(std::span(&word, 1)));
        while (completed[0] == before)
            poll_all();
    }

    Runtime &runtime;
    Endpoint endpoint;
    std::uint64_t word = 0;
    std::array<std::size_t, 2> completed{};
};

/// Half a round trip, in microseconds.
double ping_pong(Side &side, Peer other, bool starts, int rounds)
{
    const auto start = Steady::now();
    for (int round = 0; round < rounds; ++round) {
        if (starts)
            side.send_word(other);
        side.receive_word([&] { side.poll(); });
        if (!starts)
            side.send_word(other);
    }
    return microseconds_since(start) / rounds / 2;
}

/// A worker on each core. Each has one endpoint with idle peers, and one on a worker without.
void beside_idle_peers()
{
    constexpr std::size_t idle_peers = 256;
    constexpr int pairs = 41;
    constexpr int rounds = 60'000;
    Runtime runtime = must(Runtime::attach({"weft_shm0", "weft_engine0,linger=1ms"}));
    std::array<std::array<Side *, 2>, 2> sides{};
    std::array<std::vector<double>, 2> latencies;
    std::vector<double> ratios;
    std::barrier both(2);
    must(launch(runtime, {}, [&](const Launched &here) {
        Side alone(runtime);
        Side crowded(runtime);
        std::deque<Side> crowd;
        while (crowd.size() < idle_peers) {
            Side &peer = crowd.emplace_back(runtime);
            const auto poll_both = [&] { peer.poll(), crowded.poll(); };
            peer.send_word(peer.add(crowded));
            crowded.receive_word(poll_both);
            crowded.send_word(crowded.add(peer));
            peer.receive_word(poll_both);
        }
        sides[here.index] = {&alone, &crowded};
        both.arrive_and_wait();
        for (int pair = 0; pair < pairs; ++pair) {
            for (std::size_t kind = 0; Side * side : sides[here.index]) {
                const Peer other = side->add(*sides[1 - here.index][kind]);
                ping_pong(*side, other, here.index == 0, rounds / 4);
                const double latency = ping_pong(*side, other, here.index == 0, rounds);
                if (here.index == 0)
                    latencies[kind].push_back(latency);
                ++kind;
            }
        }
        both.arrive_and_wait();
        return Result<>();
    }));
    std::ranges::transform(latencies[1], latencies[0], std::back_inserter(ratios), std::divides());
    std::printf("8 B latency: %.3f us with no other peer, %.3f us with %zu idle ones; ratio %.2f, "
                "quartiles %.2f-%.2f\n\n",
                quantile(latencies[0], 0.5), quantile(latencies[1], 0.5), idle_peers,
                quantile(ratios, 0.5), quantile(ratios, 0.25), quantile(ratios, 0.75));
}

struct Mixed {
    std::vector<double> round_trips;
    std::vector<double> gigabytes_per_second;
};

/// One thread polls both workers, which leaves the other core to the stage.
void mix(const std::vector<std::string> &devices, Mixed &found)
{
    constexpr std::size_t large = 4 << 20;
    constexpr std::size_t in_flight = 2;
    Runtime runtime = must(Runtime::attach(devices));
    std::vector<char> out(large, 1);
    std::vector<char> in(in_flight * large);
    Side sender(runtime);
    Side receiver(runtime);
    const Peer to_receiver = sender.add(receiver);
    const Peer to_sender = receiver.add(sender);
    std::size_t posted = 0;
    bool flowing = true;
    const auto poll_both = [&] {
        for (; flowing && posted < receiver.completed[1] + in_flight; ++posted) {
            must(receiver.endpoint.recv(std::span(in).subspan(posted % in_flight * large, large),
                                        {.tag = 1}));
            must(sender.endpoint.send(to_receiver, std::span(out), {.tag = 1}));
        }
        sender.poll();
        receiver.poll();
    };
    while (receiver.completed[1] < in_flight)
        poll_both();

    const std::size_t before = receiver.completed[1];
    const auto start = Steady::now();
    while (Steady::now() < start + 200ms) {
        // At a fixed pace, or quick spells would count for more than slow ones.
        const auto sent = Steady::now();
        sender.send_word(to_receiver);
        receiver.receive_word(poll_both);
        receiver.send_word(to_sender);
        sender.receive_word(poll_both);
        found.round_trips.push_back(microseconds_since(sent));
        while (Steady::now() < sent + 1ms)
            poll_both();
    }
    found.gigabytes_per_second.push_back(
        static_cast<double>((receiver.completed[1] - before) * large) / microseconds_since(start) /
        1e3);
    for (flowing = false; sender.completed[1] + receiver.completed[1] < 2 * posted;)
        poll_both();
}

void beside_large_messages(const char *link, const std::string &stage)
{
    constexpr int pairs = 5;
    std::array<Mixed, 2> found;
    for (int pair = 0; pair < pairs; ++pair) {
        mix({link, "weft_engine0,linger=1ms"}, found[0]);
        mix({link, "weft_engine0,linger=1ms," + stage + "_lcore=1"}, found[1]);
    }
    for (const Mixed &each : found)
        std::printf("| `%s` | %s %s | %.1f us | %.0f us | %.2f GB/s |\n", link, stage.c_str(),
                    &each == found.data() ? "in the worker" : "on an lcore",
                    quantile(each.round_trips, 0.5), quantile(each.round_trips, 0.99),
                    quantile(each.gigabytes_per_second, 0.5));
}

Result<std::string> two_cores()
{
    cpu_set_t allowed{};
    sched_getaffinity(0, sizeof allowed, &allowed);
    std::vector<std::string> cores;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &allowed))
            cores.push_back(std::to_string(core));
    if (cores.size() < 2)
        return Error{WEFT_ERR_RESOURCE, "it needs two cores"};
    return "--lcores=0@" + cores[0] + ",1@" + cores[1];
}

} // namespace

int main(int, char **argv)
{
    rlimit descriptors{};
    getrlimit(RLIMIT_NOFILE, &descriptors);
    descriptors.rlim_cur = descriptors.rlim_max;
    setrlimit(RLIMIT_NOFILE, &descriptors);

    std::string lcores = must(two_cores());
    std::array arguments{argv[0], lcores.data()};
    int count = arguments.size();
    char **eal = arguments.data();
    must(Runtime::start(count, eal));

    beside_idle_peers();
    std::puts("| Link | Stage | 8 B round trip, median | 99th percentile | 4 MiB messages |\n"
              "|---|---|---|---|---|");
    beside_large_messages("weft_shm0", "rendezvous");
    beside_large_messages("weft_shm0,cma=0", "reassembly");
    beside_large_messages("weft_udp0", "reassembly");
}
