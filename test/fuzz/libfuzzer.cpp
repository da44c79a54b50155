// SPDX-License-Identifier: BSD-3-Clause
// Gives libFuzzer the target WEFT_FUZZ_TARGET, for WEFT_FUZZ_SECONDS of CPU time if that is set.
#include "sandbox.hpp"
#include "target.hpp"

#include <csignal>
#include <ctime>

using namespace weft::fuzz;

namespace {

Target chosen;

/// libFuzzer's own limit is in wall time, which says little on a busy machine.
void stop_after(std::time_t cpu_seconds)
{
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGUSR1; // It prints its totals, and exits.
    const itimerspec when{.it_interval = {}, .it_value = {cpu_seconds, 0}};
    timer_t timer{};
    EXPECT(timer_create(CLOCK_PROCESS_CPUTIME_ID, &event, &timer) == 0);
    EXPECT(timer_settime(timer, 0, &when, nullptr) == 0);
}

} // namespace

extern "C" int LLVMFuzzerInitialize(int * /*argc*/, char *** /*argv*/)
{
    const char *name = std::getenv("WEFT_FUZZ_TARGET");
    const auto found = targets().find(name ? name : "");
    expect(found != targets().end(), "WEFT_FUZZ_TARGET names a target");
    chosen = found->second;
    leave_the_network();
    if (const char *seconds = std::getenv("WEFT_FUZZ_SECONDS"))
        stop_after(std::strtol(seconds, nullptr, 10));
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t *bytes, std::size_t size)
{
    chosen(Input(std::as_bytes(std::span(bytes, size))));
    return 0;
}
