// SPDX-License-Identifier: BSD-3-Clause
// bench-growth [receives] [addresses] [connections] [calls] [lists] [long-lists] [message]
// CPU time and memory for each item, at a usual size and at ten times that.
// Where the two are alike, cost grows as the work does. One thread polls all sides.
#include <weft/lcores.hpp>
#include <weft/rpc.hpp>

#include <malloc.h>
#include <unistd.h>

#include <cstdio>
#include <ctime>
#include <deque>
#include <fstream>
#include <numeric>
#include <random>
#include <thread>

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

void require(bool holds, const char *otherwise)
{
    must(holds ? Result<>() : Error{WEFT_ERR_PROTOCOL, otherwise});
}

/// The numbers below `count`, in random order.
std::vector<std::size_t> shuffled_numbers(std::size_t count, std::uint64_t seed = 0)
{
    std::vector<std::size_t> numbers(count);
    std::iota(numbers.begin(), numbers.end(), 0);
    std::ranges::shuffle(numbers, std::mt19937_64(count + seed));
    return numbers;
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

void measure(const std::string &what, std::size_t count, auto &&work)
{
    const double memory = resident_bytes();
    const double start = cpu_nanoseconds();
    work();
    const double time = cpu_nanoseconds() - start;
    std::printf("| %s | %zu | %.0f ns | %.0f B |\n", what.c_str(), count, time / double(count),
                std::max(resident_bytes() - memory, 0.0) / double(count));
    std::fflush(stdout);
}

/// A worker, whose endpoints share a queue.
struct Side {
    /// `engine` has further devargs, each with a comma in front.
    explicit Side(const char *link, const std::string &engine = "")
        : runtime(must(
              Runtime::attach({link, "weft_engine0,yield=0,peer_timeout=60s,linger=1ms" + engine})))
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
        for (const Completion &done : queue.poll(room)) {
            ++completed;
            if (done.is(WEFT_REQUEST))
                requests.push_back(done);
        }
    }

    Runtime runtime;
    Worker worker = must(runtime.open_worker({.listen = "127.0.0.1:0"}));
    CompletionQueue queue = must(worker.open_queue());
    std::deque<Endpoint> endpoints;
    std::size_t completed = 0;
    std::deque<Completion> requests;
};

struct Sides {
    explicit Sides(const char *link, const std::string &engine = "")
        : a(link, engine), b(link, engine)
    {
    }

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
    const std::vector<std::size_t> shuffled = shuffled_numbers(count);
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

/// `b` calls, and `a` serves. Each request is a number, which is also its call's context.
struct Calls : Sides {
    explicit Calls(std::size_t count)
        : Sides("weft_shm0", ",budget=1G"), numbers(shuffled_numbers(count)), replies(count)
    {
        must(serve(sender, 0));
    }

    Posted offer(std::size_t at, Timeout timeout = {})
    {
        return call(receiver, server, std::span(&numbers[at], 1), std::span(&replies[at], 1),
                    {.timeout = timeout, .context = &numbers[at]});
    }

    /// Returns when the server holds all requests. Deadlines are in random order.
    void post_all(Timeout timeout = {})
    {
        for (std::size_t at = 0; at < numbers.size(); ++at)
            post([&] { return offer(at, timeout ? *timeout + numbers[at] % 100 * 1ms : timeout); });
        for (; a.requests.size() < numbers.size() && b.completed == 0; b.poll())
            a.poll();
        require(b.completed == 0, "a call ended before all were in flight; is the machine busy?");
    }

