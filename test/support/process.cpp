// SPDX-License-Identifier: BSD-3-Clause
#include "support/process.hpp"

#include "support/test.hpp"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

namespace weft::test {
namespace {

constexpr std::string_view role_option = "--role";

std::map<std::string, void (*)(const Arguments &)> &roles()
{
    static std::map<std::string, void (*)(const Arguments &)> registered;
    return registered;
}

void write_line(int socket, std::string line)
{
    line += '\n';
    CHECK(send(socket, line.data(), line.size(), MSG_NOSIGNAL) > 0);
}

bool is_readable(int socket, int milliseconds)
{
    pollfd asked{socket, POLLIN, 0};
    return poll(&asked, 1, milliseconds) > 0;
}

std::string read_line(int socket)
{
    constexpr int patience_ms = 120'000;
    std::string line;
    for (char letter = 0; letter != '\n'; line += letter)
        require(is_readable(socket, patience_ms) && read(socket, &letter, 1) == 1,
                "the other process ended, or says nothing");
    line.pop_back();
    return line;
}

} // namespace

Role::Role(const char *name, void (*body)(const Arguments &)) { roles()[name] = body; }

void play_role_if_asked(int argc, char **argv)
{
    if (argc < 3 || argv[1] != role_option)
        return;
    roles().at(argv[2])({argv + 3, argv + argc});
    std::exit(EXIT_SUCCESS);
}

void tell_parent(const std::string &line) { write_line(STDIN_FILENO, line); }
std::string hear_parent() { return read_line(STDIN_FILENO); }
bool parent_has_spoken() { return is_readable(STDIN_FILENO, 0); }

Process::Process(const std::string &role, const Arguments &arguments, Arguments launcher)
{
    Arguments command = std::move(launcher);
    command.insert(command.end(), {std::filesystem::read_symlink("/proc/self/exe"),
                                   std::string(role_option), role});
    command.insert(command.end(), arguments.begin(), arguments.end());
    std::vector<char *> argv;
    argv.reserve(command.size() + 1);
    for (std::string &word : command)
        argv.push_back(word.data());
    argv.push_back(nullptr);

    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0);
    socket_ = ends[0];
    pid_ = fork();
    if (pid_ == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(ends[1], STDIN_FILENO);
        execvp(argv[0], argv.data());
        _exit(127);
    }
    close(ends[1]);
    CHECK(pid_ > 0);
}

Process::~Process()
{
    kill();
    close(socket_);
}

void Process::tell(const std::string &line) const { write_line(socket_, line); }
std::string Process::hear() const { return read_line(socket_); }
bool Process::has_spoken() const { return is_readable(socket_, 0); }

void Process::kill()
{
    if (status_ != -1)
        return;
    ::kill(pid_, SIGKILL);
    waitpid(pid_, &status_, 0);
}

void Process::stop() const
{
    ::kill(pid_, SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
}

void Process::resume() const { ::kill(pid_, SIGCONT); }

bool Process::has_exited() { return status_ != -1 || waitpid(pid_, &status_, WNOHANG) == pid_; }

void Process::join()
{
    if (status_ == -1)
        waitpid(pid_, &status_, 0);
    CHECK_EQ(status_, 0);
}

void have_system_calls_counted(const std::function<void()> &work)
{
    prctl(PR_SET_PTRACER, getppid());
    tell_parent("ready");
    hear_parent();
    syscall(SYS_getppid); // It marks the start and the end.
    work();
    syscall(SYS_getppid);
    for (;;)
        pause();
}

SystemCalls count_system_calls(const Process &process)
{
    const pid_t pid = process.pid();
    process.hear();
    if (ptrace(PTRACE_SEIZE, pid, 0, PTRACE_O_TRACESYSGOOD) != 0)
        skip("this host forbids ptrace");
    ptrace(PTRACE_INTERRUPT, pid, 0, 0);
    waitpid(pid, nullptr, 0);
    const auto start = std::chrono::steady_clock::now();
    process.tell("go");

    std::map<std::uint64_t, std::size_t> calls;
    while (calls[SYS_getppid] < 2) {
        int status = 0;
        __ptrace_syscall_info call{};
        CHECK(ptrace(PTRACE_SYSCALL, pid, 0, 0) == 0 && waitpid(pid, &status, 0) == pid &&
              WIFSTOPPED(status));
        ptrace(PTRACE_GET_SYSCALL_INFO, pid, sizeof call, &call);
        if (call.op == PTRACE_SYSCALL_INFO_ENTRY &&
            (calls[SYS_getppid] != 0 || call.entry.nr == SYS_getppid))
            ++calls[call.entry.nr];
    }
    calls.erase(SYS_getppid);
    calls.erase(SYS_clock_gettime);
    return {calls, std::chrono::steady_clock::now() - start};
}

std::size_t open_descriptors()
{
    return static_cast<std::size_t>(
        std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {}));
}

std::size_t resident_bytes()
{
    std::size_t mapped = 0;
    std::size_t resident = 0;
    CHECK(std::ifstream("/proc/self/statm") >> mapped >> resident);
    return resident * static_cast<std::size_t>(getpagesize());
}

} // namespace weft::test
