// SPDX-License-Identifier: BSD-3-Clause
// The datagrams in a TCP stream, however the kernel cuts its bytes.
#include "target.hpp"
#include "tcp/stream.hpp"
#include "wire/bytes.hpp"

#include <sys/socket.h>

namespace weft::fuzz {
namespace {

using tcp::Length;
using tcp::Stream;

/// How many bytes at the start are whole datagrams.
std::size_t length_of_datagrams(Bytes bytes)
{
    std::size_t whole = 0;
    while (bytes.size() - whole >= sizeof(Length)) {
        const auto length = wire::load_once<Length>(&bytes[whole]);
        if (length == 0 || length > net::max_datagram ||
            length > bytes.size() - whole - sizeof length)
            break;
        whole += sizeof length + length;
    }
    return whole;
}

std::array<Descriptor, 2> connected_sockets(int send_buffer)
{
    std::array<int, 2> ends{};
    EXPECT(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
    EXPECT(setsockopt(ends[0], SOL_SOCKET, SO_SNDBUF, &send_buffer, sizeof send_buffer) == 0);
    return {Descriptor(ends[0]), Descriptor(ends[1])};
}

class StreamPair {
public:
    explicit StreamPair(std::array<Descriptor, 2> sockets)
        : sender_(std::move(sockets[0]), {}), receiver_(std::move(sockets[1]), {})
    {
    }

    void send_datagrams(Input &input)
    {
        std::vector<std::byte> source(2 * net::max_datagram);
        std::ranges::generate(source, [&] { return std::byte(++next_byte_ % 251); });
        const std::size_t length = 1 + input.number() % net::max_datagram;
        const std::size_t head = input.number() % (length + 1);
        std::vector<net::Datagram> burst;
        for (std::size_t at = input.get() % 80U; at != 0; --at)
            burst.push_back({Bytes(source).subspan(at, head), Bytes(source).last(length - head)});

        for (const net::Datagram &taken : std::span(burst).first(sender_.send(burst))) {
            const auto prefix = static_cast<Length>(length);
            for (const Bytes part :
                 {Bytes(std::as_bytes(std::span(&prefix, 1))), taken.head, taken.tail})
                written_.insert(written_.end(), part.begin(), part.end());
        }
    }

    /// As a peer that is broken, or another program.
    void send_any_bytes(Input &input)
    {
        const Bytes bytes = input.bytes(input.get());
        if (!sender_.has_unsent() && !bytes.empty() &&
            send(sender_.socket().get(), bytes.data(), bytes.size(), 0) == std::ssize(bytes))
            written_.insert(written_.end(), bytes.begin(), bytes.end());
    }

    /// The room always holds the longest datagram, as the port's does.
    void receive(std::size_t spare_room)
    {
        sender_.flush();
        if (receiver_.has_ended)
            return;
        std::vector<std::byte> room(sizeof(Length) + net::max_datagram + spare_room);
        const Bytes train = receiver_.receive(room);
        EXPECT(length_of_datagrams(train) == train.size());
        EXPECT(train.size() <= written_.size() - received_);
        EXPECT(std::ranges::equal(train, Bytes(written_).subspan(received_, train.size())));
        received_ += train.size();
    }

    void expect_all_to_arrive()
    {
        const auto is_readable = [&] {
            std::byte first{};
            return recv(receiver_.socket().get(), &first, 1, MSG_PEEK) == 1;
        };
        while (!receiver_.has_ended && (sender_.has_unsent() || is_readable()))
            receive(Stream::most_bytes);
        EXPECT(received_ == length_of_datagrams(written_));
        EXPECT(receiver_.has_ended == receiver_.is_foreign);
        EXPECT(!receiver_.is_foreign || received_ < written_.size());
    }

private:
    Stream sender_;
    Stream receiver_;
    std::vector<std::byte> written_;
    std::size_t received_ = 0;
    std::size_t next_byte_ = 0;
};

void fuzz_streams(Input input)
{
    StreamPair pair(connected_sockets(input.get() << 9));
    for (int steps = 0; steps < 32 && !input.empty(); ++steps) {
        if (const unsigned choice = input.get() % 3; choice == 0)
            pair.send_datagrams(input);
        else if (choice == 1)
            pair.send_any_bytes(input);
        else
            pair.receive(input.number() % Stream::most_bytes);
    }
    pair.expect_all_to_arrive();
}

const Registration streams("streams", fuzz_streams);

} // namespace
} // namespace weft::fuzz
