// SPDX-License-Identifier: BSD-3-Clause
#include "soak/messages.hpp"

#include "support/payload.hpp"

namespace weft::soak {
namespace {

constexpr std::array<std::size_t, 2> most_buffers_out = {32, 3};
constexpr std::size_t most_posted = 4;
constexpr std::size_t most_directed = 2;
constexpr std::uint64_t lane_bits = 0xff;

std::uint64_t tag_of(Lane lane, Id id)
{
    return lane == Lane::untagged ? 0 : ~id << 8 | std::uint64_t(lane);
}

std::uint32_t flags_of(Lane lane) { return lane == Lane::untagged ? WEFT_UNTAGGED : 0; }

RecvOptions wanted_in(Lane lane)
{
    return {.tag = std::uint64_t(lane), .ignore = ~lane_bits, .flags = flags_of(lane)};
}

} // namespace

Sender::Sender(Node &node, Shelf &shelf) : node_(node), shelf_(shelf), lines_(node.seats)
{
    shelf.stock(most_buffers_out[0] * node.partners.size(), Shelf::small);
    shelf.stock(most_buffers_out[1] * node.partners.size(), longest);
}

void Sender::send_burst()
{
    Partner &to = node_.partners[node_.below(node_.partners.size())];
    const auto lane = static_cast<Lane>(node_.below(lanes));
    for (std::size_t left = 1 + node_.below(node_.one_in(8) ? 64 : 4); left > 0; --left) {
        std::uint32_t flags = node_.some_of({WEFT_INJECT, WEFT_QUIET, WEFT_MORE, WEFT_AT_ONCE}, 3);
        flags |= node_.some_of({WEFT_ARRIVED, WEFT_DELIVERED}, 20);
        send(to, lane, flags | node_.some_of({WEFT_FENCE}, 200), false);
    }
}

void Sender::send(Partner &to, Lane lane, std::uint32_t flags, bool is_roll_call)
{
    const Id id = node_.next_id();
    const std::size_t length = length_of(id);
    Line &line = lines_[to.seat];
    const std::size_t size_class = length > Shelf::small ? 1 : 0;
    std::size_t &buffers_out = line.buffers_out[size_class];
    if (buffers_out == most_buffers_out[size_class])
        return;
    if (length > WEFT_MAX_INJECT)
        flags &= ~WEFT_INJECT;
    if ((flags & WEFT_INJECT) == 0)
        flags &= ~WEFT_QUIET; // Nothing would tell when its buffer is free.

    const Bytes bytes = shelf_.take(length);
    test::fill(bytes, id);
    const bool keeps_buffer = (flags & WEFT_INJECT) == 0;
    const auto attempt = [&](void *context) {
        const SendOptions options{tag_of(lane, id), id, context, flags | flags_of(lane)};
        const std::size_t cut = node_.below(length + 1);
        const Segment parts[] = {{bytes.data(), cut}, {bytes.data() + cut, length - cut}};
        return node_.one_in(8) ? node_.endpoint.send(to.handle, std::span(parts), options)
                               : node_.endpoint.send(to.handle, bytes, options);
    };
    const Node::Handler end = [=, this, &to, &line, &buffers_out](const Completion &done, Ticket) {
        --buffers_out;
        to.sent -= done.status == WEFT_ERR_CANCELED ? 1 : 0;
        line.roll_call_due |= is_roll_call && !done.ok();
        if (keeps_buffer)
            shelf_.put_back(bytes);
    };

    const bool quiet = (flags & WEFT_QUIET) != 0;
    ++buffers_out;
    line.roll_call_due = line.roll_call_due && !is_roll_call;
    const bool accepted = node_.post("sends", &to, attempt, quiet ? nullptr : end);
    to.sent += accepted ? 1 : 0;
    if (!accepted || quiet) {
        Completion unreported{};
        unreported.status = accepted ? WEFT_OK : WEFT_AGAIN;
        end(unreported, Ticket::none);
    }
    if (!keeps_buffer)
        shelf_.put_back(bytes);
}

void Sender::begin_roll_call()
{
    for (const Partner &partner : node_.partners)
        lines_[partner.seat].roll_call_due = true;
}

bool Sender::call_roll()
{
    for (Partner &partner : node_.partners)
        if (lines_[partner.seat].roll_call_due)
            send(partner, Lane::from_anyone, WEFT_DELIVERED | WEFT_FENCE, true);
    return std::ranges::all_of(lines_, [](const Line &line) {
        return !line.roll_call_due && line.buffers_out[0] + line.buffers_out[1] == 0;
    });
}

Receiver::Receiver(Node &node, Shelf &shelf) : node_(node), shelf_(shelf), directed_(node.seats)
{
    shelf.stock(most_posted * lanes + most_directed * node.partners.size(), longest);
}

void Receiver::top_up()
{
    const auto fill = [this](Lane lane, Partner *from, std::size_t &posted, std::size_t most) {
        for (bool accepted = true; accepted && posted < most;)
            accepted = receive(lane, from, posted, {});
    };
    for (const Lane lane : {Lane::from_anyone, Lane::untagged})
        fill(lane, nullptr, posted_[std::size_t(lane)], most_posted);
    for (Partner &partner : node_.partners)
        fill(Lane::directed, &partner, directed_[partner.seat], most_directed);
}

bool Receiver::take_waiting(Lane lane)
{
    for (std::size_t &posted = posted_[std::size_t(lane)]; posted < most_posted;) {
        RecvOptions wanted = wanted_in(lane);
        wanted.flags |= node_.some_of({WEFT_CLAIM}, 2);
        const std::optional<Completion> found = must(node_.endpoint.peek(wanted));
        if (!found)
            return false;
        if (found->length != length_of(found->data))
            fault("wrong byte: a peek has the wrong length: " + node_.runtime.explain(*found));
        receive(lane, nullptr, posted,
                found->is(WEFT_CLAIM) ? std::optional(found->claimed()) : std::nullopt);
    }
    return true;
}

bool Receiver::receive(Lane lane, Partner *from, std::size_t &posted,
                       std::optional<Claimed> claimed)
{
    const Bytes whole = shelf_.take(longest);
    const Bytes room = node_.one_in(16) ? whole.first(length_of(node_.next_id())) : whole;
    const auto attempt = [&](void *context) {
        if (claimed)
            return node_.endpoint.claim(*claimed, room, {.context = context});
        RecvOptions wanted = wanted_in(lane);
        wanted.from = from ? from->handle : Peer::any;
        wanted.context = context;
        return node_.endpoint.recv(room, wanted);
    };
    const auto end = [=, this, &posted](const Completion &done, Ticket ticket) {
        if (done.ok() || done.status == WEFT_ERR_TRUNCATED)
            check(lane, room, done, ticket);
        --posted;
        shelf_.put_back(whole);
    };
    const bool accepted = node_.post("receives", from, attempt, end);
    if (accepted)
        ++posted;
    else
        shelf_.put_back(whole);
    return accepted;
}

void Receiver::check(Lane lane, Bytes room, const Completion &done, Ticket ticket)
{
    node_.count_arrival(done);
    const Id id = done.data;
    const auto require = [&](bool holds, const std::string_view otherwise) {
        if (!holds)
            fault(std::string(otherwise) + ": message " + std::to_string(id) + " of " +
                  std::to_string(length_of(id)) + " bytes: " + node_.runtime.explain(done));
    };
    const std::size_t stored = std::min(length_of(id), room.size());
    require(done.tag == tag_of(lane, id) && done.length == stored &&
                done.lost == length_of(id) - stored && done.ok() == (done.lost == 0),
            "wrong tag or length");
    require(test::holds(room.first(stored), id), "wrong byte");

    std::map<Ticket, Id> &taken = order_[{run_of(id), lane}];
    const auto at = taken.emplace(ticket, id).first;
    require((at == taken.begin() || std::prev(at)->second < id) &&
                (std::next(at) == taken.end() || id < std::next(at)->second),
            "doubled or out of order");
}

} // namespace weft::soak
