// SPDX-License-Identifier: BSD-3-Clause
#include "net/greetings.hpp"

#include "runtime/text.hpp"

namespace weft::net {
namespace {

using wire::Greeting;
using wire::Offer;
using wire::Refusal;

bool is_enough_for(std::uint32_t one, std::uint32_t other)
{
    return (other & Offer::insists) == 0 || (one & Offer::negotiates) != 0;
}

wire::Tag mac_of(const Key &key, Greeting greeting, Bytes rest)
{
    std::array<std::byte, min_datagram> bytes;
    greeting.checksum = 0;
    greeting.mac = {};
    return mac(key,
               {bytes.data(), wire::Writer(bytes.data()).put(greeting).put_bytes(rest).position()});
}

static_assert(sizeof(Greeting) + Noise::overhead + sizeof(Offer) <= min_datagram);

} // namespace

Greetings::Greetings(LinkState &link, const link::Setup &setup) : link_(link)
{
    if (link.ports.any(&Port::Traits::detects_corruption, false))
        features_ |= Offer::checksums;
    if (!link.ports.any(&Port::Traits::is_stream, false))
        features_ |= Offer::only_streams;
    for (std::size_t via = 0; via < link.ports.size(); ++via)
        if (link.ports[via].traits.is_stream && link.ports[via].traits.listens)
            features_ |= Offer::takes_streams;
    if (setup.negotiates)
        features_ |= Offer::negotiates | (setup.falls_back ? 0U : Offer::insists);
    if (!link.options.encrypts)
        features_ |= Offer::unencrypted;
}

std::vector<std::byte> Greetings::build(Greeting greeting, Bytes noise_message) const
{
    greeting.worker = link_.worker;
    greeting.port = link_.ports.number();
    if (const Result<DerivedKeys> &keys = link_.key.last())
        greeting.mac = mac_of(keys->greetings, greeting, noise_message);
    std::vector<std::byte> datagram(sizeof greeting + noise_message.size());
    wire::Writer(datagram.data()).put(greeting).put_bytes(noise_message);
    wire::Writer(&datagram[offsetof(Greeting, checksum)]).put(wire::greeting_checksum(datagram));
    return datagram;
}

bool Greetings::is_authentic(const Greeting &greeting, Bytes datagram) const
{
    const Result<DerivedKeys> &keys = link_.key.last();
    return keys && datagram.size() <= min_datagram &&
           are_equal(greeting.mac,
                     mac_of(keys->greetings, greeting, datagram.subspan(sizeof greeting)));
}

std::vector<std::byte> Greetings::prologue_of(const Greeting &join)
{
    const auto bytes = wire::pack(join.magic, wire::network_version, join.port, join.from, join.to);
    return {bytes.begin(), bytes.end()};
}

Offer Greetings::offer(const Connection::Origin &origin, const FourTuple &tuple)
{
    link_.ports.refresh();
    const Port::Traits &traits = link_.ports.of(tuple).traits;
    return {.connection = origin.id,
            .worker = link_.worker,
            .reset_token = link_.reset_token(origin.id, tuple),
            .features = features_ | (traits.needs_single_datagrams ? Offer::single_datagrams : 0U),
            .first_sequence = origin.first_sequence,
            .max_datagram = origin.max_datagram,
            .queue_depth =
                static_cast<std::uint16_t>(std::min<std::size_t>(traits.queue_depth, UINT16_MAX)),
            .ips = link_.ports.ip_list(link_.ports.local_ip(tuple))};
}

bool Greetings::suits(const Offer &peer) const
{
    return is_enough_for(peer.features, features_) && is_enough_for(features_, peer.features);
}

PacketProtection::Mode Greetings::protection_with(const Offer &peer) const
{
    using enum PacketProtection::Mode;
    if ((features_ & peer.features & Offer::unencrypted) == 0)
        return encrypted;
    return ((features_ | peer.features) & Offer::checksums) != 0 ? checksummed : none;
}

std::string Greetings::explain(Refusal why, const Greeting &peers) const
{
    switch (why) {
    case Refusal::version:
        return fmt::format(
            "it speaks wire version {} and this side {}; run the same release of Weft on both",
            peers.newest_version, wire::network_version);
    case Refusal::job_key:
        return link_.key.explain_mismatch();
    case Refusal::no_key:
        return "it cannot use its job key file, and its log says why; correct that, or give both "
               "sides the same WEFT_JOB_KEY";
    case Refusal::link:
        return (features_ & Offer::insists) != 0
                   ? "it has no RDMA link, and this side has no other; add --vdev=weft_udp0 here"
                   : "it has only an RDMA link, and this side has none; add --vdev=weft_udp0 there";
    default:
        return "it refuses the connection for a reason that this release does not know; see its "
               "log";
    }
}

} // namespace weft::net
