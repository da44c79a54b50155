// SPDX-License-Identifier: BSD-3-Clause
#include "tcp/stream.hpp"

#include "wire/bytes.hpp"

#include <netinet/tcp.h>
#include <sys/uio.h>

namespace weft::tcp {
namespace {

constexpr std::size_t longest_burst = 64;

iovec vector_of(Bytes bytes) { return {const_cast<std::byte *>(bytes.data()), bytes.size()}; }

} // namespace

Stream::Stream(Descriptor socket, const net::FourTuple &addresses)
    : tuple(addresses), socket_(std::move(socket))
{
    unsent_.reserve(most_bytes);
    partial_.reserve(sizeof(Length) + net::max_datagram);
    const int yes = 1;
    setsockopt(socket_.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes);
    tuple.local = sockets::name_of(socket_).ip();
}

bool Stream::is_connected() const
{
    sockets::SocketAddress peer;
    socklen_t size = sizeof peer;
    return getpeername(socket_.get(), &peer.any, &size) == 0;
}

std::size_t Stream::send(std::span<const net::Datagram> datagrams)
{
    flush();
    if (has_unsent())
        return 0;
    std::array<Length, longest_burst> lengths;
    std::array<iovec, 3 * longest_burst> vectors;
    std::size_t count = 0;
    for (std::size_t bytes = 0; count < std::min(datagrams.size(), longest_burst); ++count) {
        const net::Datagram &datagram = datagrams[count];
        bytes += sizeof(Length) + datagram.size();
        if (bytes > most_bytes)
            break;
        lengths[count] = static_cast<Length>(datagram.size());
        vectors[3 * count] = {&lengths[count], sizeof(Length)};
        vectors[3 * count + 1] = vector_of(datagram.head);
        vectors[3 * count + 2] = vector_of(datagram.tail);
    }
    const msghdr message{nullptr, 0, vectors.data(), 3 * count, nullptr, 0, 0};
    const ssize_t sent = sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
    // receive() finds an error too, after the peer's last words.
    if (sent < 0 && errno != EAGAIN)
        return count;
    auto skipped = static_cast<std::size_t>(std::max<ssize_t>(sent, 0));
    for (const iovec &vector : std::span(vectors).first(3 * count)) {
        const Bytes rest = Bytes(static_cast<const std::byte *>(vector.iov_base), vector.iov_len)
                               .subspan(std::min(skipped, vector.iov_len));
        skipped -= vector.iov_len - rest.size();
        unsent_.insert(unsent_.end(), rest.begin(), rest.end());
    }
    return count;
}

void Stream::flush()
{
    if (unsent_.empty())
        return;
    const ssize_t sent = ::send(socket_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
    if (sent >= 0)
        unsent_.erase(unsent_.begin(), unsent_.begin() + sent);
    else if (errno != EAGAIN)
        unsent_.clear();
}

Bytes Stream::receive(MutableBytes room)
{
    const std::size_t kept = partial_.size();
    const ssize_t length = recv(socket_.get(), &room[kept], room.size() - kept, 0);
    if (length <= 0) {
        has_ended = length == 0 || (errno != EAGAIN && errno != EINTR);
        return {};
    }
    std::ranges::copy(partial_, room.begin());
    const Bytes bytes = room.first(kept + static_cast<std::size_t>(length));
    std::size_t whole = 0;
    while (bytes.size() - whole >= sizeof(Length)) {
        const auto next = wire::load_once<Length>(&bytes[whole]);
        if (next == 0 || next > net::max_datagram) {
            has_ended = is_foreign = true;
            return bytes.first(whole);
        }
        if (bytes.size() - whole - sizeof next < next)
            break;
        whole += sizeof next + next;
        has_received = true;
    }
    partial_.assign(bytes.begin() + static_cast<std::ptrdiff_t>(whole), bytes.end());
    return bytes.first(whole);
}

} // namespace weft::tcp
