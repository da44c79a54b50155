// SPDX-License-Identifier: BSD-3-Clause
#include "shm/socket.hpp"

#include "runtime/text.hpp"
#include "runtime/valgrind.hpp"

#include <poll.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

namespace weft::shm {
namespace {

constexpr std::size_t max_descriptors = 8;
constexpr std::size_t max_message = 1024;

union ControlBuffer {
    cmsghdr header;
    char bytes[CMSG_SPACE(max_descriptors * sizeof(int))];
};

/// Makes a socket, and binds or connects it. On failure errno says why.
Descriptor open_at(const std::string &name, int (*attach)(int, const sockaddr *, socklen_t),
                   int type = SOCK_SEQPACKET)
{
    sockaddr_un address{};
    address.sun_family = AF_UNIX;
    const std::size_t start = name.starts_with('/') ? 0 : 1;
    const std::size_t length =
        start + name.copy(address.sun_path + start, sizeof address.sun_path - start);
    Descriptor made = Descriptor::open(socket, AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (made && attach(made.get(), reinterpret_cast<const sockaddr *>(&address),
                       static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + length)) != 0)
        return {};
    return made;
}

} // namespace

BoundSocket::~BoundSocket()
{
    if (socket_ && !socket_.is_inherited() && !path_.empty())
        unlink(path_.c_str());
}

Descriptor bind_at(const std::string &name) { return open_at(name, bind); }

Result<Descriptor> bind_socket(const std::string &name)
{
    Descriptor bound = bind_at(name);
    if (bound)
        return bound;
    Error error = system_error("open a local socket", errno);
    error.status = errno == EADDRINUSE ? WEFT_ERR_ADDRESS_IN_USE : error.status;
    return error;
}

int probe_socket(const std::string &path)
{
    // The kernel compares the types only once it has found a socket.
    return open_at(path, connect, SOCK_DGRAM) || errno == EPROTOTYPE ? 0 : errno;
}

Result<Descriptor> dial_socket(const std::string &name)
{
    Descriptor connected = open_at(name, connect);
    if (connected || errno == ECONNREFUSED || errno == ENOENT || errno == EAGAIN)
        return connected;
    return system_error("open a local socket", errno);
}

ucred credentials_of(const Descriptor &socket)
{
    ucred peer{0, static_cast<uid_t>(-1), static_cast<gid_t>(-1)};
    socklen_t length = sizeof peer;
    getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &length);
    return peer;
}

Descriptor watch_process(pid_t process)
{
    if (runs_under_valgrind()) { // It would complain of a call that it does not know.
        errno = ENOSYS;
        return {};
    }
    return Descriptor::open(syscall, SYS_pidfd_open, process, 0);
}

bool has_left(int socket, int process)
{
    pollfd asked[] = {{socket, POLLRDHUP, 0}, {process, POLLIN, 0}};
    int found = 0;
    while ((found = poll(asked, std::size(asked), 0)) < 0 && errno == EINTR) {
    }
    return found != 0;
}

void send_wakeup(const Descriptor &socket) { send(socket.get(), "", 1, MSG_NOSIGNAL); }

int send_message(const Descriptor &socket, Bytes bytes, std::span<const int> descriptors)
{
    iovec part{const_cast<std::byte *>(bytes.data()), bytes.size()};
    ControlBuffer control{};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    if (!descriptors.empty()) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(descriptors.size_bytes());
        control.header.cmsg_level = SOL_SOCKET;
        control.header.cmsg_type = SCM_RIGHTS;
        control.header.cmsg_len = CMSG_LEN(descriptors.size_bytes());
        std::memcpy(control.bytes + CMSG_LEN(0), descriptors.data(), descriptors.size_bytes());
    }
    return sendmsg(socket.get(), &message, MSG_NOSIGNAL) < 0 ? errno : 0;
}

Result<SocketMessage> peek_message(const Descriptor &socket)
{
    SocketMessage peeked;
    peeked.bytes.resize(max_message);
    // Once descriptors have come, a lack of memory must not leak them.
    peeked.descriptors.reserve(max_descriptors);
    iovec part{peeked.bytes.data(), peeked.bytes.size()};
    ControlBuffer control{};
    msghdr message{};
    message.msg_iov = &part;
    message.msg_iovlen = 1;
    message.msg_control = &control;
    message.msg_controllen = sizeof control;

    // A peer that left without reading ours causes one ECONNRESET, ahead of what it had sent.
    const ForkBarrier barrier;
    occupy_standard_streams();
    ssize_t length = 0;
    while ((length = recvmsg(socket.get(), &message, MSG_PEEK | MSG_CMSG_CLOEXEC)) < 0)
        if (errno != ECONNRESET && errno != EINTR)
            return SocketMessage{};
    peeked.bytes.resize(static_cast<std::size_t>(length));

    if (message.msg_controllen != 0 && control.header.cmsg_type == SCM_RIGHTS) {
        for (std::size_t at = CMSG_LEN(0); at < control.header.cmsg_len; at += sizeof(int)) {
            int received = -1;
            std::memcpy(&received, control.bytes + at, sizeof received);
            peeked.descriptors.emplace_back(received);
        }
    }
    const bool is_cut =
        (message.msg_flags & MSG_CTRUNC) != 0 && peeked.descriptors.size() < max_descriptors;
    if (is_cut || !std::ranges::all_of(peeked.descriptors, &Descriptor::operator bool))
        return system_error("accept a local peer", EMFILE);
    return peeked;
}

void drop_message(const Descriptor &socket)
{
    std::byte ignored;
    while (recv(socket.get(), &ignored, 1, 0) < 0 && (errno == ECONNRESET || errno == EINTR)) {
    }
}

} // namespace weft::shm
