// SPDX-License-Identifier: BSD-3-Clause
#include "interceptor.hpp"

#include "net/greetings.hpp"
#include "target.hpp"

namespace weft::fuzz {
namespace {

using wire::DatagramHeader;
using wire::Greeting;
using wire::Offer;
using wire::PacketHeader;
using wire::PacketType;

constexpr net::Key interceptors_ephemeral = {std::byte{8}};

template <typename T>
MutableBytes writable(T &value)
{
    return std::as_writable_bytes(std::span(&value, 1));
}

template <typename T>
T masked(T value, Bytes mask)
{
    std::ranges::transform(writable(value), mask, writable(value).begin(), std::bit_xor());
    return value;
}

/// It agrees with the Offer, unless the mask says otherwise.
Greeting greeting_for(const Offer &offer, Greeting greeting, const GreetingMask &mask)
{
    greeting.sender = offer.connection;
    greeting.worker = offer.worker;
    return masked(greeting, mask.greeting);
}

std::uint64_t nonce_for(const PacketHeader &header)
{
    return std::uint64_t{header.path} << 56 | header.number;
}

Bytes before_tag(const DatagramHeader &header)
{
    return wire::bytes_of(header).first(offsetof(DatagramHeader, tag));
}

} // namespace

std::size_t control_offset(const PacketHeader &header)
{
    if ((header.flags & PacketHeader::encrypted) != 0)
        return sizeof header + sizeof(wire::Tag);
    return sizeof header +
           ((header.flags & PacketHeader::checksummed) != 0 ? sizeof(std::uint32_t) : 0);
}

void mend_greeting_checksum(MutableBytes datagram)
{
    if (wire::decode_greeting(datagram))
        wire::Writer(&datagram[offsetof(Greeting, checksum)])
            .put(wire::greeting_checksum(datagram));
}

const net::Key &Interceptor::KeyChain::near(unsigned epoch)
{
    constexpr std::size_t epochs = 256;
    const std::size_t oldest = keys_.size() - std::min(keys_.size(), epochs / 2);
    const std::size_t wanted = oldest + (epoch - oldest) % epochs;
    while (keys_.size() <= wanted) {
        net::Cipher cipher;
        cipher.set_key(keys_.back());
        keys_.push_back(cipher.next_key());
    }
    return keys_[wanted];
}

void Interceptor::begin()
{
    handshakes_.clear();
    directions_.clear();
    ++scenes_;
}

bool Interceptor::open(MutableBytes datagram, const GreetingMask &mask)
{
    switch (PacketType(datagram.front())) {
    case PacketType::datagram:
        return open_unconnected(datagram);
    case PacketType::join:
        return relay_join(datagram, mask);
    case PacketType::welcome:
        return relay_welcome(datagram, mask);
    default:
        return wire::is_greeting(datagram) || open_packet(datagram);
    }
}

bool Interceptor::relay_join(MutableBytes datagram, const GreetingMask &mask)
{
    const Greeting join = wire::decode_greeting(datagram).value();
    if (!handshakes_.contains(join.sender)) {
        net::Noise as_responder(keys_.handshake, net::Greetings::prologue_of(join));
        Offer offer;
        EXPECT(as_responder.read_first(datagram.subspan(sizeof join), writable(offer)));
        offer = masked(offer, mask.offer);
        net::Noise as_initiator(keys_.handshake,
                                net::Greetings::prologue_of(greeting_for(offer, join, mask)));
        std::vector<std::byte> message =
            as_initiator.write_first(interceptors_ephemeral, wire::bytes_of(offer));
        handshakes_.emplace(join.sender, Handshake{std::move(as_responder), std::move(as_initiator),
                                                   offer, std::move(message)});
    }
    const Handshake &handshake = handshakes_.at(join.sender);
    wire::Writer(datagram.data())
        .put(greeting_for(handshake.offer, join, mask))
        .put_bytes(handshake.message);
    return true;
}

bool Interceptor::relay_welcome(MutableBytes datagram, const GreetingMask &mask)
{
    const Greeting welcome = wire::decode_greeting(datagram).value();
    const auto found = handshakes_.find(welcome.receiver);
    if (found == handshakes_.end())
        return false;
    const Handshake &handshake = found->second;
    Offer offer;
    const std::optional<net::SessionKeys> with_responder =
        handshake.as_initiator.read_second(datagram.subspan(sizeof welcome), writable(offer));
    if (!with_responder)
        return false;
    offer = masked(offer, mask.offer);
    const net::Noise::Reply reply =
        handshake.as_responder.write_second(interceptors_ephemeral, wire::bytes_of(offer)).value();
    directions_[offer.connection] = {KeyChain(reply.keys.receive), KeyChain(with_responder->send)};
    directions_[welcome.receiver] = {KeyChain(with_responder->receive), KeyChain(reply.keys.send)};
    wire::Writer(datagram.data()).put(greeting_for(offer, welcome, mask)).put_bytes(reply.message);
    return true;
}

bool Interceptor::open_packet(MutableBytes datagram)
{
    const PacketHeader header = wire::decode_header(datagram).value();
    if ((header.flags & PacketHeader::encrypted) == 0)
        return true;
    const MutableBytes body = datagram.subspan(control_offset(header));
    cipher_.set_key(directions_[header.connection].opening.near(header.epoch));
    cipher_.begin_opening(nonce_for(header), wire::bytes_of(header));
    cipher_.update(body, body.data());
    return cipher_.end_opening(wire::load_once<wire::Tag>(&datagram[sizeof header]));
}

bool Interceptor::open_unconnected(MutableBytes datagram)
{
    auto header = wire::load_once<DatagramHeader>(datagram.data());
    const MutableBytes body = datagram.subspan(sizeof header);
    cipher_.set_key(hmac(keys_.datagrams, wire::bytes_of(header.session)));
    cipher_.begin_opening(header.number, before_tag(header));
    cipher_.update(body, body.data());
    EXPECT(cipher_.end_opening(header.tag));
    // A link outlasts a scene, and would take a session that it remembers for a replay.
    header.session.random = static_cast<std::uint32_t>(scenes_);
    wire::Writer(datagram.data()).put(header);
    return true;
}

void Interceptor::seal(MutableBytes datagram)
{
    if (wire::decode_greeting(datagram))
        seal_greeting(datagram);
    else if (wire::is_unconnected(datagram) && datagram.size() >= sizeof(DatagramHeader))
        seal_unconnected(datagram);
    else if (const std::optional<PacketHeader> header = wire::decode_header(datagram))
        seal_packet(*header, datagram);
}

void Interceptor::seal_greeting(MutableBytes datagram) const
{
    auto greeting = wire::load_once<Greeting>(datagram.data());
    greeting.checksum = 0;
    greeting.mac = {};
    wire::Writer(datagram.data()).put(greeting);
    wire::Writer(&datagram[offsetof(Greeting, mac)]).put(net::mac(keys_.greetings, datagram));
    mend_greeting_checksum(datagram);
}

void Interceptor::seal_packet(PacketHeader header, MutableBytes datagram)
{
    if (header.type == PacketType::reset || datagram.size() < control_offset(header))
        return;
    const MutableBytes body = datagram.subspan(control_offset(header));
    wire::Writer check(datagram.data() + sizeof header);
    if ((header.flags & PacketHeader::encrypted) != 0) {
        cipher_.set_key(directions_[header.connection].sealing.near(header.epoch));
        cipher_.begin_sealing(nonce_for(header), wire::bytes_of(header));
        cipher_.update(body, body.data());
        check.put(cipher_.end_sealing());
    } else if ((header.flags & PacketHeader::checksummed) != 0) {
        check.put(wire::crc32c({wire::bytes_of(header), body}));
    }
}

void Interceptor::seal_unconnected(MutableBytes datagram)
{
    auto header = wire::load_once<DatagramHeader>(datagram.data());
    const MutableBytes body = datagram.subspan(sizeof header);
    cipher_.set_key(hmac(keys_.datagrams, wire::bytes_of(header.session)));
    cipher_.begin_sealing(header.number, before_tag(header));
    cipher_.update(body, body.data());
    header.tag = cipher_.end_sealing();
    wire::Writer(datagram.data()).put(header);
}

} // namespace weft::fuzz
