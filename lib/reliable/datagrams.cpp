// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/datagrams.hpp"

#include "runtime/log.hpp"
#include "runtime/unwinding.hpp"

namespace weft::reliable {
namespace {

using wire::DatagramHeader;

Bytes proven_part(Bytes datagram) { return datagram.subspan(offsetof(DatagramHeader, from)); }

} // namespace

void Datagrams::deliver_to(EndpointIndex local, link::DatagramSink *sink)
{
    if (sink)
        sinks_[local] = sink;
    else
        sinks_.erase(local);
    in_use_ &= !sinks_.empty();
}

Ip Datagrams::ip_of(const Address &remote) const
{
    return remote.ip.is_any() ? hub_.gateway.traits().ip : remote.ip;
}

Result<std::size_t> Datagrams::route(const Address &remote)
{
    const Result<std::size_t> longest = hub_.gateway.route(ip_of(remote), remote.port);
    if (!longest)
        return longest.error();
    if (const Result<JobKey> &key = hub_.key.load(); !key)
        return key.error();
    return std::clamp(*longest, min_datagram, max_datagram) - sizeof(DatagramHeader);
}

bool Datagrams::send(EndpointIndex local, const Address &remote, Bytes packet)
{
    in_use_ = true;
    DatagramHeader header{.from = local, .to = remote.context};
    std::array<std::byte, max_datagram> storage;
    const MutableBytes datagram(
        storage.data(), wire::Writer(storage.data()).put(header).put_bytes(packet).position());
    header.proof = hub_.key.last()->prove(proven_part(datagram));
    wire::Writer(storage.data()).put(header);
    wire::write_checksum(datagram);
    const Bytes one[] = {datagram};
    return hub_.gateway.send({.remote = ip_of(remote), .local = {}, .port = remote.port}, one) == 1;
}

void Datagrams::warn_of_key(const Address &sender)
{
    static const Log log("reliable");
    if (!hub_.may_warn())
        return;
    if (hub_.key.last())
        log.warning("dropped a datagram from {}: {}", to_string(sender),
                    hub_.key.explain_mismatch());
    else if (const Result<JobKey> &key = hub_.key.load(); !key)
        log.warning("dropped a datagram from {}: {}", to_string(sender), key.error().message);
}

void Datagrams::on_arrival(Bytes datagram, const Path &from)
{
    Counters::Drops &dropped = hub_.counters.dropped;
    wire::Reader in(datagram);
    const auto header = in.get<DatagramHeader>();
    const Result<JobKey> &key = hub_.key.last();
    const auto sink = sinks_.find(header.to);
    if (!in.ok() || header.magic != DatagramHeader{}.magic) {
        ++dropped.malformed;
    } else if (!wire::checksum_holds(datagram)) {
        ++dropped.corrupt;
    } else if (header.version != DatagramHeader{}.version || sink == sinks_.end()) {
        ++dropped.refused;
    } else if (!key || !key->verify(proven_part(datagram), header.proof)) {
        ++dropped.refused;
        if_memory_allows([&] { warn_of_key({{}, from.remote, from.port, header.from}); });
    } else {
        in_use_ = true;
        sink->second->on_packet({{}, from.remote, from.port, header.from}, in.rest());
    }
}

} // namespace weft::reliable
