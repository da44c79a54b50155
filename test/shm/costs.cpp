// SPDX-License-Identifier: BSD-3-Clause
// Counts what a small message costs besides instructions: allocations, locks and system calls.
#include "conformance/node.hpp"
#include "support/process.hpp"

#include <dlfcn.h>
#include <pthread.h>
#include <sys/socket.h>

#include <thread>

using namespace weft;
using namespace weft::test;

namespace {

std::size_t allocations = 0;
std::size_t locks = 0;
std::size_t socket_reads = 0;

constexpr std::size_t rounds = 20'000;
constexpr std::size_t messages_per_round = 3;

/// Expected and unexpected, with and without completions. No poll is idle for long.
void exchange(Pair &pair, std::size_t count)
{
    std::array<std::byte, 1024> bytes{};
    std::array<Completion, 8> done{};
    std::size_t completed = 0;
    for (std::size_t round = 0; round < count; ++round) {
        const std::span message = std::span(bytes).first(round % 2 == 0 ? 8 : bytes.size());
        (void)pair.b.endpoint.recv(message, {.from = pair.to_a, .tag = 1});
        (void)pair.a.endpoint.send(pair.to_b, message,
                                   {.tag = 2, .flags = WEFT_INJECT | WEFT_QUIET});
        (void)pair.a.endpoint.send(pair.to_b, message, {.tag = 1});
        (void)pair.b.endpoint.send(pair.to_a, message, {.flags = WEFT_QUIET});
        completed += pair.b.endpoint.poll(done).size();
        (void)pair.b.endpoint.recv(message, {.tag = 2});
        (void)pair.a.endpoint.recv(message);
        for (int polls = 0; polls < 100 && completed < 4 * (round + 1); ++polls)
            completed += pair.a.endpoint.poll(done).size() + pair.b.endpoint.poll(done).size();
    }
    CHECK_EQ(completed, 4 * count);
}

} // namespace

// The sanitizers bring their own malloc, and a hook for it.
#ifdef __SANITIZE_ADDRESS__
extern "C" void __sanitizer_malloc_hook(void *, std::size_t) { ++allocations; }
#else
// NOLINTBEGIN(bugprone-reserved-identifier): glibc's names
extern "C" void *__libc_malloc(std::size_t size);
extern "C" void *__libc_calloc(std::size_t nmemb, std::size_t size);
// NOLINTEND(bugprone-reserved-identifier)
extern "C" void *malloc(std::size_t size) { return ++allocations, __libc_malloc(size); }
extern "C" void *calloc(std::size_t nmemb, std::size_t size)
{
    return ++allocations, __libc_calloc(nmemb, size);
}
#endif

extern "C" int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    static auto *const real =
        reinterpret_cast<int (*)(pthread_mutex_t *)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
    ++locks;
    return real(mutex);
}

extern "C" ssize_t recvmsg(int fd, msghdr *message, int flags)
{
    static auto *const real =
        reinterpret_cast<ssize_t (*)(int, msghdr *, int)>(dlsym(RTLD_NEXT, "recvmsg"));
    ++socket_reads;
    return real(fd, message, flags);
}

TEST(small_messages_take_no_allocation_and_no_lock)
{
    allocations = locks = 0;
    Pair pair;
    pair.shake_hands();
    exchange(pair, 1000);
    CHECK(allocations > 0 && locks > 0); // Setting up shows that both are being counted.

    allocations = locks = 0;
    exchange(pair, rounds);
    const std::pair counted(allocations, locks);
    CHECK(counted == std::pair<std::size_t, std::size_t>(0, 0));
}

ROLE(exchange_between_marks)
{
    Pair pair({.engine = ",yield=0"});
    pair.shake_hands();
    exchange(pair, 1000);
    have_system_calls_counted([&] { exchange(pair, rounds); });
}

TEST(small_messages_take_no_system_call)
{
    const Process process("exchange_between_marks");
    const auto [calls, time] = count_system_calls(process);

    // All that may be left is the slow timer: one look at the sockets a millisecond, each worker.
    const auto ticks = 2 * (time / std::chrono::milliseconds(1) + 1);
    std::printf(" %zu calls for %zu messages ", calls.empty() ? 0 : calls.begin()->second,
                rounds * messages_per_round);
    CHECK(calls.size() <= 1);
    CHECK(calls.empty() ||
          calls.begin()->second <= std::min(static_cast<std::size_t>(ticks), rounds / 4));
}

TEST(few_polls_read_the_socket_of_a_quiet_peer_but_each_does_after_a_pause)
{
    Pair pair({.engine = ",yield=0", .devices = {"weft_udp0"}});
    const auto reads_in = [&](std::size_t polls) {
        socket_reads = 0;
        for (; polls > 0; --polls)
            pair.a.endpoint.poll({});
        return socket_reads;
    };
    pair.shake_hands();
    for (int round = 0; round < 20; ++round) {
        poll_until([&] { return reads_in(20'000) < 5000; });
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        CHECK(reads_in(1) != 0);
    }
    pair.a.recv({});
    pair.b.send(pair.to_a, {}, {.flags = WEFT_QUIET});
    pair.a.expect();
}
