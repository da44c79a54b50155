// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/memif_socket.hpp"

#include "runtime/text.hpp"
#include "wire/bytes.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

namespace weft::ethdev::memif {
namespace {

constexpr int socket_flags = SOCK_NONBLOCK | SOCK_CLOEXEC;

/// `join` is bind or connect.
Descriptor open_socket(const SocketName &name, int (*join)(int, const sockaddr *, socklen_t))
{
    sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
    const std::size_t length =
        name.text.copy(&address.sun_path[name.is_abstract ? 1 : 0], sizeof address.sun_path - 1);
    const auto size = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + length);
    Descriptor made = Descriptor::open(socket, AF_UNIX, SOCK_SEQPACKET | socket_flags, 0);
    if (made && join(made.get(), reinterpret_cast<const sockaddr *>(&address), size) != 0)
        return {};
    return made;
}

/// What sendmsg and recvmsg take, with room for exactly one descriptor.
struct MessageHeader : msghdr {
    explicit MessageHeader(ControlMessage &message)
        : msghdr{}, part{message.bytes.data(), message.bytes.size()}
    {
        msg_iov = &part;
        msg_iovlen = 1;
        msg_control = control.data();
        msg_controllen = control.size();
    }

    iovec part;
    alignas(cmsghdr) std::array<std::byte, CMSG_LEN(sizeof(int))> control{};
};

} // namespace

Descriptor connect_to(const SocketName &name) { return open_socket(name, connect); }

Descriptor accept_from(const Descriptor &listener)
{
    Descriptor taken = Descriptor::open(accept4, listener.get(), nullptr, nullptr, socket_flags);
    // net_memif's listener asks for credentials, which would take the room of a descriptor.
    const int off = 0;
    if (taken)
        setsockopt(taken.get(), SOL_SOCKET, SO_PASSCRED, &off, sizeof off);
    return taken;
}

bool leads_to_this_process(const Descriptor &connection)
{
    ucred peer{};
    socklen_t size = sizeof peer;
    return getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
           peer.pid == getpid();
}

Result<PrivateSocket> PrivateSocket::open()
{
    const char *given = secure_getenv("TMPDIR");
    const std::string parent = given && *given ? given : "/tmp";
    std::string folder = parent + "/weft-XXXXXX";
    std::string path = folder + "/s";
    if (path.size() >= sizeof sockaddr_un::sun_path || !mkdtemp(folder.data()))
        return make_error(WEFT_ERR_RESOURCE,
                          "cannot make a memif port's private socket in {}; set TMPDIR to a "
                          "writable folder with a short name",
                          quote(parent));
    folder.copy(path.data(), folder.size());

    PrivateSocket made{open_socket({path}, bind), {}};
    if (made.listener && listen(made.listener.get(), SOMAXCONN) == 0)
        made.file = Descriptor::open(::open, path.c_str(), O_PATH | O_CLOEXEC);
    const int code = errno;
    unlink(path.c_str());
    rmdir(folder.c_str());
    if (!made.file)
        return system_error("open a memif port's private socket", code);
    return made;
}

SocketName PrivateSocket::name() const { return {fmt::format("/proc/self/fd/{}", file.get())}; }

ControlMessage::Outcome ControlMessage::receive(const Descriptor &connection)
{
    MessageHeader header(*this);
    const ForkBarrier barrier;
    const ssize_t length = recvmsg(connection.get(), &header, MSG_CMSG_CLOEXEC | MSG_TRUNC);
    if (length < 0)
        return errno == EAGAIN ? Outcome::nothing : Outcome::hang_up;
    if (const cmsghdr *first = CMSG_FIRSTHDR(&header); first && first->cmsg_type == SCM_RIGHTS)
        attached = Descriptor(wire::load_once<int>(&header.control[CMSG_LEN(0)]));
    return length == std::ssize(bytes) ? Outcome::message : Outcome::hang_up;
}

bool ControlMessage::send(const Descriptor &connection)
{
    MessageHeader header(*this);
    cmsghdr rights{};
    rights.cmsg_len = header.control.size();
    rights.cmsg_level = SOL_SOCKET;
    rights.cmsg_type = SCM_RIGHTS;
    const int number = attached.get();
    std::memcpy(header.control.data(), &rights, sizeof rights);
    std::memcpy(&header.control[CMSG_LEN(0)], &number, sizeof number);
    if (!attached)
        header.msg_controllen = 0;
    return sendmsg(connection.get(), &header, MSG_NOSIGNAL) == std::ssize(bytes);
}

ControlMessage::Type ControlMessage::type() const { return wire::load_once<Type>(bytes.data()); }

std::uint32_t ControlMessage::id() const
{
    constexpr std::size_t after_type_and_version = 4;
    return wire::load_once<std::uint32_t>(&bytes[after_type_and_version]);
}

} // namespace weft::ethdev::memif
