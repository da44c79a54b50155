// SPDX-License-Identifier: BSD-3-Clause
#include "core/datagram_endpoint.hpp"

#include "core/post.hpp"
#include "proto/msg/message.hpp"
#include "proto/msg/receive.hpp"

namespace weft::core {

DatagramEndpoint::DatagramEndpoint(Endpoint &owner) : endpoint_(owner)
{
    owner.connections.restrict({WEFT_ERR_INVALID,
                                "a datagram endpoint only sends, and receives from any peer; "
                                "open one without WEFT_DATAGRAM for this"});
    ScopeGuard stop([&] { owner.worker.links.deliver_datagrams(owner.number, nullptr); });
    owner.worker.links.deliver_datagrams(owner.number, this);
    stop.keep();
}

DatagramEndpoint::~DatagramEndpoint()
{
    endpoint_.worker.links.deliver_datagrams(endpoint_.number, nullptr);
    for (Waiting &datagram : waiting_)
        drop(datagram);
    forget_senders();
}

Result<const DatagramEndpoint::Target *> DatagramEndpoint::find_target(PeerId peer)
{
    if (const auto known = targets_.find(peer);
        known != targets_.end() && known->second.usable->load(std::memory_order_relaxed) == peer)
        return &known->second;

    const PeerTable &peers = endpoint_.worker.runtime.peers;
    WEFT_TRY(peers.check(peer));
    const Address address = WEFT_TRY(peers.address_of(peer));
    link::DatagramPort *const port =
        WEFT_TRY(endpoint_.worker.links.datagram_port(endpoint_.number, address));
    link::DatagramRoute route{address, 0, wire::max_frame_size};
    if (port) {
        port->deliver_to(endpoint_.number, this); // Its link may have opened just now.
        route = WEFT_TRY(port->route(address));
    }
    if (targets_.size() >= max_cached_peers)
        targets_.clear();
    return &(targets_[peer] = {route, port, &peers.usable(peer)});
}

Status DatagramEndpoint::send(const weft_completion &outcome, Segments segments,
                              std::uint32_t flags)
{
    if (outcome.length > WEFT_MAX_DATAGRAM)
        return refuse(make_error(WEFT_ERR_LIMIT,
                                 "a datagram has {} bytes at most, not {}; split it",
                                 int{WEFT_MAX_DATAGRAM}, outcome.length));
    const Result<const Target *> target = find_target(PeerId{outcome.peer});
    if (!target)
        return refuse(target.error());

    proto::Engine &engine = endpoint_.engine;
    const bool reported = (flags & unreported_flags) == 0;
    if (reported && endpoint_.sent->is_at_limit())
        return WEFT_AGAIN;
    proto::Operation *completion = reported ? engine.create<proto::Operation>() : nullptr;
    if (reported && !completion)
        return refuse(engine.shortage());
    if (const Status status = transmit(**target, outcome, segments); status < 0) {
        if (completion)
            engine.blocks.give_back(completion);
        return status;
    }
    ++sent;
    proto::count(endpoint_.counters.send, WEFT_OK);
    if (!completion)
        return WEFT_OK;
    completion->result = outcome;
    endpoint_.sent->push(*completion);
    return WEFT_QUEUED;
}

Status DatagramEndpoint::transmit(const Target &target, const weft_completion &outcome,
                                  Segments segments)
{
    const PeerId peer{outcome.peer};
    const proto::Connection *connection = target.port ? nullptr : endpoint_.connections.find(peer);
    if (!target.port && !connection) {
        if (const Status dialled = endpoint_.connections.connect_internal(peer); dialled < 0)
            return dialled;
        connection = endpoint_.connections.find(peer);
    }

    const wire::Label label = {outcome.tag, outcome.data,
                               static_cast<std::uint8_t>(outcome.flags & wire::Label::all_flags)};
    const std::size_t head = wire::head_size<wire::Datagram>(&label);
    const std::size_t size = head + outcome.length;
    const std::size_t longest =
        target.port ? target.route.longest : connection->channel->packet_size();
    if (size > longest)
        return refuse(make_error(
            WEFT_ERR_LIMIT,
            "a datagram to {} has {} bytes at most, not {}; split it, or raise the link's MTU",
            to_string(target.route.to), longest - head, outcome.length));
    if (!target.port) {
        // A full channel is a slow receiver, which is no reason to hold a datagram back.
        if (connection->make_room(size)) {
            gather(connection->append(&label, wire::Datagram{}, outcome.length), segments, 0);
            connection->channel->flush();
        } else {
            ++unsent_;
        }
        return WEFT_OK;
    }
    std::array<std::byte, wire::max_eager_header + WEFT_MAX_DATAGRAM> frame;
    gather(wire::write_header(frame.data(), &label, wire::Datagram{}, outcome.length), segments, 0);
    return target.port->send(endpoint_.number, target.route, {frame.data(), size}) ? WEFT_OK
                                                                                   : WEFT_AGAIN;
}

bool DatagramEndpoint::match(PeerId source, const wire::Label &label, std::size_t length,
                             auto &&fill)
{
    proto::Receive *receive = proto::take_receive(endpoint_, label, source, length);
    if (!receive)
        return false;
    proto::describe_match(*receive, label, source, length);
    fill(receive->buffer.segments());
    proto::complete(endpoint_, *receive);
    return true;
}

bool DatagramEndpoint::deliver(PeerId source, wire::FrameHeader header, Bytes body)
{
    wire::Reader in(body);
    const auto label = wire::Label::read(in, header);
    if (!in.ok() || (label.flags & wire::Label::internal) != 0 ||
        in.rest().size() > WEFT_MAX_DATAGRAM)
        return false;
    const Bytes payload = in.rest();
    ++received;
    if (!match(source, label, payload.size(), [&](Segments to) { scatter(to, 0, payload); }))
        keep(source, label, payload);
    return true;
}

void DatagramEndpoint::keep(PeerId source, const wire::Label &label, Bytes payload)
{
    if (waiting_count_ == most_waiting) {
        drop(*waiting_.front());
        ++unreceived_;
    }
    proto::Engine &engine = endpoint_.engine;
    auto *datagram = engine.create<Waiting>();
    if (!datagram)
        return;
    waiting_.push_back(*datagram);
    ++waiting_count_;
    if (!datagram->bounce.reserve(engine.chunks, payload.size()))
        return drop(*datagram);
    datagram->source = source;
    datagram->label = label;
    datagram->length = payload.size();
    datagram->bounce.append(payload);
}

void DatagramEndpoint::match_waiting()
{
    for (Waiting &datagram : waiting_) {
        const auto fill = [&](Segments to) {
            datagram.bounce.for_each_piece(
                [&](std::size_t offset, Bytes piece) { scatter(to, offset, piece); });
        };
        if (match(datagram.source, datagram.label, datagram.length, fill))
            drop(datagram);
        if (endpoint_.receives_pending == 0)
            return;
    }
}

void DatagramEndpoint::report(StatsRow &row) const
{
    row.count("datagrams_sent", sent)
        .count("datagrams_received", received)
        .level("datagrams_held", waiting_count_)
        .count("dropped_no_receive", unreceived_)
        .count("dropped_no_room", unsent_);
}

void DatagramEndpoint::drop(Waiting &datagram)
{
    waiting_.remove(datagram);
    --waiting_count_;
    datagram.bounce.release(endpoint_.engine.chunks);
    endpoint_.engine.blocks.give_back(&datagram);
}

void DatagramEndpoint::on_packet(const Address &sender, Bytes packet)
{
    wire::Reader in(packet);
    const auto header = std::bit_cast<wire::FrameHeader>(in.get<std::uint32_t>());
    if (!in.ok() || header.type != wire::FrameType::datagram || header.length != in.rest().size())
        return;
    auto known = senders_.find(sender);
    if (known == senders_.end()) {
        if (senders_.size() >= max_cached_peers)
            forget_senders();
        Runtime &runtime = endpoint_.worker.runtime;
        Address located = sender;
        if (is_local(sender.ip))
            located.host = runtime.host;
        const PeerId peer = runtime.peers.hold(located);
        ScopeGuard release([&] { runtime.peers.release(peer); });
        known = senders_.emplace(sender, peer).first;
        release.keep();
    }
    ++endpoint_.worker.events;
    deliver(known->second, header, in.rest());
}

void DatagramEndpoint::forget_senders()
{
    for (const auto &[address, peer] : senders_)
        endpoint_.worker.runtime.peers.release(peer);
    senders_.clear();
}

} // namespace weft::core
