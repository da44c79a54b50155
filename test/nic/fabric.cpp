// SPDX-License-Identifier: BSD-3-Clause
#include "nic/fabric.hpp"

#include "nic/kernel.hpp"

#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <list>
#include <mutex>
#include <thread>

namespace weft::nic {
namespace {

using namespace std::chrono_literals;

constexpr const char *fabric_variable = "WEFT_NIC_FABRIC";

struct Guest {
    Guest(int connection, pid_t pid) : socket(connection), process(pid) {}

    int socket;
    Process process;
};

struct Fabric {
    int socket = -1; // The host listens on it.
    bool hosting = false;
    std::filesystem::path made; // Removed at exit.

    std::mutex lock; // The host's guards the whole model, and a guest's its socket.
    Process self{0};
    std::list<Guest> guests; // Only the background thread changes it.
    std::atomic<std::size_t> guest_count = 0;
    std::atomic<unsigned> callers = 0;
    std::atomic<bool> stepped = false, called = false;
};

// Never freed: the background thread outlives main().
Fabric *fabric;
std::atomic<bool> joined;

void must(bool worked, const std::string &what)
{
    if (!worked)
        die("cannot " + what + ": " + std::strerror(errno));
}

/// A call on a socket, with its new descriptor beside it.
struct Envelope {
    explicit Envelope(Call &call) : content{&call, sizeof call}
    {
        header.msg_iov = &content;
        header.msg_iovlen = 1;
        header.msg_control = control;
        header.msg_controllen = sizeof control;
    }

