// SPDX-License-Identifier: BSD-3-Clause
// bench-growth [receives] [addresses] [connections] [message]
// CPU time and memory for each item, at a usual size and at ten times that.
// Where the two are alike, cost grows as the work does. One thread polls all sides.
#include <weft/lcores.hpp>

#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <deque>
#include <fstream>
#include <numeric>
#include <random>

using namespace weft;
using namespace std::chrono_literals;

namespace {

template <typename T>
T must(Result<T> &&result)
{
    if (!result) {
        std::fprintf(stderr, "bench-growth: %s\n", result.error().message.c_str());
        std::exit(EXIT_FAILURE);
    }
    if constexpr (!std::is_void_v<T>)
        return *std::move(result);
}

double cpu_nanoseconds()
{
    timespec now{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return double(now.tv_sec) * 1e9 + double(now.tv_nsec);
}

double resident_bytes()
{
    malloc_trim(0);
    double pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    return pages * double(getpagesize());
}

void measure(const char *what, std::size_t count, auto &&work)
{
    const double memory = resident_bytes();
    const double start = cpu_nanoseconds();
    work();
    const double time = cpu_nanoseconds() - start;
    std::printf("| %s | %zu | %.0f ns | %.0f B |\n", what, count, time / double(count),
                std::max(resident_bytes() - memory, 0.0) / double(count));
    std::fflush(stdout);
}

/// A worker, whose endpoints share a queue.
struct Side {
    explicit Side(const char *link)
        : runtime(must(Runtime::attach({link, "weft_engine0,yield=0,peer_timeout=60s,linger=1ms"})))
    {
        open();
    }

    Endpoint &open()
    {
        return endpoints.emplace_back(must(runtime.open_endpoint(
            {.worker = &worker, .send_queue = &queue, .recv_queue = &queue})));
    }
    Peer add(const Endpoint &other) { return must(runtime.add_peer(other.address())); }
    void poll()
    {
        Completion room[64];
        completed += queue.poll(room).size();
    }

    Runtime runtime;
    Worker worker = must(runtime.open_worker({.listen = "127.0.0.1:0"}));
    CompletionQueue queue = must(worker.open_queue());
    std::deque<Endpoint> endpoints;
    std::size_t completed = 0;
};

struct Sides {
    explicit Sides(const char *link) : a(link), b(link) {}

    void post(auto &&attempt)
    {
        for (Posted posted = attempt(); !posted; posted = attempt()) {
            must(posted.again() ? Result<>() : posted.error());
            a.poll();
            b.poll();
        }
    }

    /// Polls until `b` has had so many further completions.
    void await(std::size_t count)
    {
        for (awaited += count; b.completed < awaited; b.poll())
            a.poll();
    }

    Side a;
    Side b;
    Endpoint &sender = a.endpoints.front();
    Endpoint &receiver = b.endpoints.front();
    Peer to_receiver = a.add(receiver);
    std::size_t awaited = 0;
};

void receives(std::size_t count)
{
    std::vector<std::uint64_t> words(count);
    std::vector<std::size_t> shuffled(count);
    std::iota(shuffled.begin(), shuffled.end(), 0);
    std::ranges::shuffle(shuffled, std::mt19937_64(count));
    Sides sides("weft_shm0");
    const Peer from = sides.b.add(sides.sender);
    const auto post_all = [&](Peer source) {
        for (std::size_t at = 0; at < count; ++at)
            sides.post([&] {
                return sides.receiver.recv(std::span(&words[at], 1),
                                           {.from = source, .tag = at, .context = &words[at]});
            });
    };
    measure("post a receive", count, [&] { post_all(from); });
    measure("match one, in random order", count, [&] {
        for (const std::size_t &tag : shuffled)
            sides.post([&] {
                return sides.sender.send(sides.to_receiver, std::span(&tag, 1),
                                         {.tag = tag, .flags = WEFT_QUIET});
            });
        sides.await(count);
    });
    post_all(from);
    measure("cancel one, in random order", count, [&] {
        for (const std::size_t at : shuffled)
            sides.receiver.cancel(&words[at]);
        sides.await(count);
    });
    post_all(from);
    measure("fail one, as its peer goes", count, [&] {
        sides.a.endpoints.clear();
        sides.await(count);
    });
    post_all(Peer::any);
    measure("end one, by closing", count, [&] {
        sides.b.endpoints.clear();
        sides.await(count);
    });
}

void addresses(std::size_t count)
{
    Side side("weft_shm0");
    const weft_address first = must(parse_address("127.0.0.1:1"));
    std::vector<Peer> peers(count);
    measure("add an address", count, [&] {
        for (std::size_t at = 0; at < count; ++at)
            peers[at] = must(side.runtime.add_peer(
                must(sibling(first, at / 100, static_cast<std::uint32_t>(at % 100)))));
    });
    measure("remove one", count, [&] {
        for (const Peer peer : peers)
            must(side.runtime.remove_peer(peer));
    });
}

void print_pause(Sides &sides, std::size_t connections)
{
    // The longest of each review's period; their median leaves out what the machine adds.
    std::vector<double> pauses(9);
    for (double &longest : pauses) {
        const auto end = std::chrono::steady_clock::now() + 110ms;
        while (std::chrono::steady_clock::now() < end) {
            const double start = cpu_nanoseconds();
            sides.b.poll();
            longest = std::max(longest, cpu_nanoseconds() - start);
            sides.a.poll();
        }
    }
    std::ranges::sort(pauses);
    std::printf("| the longest poll beside connections | %zu | %.0f us in all | |\n", connections,
                pauses[pauses.size() / 2] / 1e3);
}

void connections(std::size_t count)
{
    constexpr std::size_t receives_each = 100;
    Sides sides("weft_udp0");
    measure("open an endpoint", count, [&] {
        while (sides.a.endpoints.size() < count)
            sides.a.open();
    });
    const auto connect_all = [&] {
        for (Endpoint &client : sides.a.endpoints) {
            sides.post([&] { return sides.receiver.recv(std::span<char>()); });
            sides.post([&] { return client.send(sides.to_receiver, std::span<char>()); });
            sides.await(1);
        }
    };
    measure("connect one over UDP, on both sides", count, connect_all);
    print_pause(sides, count);

    for (const Endpoint &client : sides.a.endpoints) {
        const Peer from = sides.b.add(client);
        for (std::size_t left = receives_each; left > 0; --left)
            sides.post([&] { return sides.receiver.recv(std::span<char>(), {.from = from}); });
    }
    measure("close one, which 100 receives name", count, [&] {
        for (; !sides.a.endpoints.empty(); sides.await(receives_each))
            sides.a.endpoints.pop_back();
    });

    while (sides.a.endpoints.size() < count)
        sides.a.open();
    connect_all();
    measure("end a connection, by closing their endpoint", count,
            [&] { sides.b.endpoints.clear(); });
}

void message(const char *link, const char *what, std::size_t mebibytes)
{
    const std::vector<char> out(mebibytes << 20, 1);
    std::vector<char> in(out.size());
    Sides sides(link);
    measure(what, mebibytes, [&] {
        sides.post([&] { return sides.receiver.recv(std::span(in)); });
        sides.post([&] { return sides.sender.send(sides.to_receiver, std::span(out)); });
        sides.await(1);
    });
    must(in == out ? Result<>() : Error{WEFT_ERR_PROTOCOL, "the message has wrong bytes"});
}

} // namespace

int main(int argc, char **argv)
{
    const Runtime eal = must(Runtime::start(argc, argv));
    const std::vector<std::string> chosen(argv + 1, argv + argc);
    const auto run = [&](const char *name, std::size_t most, auto &&part) {
        if (chosen.empty() || std::ranges::count(chosen, name) != 0)
            for (const std::size_t count : {most / 10, most})
                part(count);
    };
    std::puts("| Work | Items | CPU time for each | Memory for each |\n|---|---|---|---|");
    run("receives", 1'000'000, receives);
    run("addresses", 100'000, addresses);
    run("connections", 10'000, connections);
    run("message", 5120, [](std::size_t mebibytes) {
        message("weft_shm0", "a MiB of one message on shm", mebibytes);
        message("weft_udp0", "a MiB of one message on udp", mebibytes);
    });
}
