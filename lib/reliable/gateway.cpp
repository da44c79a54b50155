// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/gateway.hpp"

namespace weft::reliable {

Gateway::Gateway(std::unique_ptr<Port> port, Buffers &buffers, Counters &counters)
    : port_(std::move(port)), traits_(port_->traits()), buffers_(buffers), counters_(counters)
{
}

Result<std::size_t> Gateway::route(const Ip &remote, std::uint16_t port)
{
    Result<std::size_t> longest = port_->route(remote);
    if (!longest && remote == traits_.ip && port == traits_.port)
        return ethernet_datagram;
    return longest;
}

bool Gateway::send(const Path &path, const wire::PacketHeader &header, Bytes payload)
{
    std::array<std::byte, max_datagram> storage;
    const MutableBytes datagram(
        storage.data(), wire::Writer(storage.data()).put(header).put_bytes(payload).position());
    if (header.flags & wire::PacketHeader::checksummed)
        wire::write_checksum(datagram);
    const Bytes one[] = {datagram};
    return send(path, one) == 1;
}

bool Gateway::send_padded(const Path &path, const wire::PacketHeader &header, std::size_t length)
{
    static constexpr std::array<std::byte, max_datagram> padding{};
    return send(path, header, Bytes(padding).first(length - sizeof header));
}

void Gateway::send(const Path &path, wire::Greeting greeting)
{
    const MutableBytes datagram = std::as_writable_bytes(std::span(&greeting, 1));
    wire::write_checksum(datagram);
    const Bytes one[] = {datagram};
    send(path, one);
}

void Gateway::send_reset(const Path &path, wire::ConnectionId ours)
{
    send(path, wire::PacketHeader{.type = wire::PacketType::reset,
                                  .flags = wire::PacketHeader::checksummed,
                                  .connection = ours});
}

std::size_t Gateway::loop(std::span<const Bytes> datagrams)
{
    for (const Bytes datagram : datagrams) {
        if (Buffer *copy = buffers_.take(datagram.size())) {
            copy->assign(datagram);
            looped_.push_back(*copy);
        }
    }
    return datagrams.size();
}

// Takes turns with the port, so that neither can starve the other.
std::size_t Gateway::receive_looped(std::span<Arrival> burst)
{
    std::size_t count = 0;
    if (!lent_.empty()) {
        buffers_.give_back(lent_);
        if (count = port_->receive(burst); count > 0)
            return count;
    }
    for (; has_looped() && count < burst.size(); ++count) {
        Buffer &datagram = *looped_.pop_front();
        lent_.push_back(datagram);
        burst[count] = {datagram.bytes(), {traits_.ip, traits_.ip, traits_.port}};
    }
    return count;
}

} // namespace weft::reliable