    Peer server = b.add(sender);
    std::vector<std::size_t> numbers;
    std::vector<std::size_t> replies;
};

/// Times how so many calls end, once all of them are in flight.
void end_calls(const char *what, std::size_t count, auto &&end)
{
    Calls calls(count);
    calls.post_all();
    measure(what, count, [&] {
        end(calls);
        calls.await(count);
    });
}

void answer_calls(std::size_t count)
{
    Calls calls(count);
    measure("make a call, and take its request", count, [&] { calls.post_all(); });
    if (count == WEFT_MAX_CALLS)
        measure("refuse a call past the limit", count, [&] {
            for (std::size_t at = 0; at < count; ++at)
                require(calls.offer(at).again(), "a call past the limit was not refused");
        });
    measure("answer one, in random order", count, [&] {
        for (const std::size_t at : calls.numbers) {
            const Completion &request = calls.a.requests[at];
            calls.post([&] { return reply(calls.sender, request, request.bytes()); });
        }
        calls.await(count);
    });
    require(calls.replies == calls.numbers, "a reply has wrong bytes");
}

void calls_in_flight(std::size_t count)
{
    answer_calls(count);
    end_calls("cancel a call, in random order", count, [](Calls &calls) {
        for (const std::size_t at : calls.numbers)
            require(calls.receiver.cancel(&calls.numbers[at]), "a call was not canceled");
    });
    end_calls("fail a call, as its server goes", count,
              [](Calls &calls) { calls.a.endpoints.clear(); });
    end_calls("end a call, by closing", count, [](Calls &calls) { calls.b.endpoints.clear(); });

    const std::chrono::milliseconds timeout = 2s + count / 50 * 1ms;
    Calls calls(count);
    calls.post_all(timeout);
    std::this_thread::sleep_for(timeout + 200ms);
    measure("time a call out", count, [&] { calls.await(count); });
}

enum class Target { heap, pool };

/// `b` writes small pages to `a`, and reads them back. Both lists are in random order.
void page_list(const char *link, Target target, const std::string &where, std::size_t count)
{
    using Page = std::array<std::uint64_t, 8>;
    Sides sides(link);
    std::vector<Page> pages(count);
    std::vector<Page> on_heap(count);
    const Buffer in_pool = must(sides.a.runtime.allocate(count * sizeof(Page)));
    const Region region = must(sides.sender.open_region(
        target == Target::pool ? in_pool.bytes() : std::as_writable_bytes(std::span(on_heap))));
    std::vector<Segment> local;
    std::vector<Range> ranges;
    for (const std::size_t at : shuffled_numbers(count)) {
        pages[at].fill(at);
        local.push_back({&pages[at], sizeof(Page)});
    }
    for (const std::size_t at : shuffled_numbers(count, 1))
        ranges.push_back({at * sizeof(Page), sizeof(Page)});
    const RemoteList remote{sides.b.add(sides.sender), region.key(), ranges};
    const auto write = [&] { return sides.receiver.write_list(remote, local); };
    const std::vector<Page> written = pages;

    sides.post(write); // This connects, and maps the pages.
    sides.await(1);
    measure("post an entry of a list " + where, count, [&] { sides.post(write); });
    measure("finish writing it", count, [&] { sides.await(1); });
    std::ranges::fill(pages, Page{});
    measure("read it back", count, [&] {
        sides.post([&] { return sides.receiver.read_list(remote, local); });
        sides.await(1);
    });
    require(pages == written, "a list has wrong bytes");
}

void page_lists(std::size_t count)
{
    page_list("weft_shm0", Target::pool, "to the shared pool", count);
    page_list("weft_shm0", Target::heap, "on shm", count);
    page_list("weft_udp0", Target::heap, "on udp", count);
}

void long_lists(std::size_t entries)
{
    constexpr std::size_t tries = 10'000;
    Sides sides("weft_shm0");
    const std::vector<Segment> local(entries);
    const std::vector<Range> ranges(entries);
    const auto is_refused = [&](std::span<const Segment> from, std::span<const Range> to) {
        return sides.sender.write_list({sides.to_receiver, Key{}, to}, from).status ==
               WEFT_ERR_LIMIT;
    };
    measure("refuse a list of " + std::to_string(entries) + " entries", tries, [&] {
        for (std::size_t at = 0; at < tries; ++at)
            require(at % 2 == 0 ? is_refused(local, {}) : is_refused({}, ranges),
                    "a list past the limit was not refused");
    });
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
    require(in == out, "the message has wrong bytes");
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
    run("calls", WEFT_MAX_CALLS, calls_in_flight);
    run("lists", WEFT_MAX_LIST, page_lists);
    run("long-lists", 20'000'000, long_lists);
    run("message", 5120, [](std::size_t mebibytes) {
        message("weft_shm0", "a MiB of one message on shm", mebibytes);
        message("weft_udp0", "a MiB of one message on udp", mebibytes);
    });
}
