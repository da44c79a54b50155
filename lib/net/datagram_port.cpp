// SPDX-License-Identifier: BSD-3-Clause
#include "net/datagram_port.hpp"

#include "net/path_finder.hpp"
#include "runtime/log.hpp"
#include "runtime/result.hpp"

namespace weft::net {
namespace {

using wire::DatagramHeader;

using std::chrono::milliseconds;
using std::chrono::seconds;

// A sender's clock may be this far ahead.
constexpr Duration clock_tolerance = seconds(1);
constexpr Duration longest_session = std::chrono::hours(24);

Duration sent_at(const DatagramHeader &header)
{
    return seconds(header.session.began) + milliseconds(header.age_ms);
}

std::uint32_t destination_of(const Ip &ip, std::uint16_t port)
{
    return wire::crc32c({wire::pack(ip, port)});
}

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

Result<link::DatagramRoute> DatagramPort::route(const Address &remote)
{
    const Contact contact = WEFT_TRY(find_contacts(link_, remote, Contacts::best)).front();
    if (contact.tuple.dials)
        return Error{WEFT_ERR_UNREACHABLE, "only TCP leads there, which carries no datagrams"};
    if (const Result<DerivedKeys> &keys = link_.key.load(); !keys)
        return keys.error();
    Address to = remote;
    to.ip = contact.tuple.remote;
    return link::DatagramRoute{to, contact.tuple.via,
                               std::clamp(contact.longest, min_datagram, max_datagram) -
                                   sizeof(DatagramHeader)};
}

void DatagramPort::begin_session(Duration now)
{
    const std::uint64_t drawn = link_.options.random();
    const Session next{.began = static_cast<std::uint32_t>(now / seconds(1)),
                       .ticket = std::max(static_cast<std::uint32_t>(drawn), 1U),
                       .random = static_cast<std::uint32_t>(drawn >> 32)};
    sealer_.set_key(key_of(next));
    last_ticket_ = std::exchange(session_, next).ticket;
    sent_ = 0;
}

bool DatagramPort::send(EndpointIndex local, const link::DatagramRoute &route, Bytes packet)
{
    in_use_ = true;
    const Address &to = route.to;
    const auto known = tickets_.find({to.ip, to.port});
    return send_to(
        {.remote = to.ip, .local = {}, .port = to.port, .via = route.via},
        {.ticket = known == tickets_.end() ? 0 : known->second, .from = local, .to = to.context},
        packet);
}

bool DatagramPort::send_to(const FourTuple &to, DatagramHeader header, Bytes packet)
{
    const Duration now = link_.clock.wall_time();
    if (const Duration age = now - seconds(session_.began);
        session_.ticket == 0 || sent_ >= link_.options.key_lifetime || age < Duration{} ||
        age > longest_session)
        begin_session(now);
    header.number = ++sent_;
    header.session = session_;
    header.age_ms = static_cast<std::uint32_t>(
        std::chrono::ceil<milliseconds>(now - seconds(session_.began)).count());
    header.destination = destination_of(to.remote, to.port);
    std::byte *out = link_.staging.get();
    sealer_.begin_sealing(header.number, associated_data(header));
    sealer_.update(packet, out + sizeof header);
    header.tag = sealer_.end_sealing();
    wire::Writer(out).put(header);
    return link_.ports.send_alone(to, {out, sizeof header + packet.size()});
}

// As for early data in TLS (RFC 8446, section 8). A ticket serves where a NAT has changed the
// address, or the clocks differ.
bool DatagramPort::is_meant_for_us(const DatagramHeader &header, const FourTuple &path) const
{
    if (header.ticket != 0)
        return header.ticket == session_.ticket || header.ticket == last_ticket_;
    return header.destination ==
               destination_of(link_.ports.local_ip(path), link_.ports.of(path).traits.port) &&
           sent_at(header) >= remembers_from_ &&
           sent_at(header) <= link_.clock.wall_time() + clock_tolerance;
}

DatagramPort::Sender *DatagramPort::find(const Session &session)
{
    for (Generation *generation : {&recent_, &older_})
        if (const auto found = generation->senders.find(session);
            found != generation->senders.end())
            return &found->second;
    return nullptr;
}

void DatagramPort::remember(const DatagramHeader &header, const Sender &sender,
                            const FourTuple &path)
{
    if (recent_.senders.size() >= remembered) {
        // No ticket outlasts the memory of the datagrams that showed it.
        begin_session(link_.clock.wall_time());
        remembers_from_ = std::max(remembers_from_, older_.newest + milliseconds(1));
        older_ = std::exchange(recent_, {});
    }
    if (tickets_.size() >= 2 * remembered)
        tickets_.clear();
    tickets_[{path.remote, path.port}] = header.session.ticket;
    recent_.senders.insert_or_assign(header.session, sender);
    recent_.newest = std::max(recent_.newest,
                              std::min(sent_at(header), link_.clock.wall_time() + clock_tolerance));
}

void DatagramPort::on_arrival(const Arrival &arrival)
{
    Counters::Drops &dropped = link_.counters.dropped;
    wire::Reader in(arrival.bytes);
    const auto header = in.get<DatagramHeader>();
    const Address from{{}, arrival.path.remote, arrival.path.port, header.from};
    const auto sink = sinks_.find(header.to);
    if (!in.ok() || header.magic != DatagramHeader{}.magic ||
        link_.ports.of(arrival.path).traits.is_stream) {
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
    if (!is_meant_for_us(header, arrival.path)) {
        ++dropped.stale;
        if (!plain.empty() && link_.resets.allows(link_.clock.now()))
            send_to(arrival.path,
                    {.ticket = header.session.ticket, .from = header.to, .to = header.from}, {});
        return;
    }
    sender.numbers.add(header.number);
    remember(header, sender, arrival.path);
    in_use_ = true;
    if (!plain.empty())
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
