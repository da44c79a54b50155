// SPDX-License-Identifier: BSD-3-Clause
// Parts of a test that run in a process of their own. EAL does not survive a fork, so the test
// program runs itself again.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace weft::test {

using Arguments = std::vector<std::string>;

struct Role {
    Role(const char *name, void (*body)(const Arguments &));
};

/// Runs the role and exits, if this process was started for one.
void play_role_if_asked(int argc, char **argv);

/// In a role: sends one line to the test, or waits for one from it.
void tell_parent(const std::string &line);
std::string hear_parent();
bool parent_has_spoken();

/// Killed when it goes out of scope, or if the test dies.
class Process {
public:
    /// `launcher` is a command that runs the rest of its arguments, such as unshare.
    Process(const std::string &role, const Arguments &arguments = {}, Arguments launcher = {});
    Process(const Process &) = delete;
    Process &operator=(const Process &) = delete;
    ~Process();

    pid_t pid() const { return pid_; }
    void tell(const std::string &line) const;
    std::string hear() const;
    bool has_spoken() const;

    /// Each returns once it has taken effect.
    void kill();
    void stop() const;
    void resume() const;

    bool has_exited();
    /// Waits for it, and fails the test unless its role passed.
    void join();

private:
    pid_t pid_;
    int socket_;
    int status_ = -1;
};

struct SystemCalls {
    std::map<std::uint64_t, std::size_t> by_number;
    std::chrono::nanoseconds time;
};

/// In a role, which ends with it: does the work while the test counts this thread's system calls.
[[noreturn]] void have_system_calls_counted(const std::function<void()> &work);
/// Reading the clock does not count: it is a call only where the kernel offers no vDSO.
SystemCalls count_system_calls(const Process &process);

/// What this process holds now.
std::size_t open_descriptors();
std::size_t resident_bytes();

} // namespace weft::test

#define ROLE(name)                                                                                 \
    static void role_##name(const ::weft::test::Arguments &);                                      \
    static const ::weft::test::Role registration_role_##name(#name, role_##name);                  \
    static void role_##name([[maybe_unused]] const ::weft::test::Arguments &arguments)
