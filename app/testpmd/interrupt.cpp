// SPDX-License-Identifier: BSD-3-Clause
#include "interrupt.hpp"

#include <atomic>
#include <chrono>
#include <csignal>

namespace testpmd {
namespace {

using SignalTime = std::chrono::steady_clock::time_point;
std::atomic<SignalTime> first_interrupt;
static_assert(decltype(first_interrupt)::is_always_lock_free);

void note_interrupt(int number)
{
    const SignalTime now = std::chrono::steady_clock::now();
    SignalTime first{};
    // timeout(1) sends two at once.
    if (first_interrupt.compare_exchange_strong(first, now) ||
        now - first < std::chrono::seconds(1))
        return;
    std::signal(number, SIG_DFL);
    std::raise(number);
}

void handle_interrupts(void (*handler)(int))
{
    std::signal(SIGINT, handler);
    std::signal(SIGTERM, handler);
}

} // namespace

void catch_interrupts() { handle_interrupts(note_interrupt); }
void ignore_interrupts() { handle_interrupts(SIG_IGN); }
bool interrupted() { return first_interrupt.load() != SignalTime{}; }

} // namespace testpmd
