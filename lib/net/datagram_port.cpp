// SPDX-License-Identifier: BSD-3-Clause
#include "net/datagram_port.hpp"

#include "runtime/log.hpp"

namespace weft::net {
namespace {

using wire::DatagramHeader;

Bytes associated_data(const DatagramHeader &header)
{
    return wire::bytes_of(header).first(offsetof(DatagramHeader, tag));
}

} // namespace

void DatagramPort::deliver_to(EndpointIndex local, link::DatagramSink *sink)
{
    if (sink)
        sinks_[local] = sink;
    else
        sinks_.erase(local);
    in_use_ &= !sinks_.empty();
}

Result<std::size_t> DatagramPort::route(const Address &remote)
{
    const Result<std::size_t> longest =
        link_.io.route(link_.io.destination(remote.ip), remote.port);
    if (!longest)
        return longest.error();
    if (const Result<DerivedKeys> &keys = link_.key.load(); !keys)
        return keys.error();
    return std::clamp(*longest, min_datagram, max_datagram) - sizeof(DatagramHeader);
}

bool DatagramPort::send(EndpointIndex local, const Address &remote, Bytes packet)
{
    in_use_ = true;
    if (sent_ == 0 || sent_ >= link_.options.key_lifetime) {
        sent_ = 0;
        session_ = draw<Session>(link_.options.random);
        sealer_.set_key(key_of(session_));
    }
    DatagramHeader header{
        .number = ++sent_, .session = session_, .from = local, .to = remote.context};
    std::byte *out = link_.staging.get();
    sealer_.begin_sealing(header.number, associated_data(header));
    sealer_.update(packet, out + sizeof header);
    header.tag = sealer_.end_sealing();
    wire::Writer(out).put(header);
    return link_.io.send_alone(
        {.remote = link_.io.destination(remote.ip), .local = {}, .port = remote.port},
        {out, sizeof header + packet.size()});
}

DatagramPort::Sender *DatagramPort::find(const Session &session)
{
    for (auto *senders : {&recent_, &older_})
        if (const auto found = senders->find(session); found != senders->end())
            return &found->second;
    return nullptr;
}

void DatagramPort::remember(const Session &session, const Sender &sender)
{
    recent_.insert_or_assign(session, sender);
    if (recent_.size() >= remembered)
        older_ = std::exchange(recent_, {});
}

void DatagramPort::on_arrival(const Arrival &arrival)
{
    Counters::Drops &dropped = link_.counters.dropped;
    wire::Reader in(arrival.bytes);
    const auto header = in.get<DatagramHeader>();
    const Address from{{}, arrival.path.remote, arrival.path.port, header.from};
    const auto sink = sinks_.find(header.to);
    if (!in.ok() || header.magic != DatagramHeader{}.magic) {
        ++dropped.malformed;
        return;
    }
    if (header.version != wire::network_version || !link_.key.last())
        return refuse(from, header.version);
    if (sink == sinks_.end()) {
        ++dropped.refused;
        return;
    }

    const Sender *known = find(header.session);
    Sender sender = known ? *known : Sender{key_of(header.session)};
    if (!sender.numbers.is_new(header.number)) {
        ++dropped.duplicate;
        return;
    }
    if (std::exchange(opener_session_, std::nullopt) != header.session)
        opener_.set_key(sender.key);
    opener_session_ = header.session;
    const MutableBytes plain(link_.plain(), in.rest().size());
    opener_.begin_opening(header.number, associated_data(header));
    opener_.update(in.rest(), plain.data());
    if (!opener_.end_opening(header.tag)) {
        // A sender that has had the key before has not lost it.
        return known ? void(++dropped.unauthentic) : refuse(from, header.version);
    }
    sender.numbers.add(header.number);
    remember(header.session, sender);
    in_use_ = true;
    sink->second->on_packet(from, plain);
}

void DatagramPort::refuse(const Address &sender, std::uint8_t version)
{
    static const Log log("net");
    ++link_.counters.dropped.refused;
    if (!link_.warnings.allows(link_.clock.now()))
        return;
    if (version != wire::network_version)
        log.warning("dropped a datagram from {}: it has another wire version; run the same release "
                    "of Weft on both",
                    to_string(sender));
    else if (link_.key.last())
        log.warning("dropped a datagram from {}: {}", to_string(sender),
                    link_.key.explain_mismatch());
    else if (const Result<DerivedKeys> &keys = link_.key.load(); !keys)
        log.warning("dropped a datagram from {}: {}", to_string(sender), keys.error().message);
}

} // namespace weft::net
