// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/eal_dry_run.hpp"

#include "runtime/descriptor.hpp"
#include "runtime/signals.hpp"

#include <fcntl.h>
#include <poll.h>
#include <rte_eal.h>
#include <rte_lcore.h>
#include <rte_log.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

namespace weft {
namespace {

/// Exits with the number of lcores.
[[noreturn]] void read_options(std::vector<char *> &argv, int unwritable, int log)
{
    dup2(unwritable, STDOUT_FILENO);
    dup2(log, STDERR_FILENO);
    rte_openlog_stream(stderr);
    std::atexit([] { _exit(0); }); // Before the program's own handlers, should EAL call exit.
    rte_eal_init(static_cast<int>(argv.size() - 1), argv.data());
    _exit(static_cast<int>(std::min(rte_lcore_count(), 255U)));
}

/// The copy has one thread, and waits for ever if another held a lock of libc's.
std::string read_until_exit(const Descriptor &log)
{
    constexpr int patience_ms = 5000;
    std::string text;
    std::array<char, 1024> piece{};
    for (pollfd readable{log.get(), POLLIN, 0}; poll(&readable, 1, patience_ms) == 1;) {
        const ssize_t length = read(log.get(), piece.data(), piece.size());
        if (length <= 0)
            break;
        text.append(piece.data(), static_cast<std::size_t>(length));
    }
    return text;
}

} // namespace

EalDryRun EalDryRun::of(std::vector<char *> argv)
{
    // Loading drivers is EAL's first step after its options. With this one it stops there.
    char no_driver[] = "-d/dev/null/none";
    argv.insert(argv.begin() + 1, no_driver);
    argv.push_back(nullptr);

    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0)
        return {};
    const Descriptor reading(ends[0]);
    Descriptor writing(ends[1]);
    const BlockedSignals blocked;
    // Unlike fork(), this runs none of the program's handlers, and sends it no SIGCHLD.
    const auto copy = static_cast<pid_t>(syscall(SYS_clone, 0, 0, 0, 0, 0));
    if (copy == 0)
        read_options(argv, reading.get(), writing.get());
    if (copy < 0)
        return {};
    writing = {};
    const std::string log = read_until_exit(reading);
    kill(copy, SIGKILL);
    int status = 0;
    waitpid(copy, &status, static_cast<int>(__WCLONE));
    if (log.find("command line") != std::string::npos)
        return {.complaint = log};
    return {.complaint = {},
            .lcores = WIFEXITED(status) ? std::max<std::size_t>(WEXITSTATUS(status), 1) : 1};
}

} // namespace weft
