// SPDX-License-Identifier: BSD-3-Clause
#include "sim/seeds.hpp"

#include "runtime/text.hpp"
#include "support/test.hpp"

#include <CUnit/CUnit.h>
#include <CUnit/TestRun.h>
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>

// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::weak]] void __sanitizer_set_death_callback(void (*callback)());

namespace weft::sim {
namespace {

/// Composed beforehand, since a signal handler prints it too.
std::string replay_advice;

void print_replay_advice()
{
    [[maybe_unused]] const ssize_t written =
        write(STDERR_FILENO, replay_advice.data(), replay_advice.size());
}

void advise_on_crashes()
{
    const auto advise_and_die = [](int number) {
        print_replay_advice();
        std::signal(number, SIG_DFL);
        std::raise(number);
    };
    // SIGTERM is how Meson ends a test that spins.
    for (const int number : {SIGABRT, SIGTERM})
        std::signal(number, advise_and_die);
    if (test::is_sanitized())
        __sanitizer_set_death_callback(print_replay_advice);
    else
        std::signal(SIGSEGV, advise_and_die);
}

} // namespace

void for_each_seed(std::uint64_t usual_count, const std::function<void(std::uint64_t)> &run)
{
    advise_on_crashes();
    // Or each seed would fault its buffers in anew.
    mallopt(M_MMAP_THRESHOLD, 32 << 20);
    mallopt(M_TRIM_THRESHOLD, 256 << 20);
    const char *asked = std::getenv("WEFT_SIM_SEEDS");
    const std::uint64_t count = asked ? std::strtoull(asked, nullptr, 10) : usual_count;
    for (std::uint64_t seed = test::seed(); seed - test::seed() < count; ++seed) {
        replay_advice = fmt::format(
            "\nSeed {} failed. Replay it with: WEFT_TEST_SEED={} WEFT_SIM_SEEDS=1 {} {}\n", seed,
            seed, program_invocation_name, CU_get_current_test()->pName);
        try {
            run(seed);
        } catch (...) {
            print_replay_advice();
            replay_advice.clear();
            throw;
        }
    }
    replay_advice.clear();
}

} // namespace weft::sim