    iovec content;
    alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
    msghdr header{};
};

long ask_host(Call call)
{
    Envelope envelope(call);
    cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &call.new_fd, sizeof(int));
    if (call.new_fd < 0)
        envelope.header.msg_controllen = 0;
    long result = 0;
    if (TEMP_FAILURE_RETRY(sendmsg(fabric->socket, &envelope.header, MSG_NOSIGNAL)) < 0 ||
        TEMP_FAILURE_RETRY(recv(fabric->socket, &result, sizeof result, 0)) <= 0)
        die("the process that hosted the cards has ended: start the longest-lived one first");
    return result;
}

/// False if the guest has left.
bool answer(Guest &guest)
{
    Call call{};
    Envelope envelope(call);
    if (recvmsg(guest.socket, &envelope.header, MSG_CMSG_CLOEXEC) != sizeof call)
        return false;
    int fd = -1;
    if (const cmsghdr *rights = CMSG_FIRSTHDR(&envelope.header))
        std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    const long result = serve(guest.process, call, Descriptor(fd, true));
    return send(guest.socket, &result, sizeof result, MSG_NOSIGNAL) > 0;
}

pid_t pid_behind(int socket)
{
    ucred peer{};
    socklen_t size = sizeof peer;
    must(getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0, "identify a process");
    return peer.pid;
}

/// Answers guests for up to `nap`. True if one called.
bool attend(std::chrono::nanoseconds nap)
{
    std::vector<pollfd> sockets{{fabric->socket, POLLIN, 0}};
    for (const Guest &guest : fabric->guests)
        sockets.push_back({guest.socket, POLLIN, 0});
    const timespec timeout{0, nap.count()};
    if (ppoll(sockets.data(), sockets.size(), &timeout, nullptr) <= 0)
        return false;

    const std::lock_guard held(fabric->lock);
    auto guest = fabric->guests.begin();
    for (const pollfd &polled : std::span(sockets).subspan(1)) {
        const auto current = guest++;
        if (polled.revents && !answer(*current)) {
            close(current->socket);
            fabric->guests.erase(current);
        }
    }
    if (sockets[0].revents) {
        const int socket = accept4(fabric->socket, nullptr, nullptr, SOCK_CLOEXEC);
        must(socket >= 0, "admit a process");
        fabric->guests.emplace_back(socket, pid_behind(socket));
    }
    fabric->guest_count = fabric->guests.size();
    return true;
}

[[noreturn]] void run_in_background()
{
    auto last_activity = Clock::now(), last_audit = last_activity;
    for (;;) {
        bool busy = false;
        // It stands back for a test that steps by itself, or that waits for the lock.
        if (!fabric->stepped.exchange(false) && fabric->callers == 0) {
            const std::lock_guard held(fabric->lock);
            busy = run_units(nullptr);
        }
        const auto now = Clock::now();
        if (now - last_audit > 1s) {
            const std::lock_guard held(fabric->lock);
            audit_units();
            last_audit = now;
        }
        const auto nap = now - last_activity < 200ms ? 100us : 1ms;
        if (attend(busy ? 0us : nap) || busy || fabric->called.exchange(false))
            last_activity = now;
    }
}

void start_hosting(const sockaddr_un &address)
{
    unlink(address.sun_path);
    must(bind(fabric->socket, reinterpret_cast<const sockaddr *>(&address), sizeof address) == 0 &&
             listen(fabric->socket, SOMAXCONN) == 0,
         std::string("listen on ") + address.sun_path);
    fabric->hosting = true;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(run_in_background).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void meet_in(const std::filesystem::path &directory)
{
    sockaddr_un address{AF_UNIX, {}};
    const std::string path = directory / "socket";
    if (path.copy(address.sun_path, sizeof address.sun_path - 1) < path.size())
        die(path + " is too long for a socket: set " + fabric_variable + " to a shorter path");
    // Of two that start together, only one may find no host.
    const Descriptor turn(open(directory.c_str(), O_RDONLY | O_CLOEXEC), true);
    must(flock(turn.get(), LOCK_EX) == 0, "lock " + directory.string());
    fabric->socket = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    must(fabric->socket >= 0, "make a socket");
    if (connect(fabric->socket, reinterpret_cast<const sockaddr *>(&address), sizeof address) == 0)
        prctl(PR_SET_PTRACER, pid_behind(fabric->socket)); // Needed only where Yama rules.
    else
        start_hosting(address);
}

std::filesystem::path new_directory(const std::filesystem::path &parent)
{
    std::string name = parent / "weft-nic-XXXXXX";
    must(mkdtemp(name.data()), "make a directory in " + parent.string());
    return name;
}

constinit thread_local unsigned calls_under_way = 0;

struct CallUnderWay {
    CallUnderWay() { ++calls_under_way; }
    ~CallUnderWay() { --calls_under_way; }
};

} // namespace

std::filesystem::path join_fabric()
{
    fabric = new Fabric;
    const char *named = std::getenv(fabric_variable);
    const auto shared = named ? named : new_directory(std::filesystem::temp_directory_path());
    // Inside the shared one, so that it is cleared away even if this process is killed.
    auto own = new_directory(shared);
    fabric->made = named ? own : shared;
    setenv(fabric_variable, shared.c_str(), 1);
    meet_in(shared);
    joined = true;

    pthread_atfork(nullptr, nullptr, [] {
        if (joined.exchange(false))
            close(fabric->socket);
    });
    std::atexit([] {
        std::error_code ignored;
        if (joined)
            std::filesystem::remove_all(fabric->made, ignored);
    });
    return own;
}

bool on_fabric() { return joined; }
bool hosts_fabric() { return joined && fabric->hosting; }
std::size_t guest_count() { return joined ? fabric->guest_count.load() : 0; }

bool is_at_work() { return calls_under_way != 0; }

long perform(const Call &call)
{
    if (!joined)
        return -EACCES; // As the kernel answers a forked child.
    const CallUnderWay noted;
    ++fabric->callers;
    const std::lock_guard held(fabric->lock);
    --fabric->callers;
    if (!fabric->hosting)
        return ask_host(call);
    fabric->called.store(true, std::memory_order_relaxed);
    if (call.type == Call::step)
        fabric->stepped.store(true, std::memory_order_relaxed);
    return serve(fabric->self, call, Descriptor(call.new_fd, false));
}

} // namespace weft::nic
