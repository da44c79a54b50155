// SPDX-License-Identifier: BSD-3-Clause
#include "sim/traffic.hpp"

#include "runtime/text.hpp"
#include "support/test.hpp"
#include "wire/address.hpp"

#include <set>

namespace weft::sim {
namespace {

using State = Operation::State;

/// Receives ignore these bits of the tag, so that order alone decides which message each gets.
constexpr std::uint64_t id_bits = 0xffff'ffff;

bool is_send(const Operation &operation) { return &operation == &operation.message.send; }

Node &owner(const Operation &operation)
{
    return is_send(operation) ? *operation.message.from : *operation.message.to;
}

const Node &other(const Operation &operation)
{
    return is_send(operation) ? *operation.message.to : *operation.message.from;
}

bool is_quiet(const Operation &operation)
{
    return is_send(operation) && (operation.message.send_flags & WEFT_QUIET) != 0;
}

bool keeps_its_node_open(const Operation &operation)
{
    return operation.state == State::planned ||
           (operation.state == State::accepted && !is_send(operation));
}

void move_to(State state, Operation &operation)
{
    owner(operation).duties -= keeps_its_node_open(operation) ? 1 : 0;
    operation.state = state;
    owner(operation).duties += keeps_its_node_open(operation) ? 1 : 0;
}

std::uint32_t lane_flags(const Message &message)
{
    return message.lane == Lane::untagged ? WEFT_UNTAGGED : 0;
}

std::string describe(const Operation &operation)
{
    const Message &message = operation.message;
    return fmt::format("{} of message {} ({} bytes, {} to {})",
                       is_send(operation) ? "the send" : "the receive", message.id, message.length,
                       to_string(message.from->address), to_string(message.to->address));
}

void require(bool holds, const Operation &operation, std::string_view otherwise,
             std::source_location where = std::source_location::current())
{
    test::require(holds, holds ? "" : fmt::format("{} {}", describe(operation), otherwise), where);
}

Posted post_send(Message &message)
{
    if (message.out.empty())
        message.out = test::payload(message.length, message.id);
    return message.from->endpoint.send(message.from->peer(*message.to), std::span(message.out),
                                       {.tag = message.tag,
                                        .data = message.id,
                                        .context = &message.send,
                                        .flags = message.send_flags | lane_flags(message)});
}

Posted post_recv(Message &message)
{
    return message.to->endpoint.recv(
        message.in.emplace(message.room).room(),
        {.from = message.from_anyone ? Peer::any : message.to->peer(*message.from),
         .tag = message.tag & ~id_bits,
         .ignore = id_bits,
         .context = &message.recv,
         .flags = lane_flags(message)});
}

/// Spoils the bytes first, which shows a later use without ASan too.
void take_back_send_buffer(Message &message)
{
    test::fill(message.out, ~message.id);
    message.out = std::vector<std::byte>();
}

} // namespace

Message::Message(const Plan &plan, std::uint64_t number, std::uint64_t lane_tag)
    : Plan(plan), id(number), tag(lane == Lane::untagged ? 0 : lane_tag | number)
{
}

void Traffic::add(Plan plan)
{
    const LaneState fresh{.tag = lanes_.size() * (id_bits + 1)};
    LaneState &lane = lanes_.try_emplace({plan.from, plan.to, plan.lane}, fresh).first->second;
    lane.last_send = plan.send_at = std::max(plan.send_at, lane.last_send);
    lane.last_recv = plan.recv_at = std::max(plan.recv_at, lane.last_recv);

    Message &message = messages_.emplace_back(plan, messages_.size(), lane.tag);
    for (const auto &[at, operation] :
         {std::pair{plan.recv_at, &message.recv}, {plan.send_at, &message.send}}) {
        if (at == Instant::max()) {
            operation->state = State::dropped;
        } else {
            schedule_.emplace(at, operation);
            ++unfinished_;
            ++owner(*operation).duties;
        }
    }
}

void Traffic::post_due(Instant now)
{
    // Told to try again, a node holds back its later operations of that direction alone.
    std::set<std::pair<const Node *, bool>> held_back;
    for (auto due = schedule_.begin(); due != schedule_.end() && due->first <= now;) {
        Operation &operation = *due->second;
        const std::pair side{&owner(operation), is_send(operation)};
        if (!held_back.contains(side) && post(operation)) {
            due = schedule_.erase(due);
        } else {
            held_back.insert(side);
            ++due;
        }
    }
}

bool Traffic::post(Operation &operation)
{
    if (owner(operation).closed) {
        move_to(State::dropped, operation);
        --unfinished_;
        return true;
    }
    Message &message = operation.message;
    const Posted posted = is_send(operation) ? post_send(message) : post_recv(message);
    if (posted.again())
        return false;
    require(bool(posted), operation, posted ? "" : "was refused: " + posted.error().message);
    require(posted.status == WEFT_QUEUED || is_quiet(operation), operation, "was not queued");

    move_to(posted.status == WEFT_OK ? State::succeeded : State::accepted, operation);
    if (is_quiet(operation))
        --unfinished_;
    if (is_send(operation) && (posted.status == WEFT_OK || (message.send_flags & WEFT_INJECT) != 0))
        take_back_send_buffer(message);
    return true;
}

void Traffic::check(const Machine &machine, const Completion &completion)
{
    Operation &operation = *static_cast<Operation *>(completion.context);
    Message &message = operation.message;
    require(operation.state == State::accepted, operation, "completed twice");
    require(&owner(operation).machine == &machine && completion.is_send() == is_send(operation),
            operation, "completed as another operation");
    // By address: a sender that was never added, and has left, would get a new handle.
    const Address named =
        test::must(wire::decode(test::must(machine.runtime.address_of(completion.other()))));
    const Address meant = test::must(wire::decode(other(operation).address));
    const bool has_ip =
        named.ip == meant.ip || std::ranges::count(meant.other_ips.all(), named.ip) != 0;
    require(has_ip && named.port == meant.port && named.context == meant.context, operation,
            "names the wrong peer");

    const bool succeeded = completion.ok() || completion.status == WEFT_ERR_TRUNCATED;
    move_to(succeeded ? State::succeeded : State::failed, operation);
    if (!is_quiet(operation))
        --unfinished_;

    if (!succeeded)
        check_failure(operation, completion);
    else if (is_send(operation))
        require(completion.ok() && completion.length == message.length && !is_quiet(operation),
                operation, "has a wrong completion");
    else
        check_arrival(message, completion);

    if (is_send(operation))
        take_back_send_buffer(message);
    else
        message.in.reset();
}

void Traffic::check_failure(const Operation &operation, const Completion &completion)
{
    ++failures;
    const std::string explanation = owner(operation).machine.runtime.explain(completion);
    const bool fitting = completion.status == WEFT_ERR_PEER_GONE ||
                         completion.status == WEFT_ERR_UNREACHABLE ||
                         (completion.status == WEFT_ERR_CANCELED && owner(operation).closed);
    require(fitting && may_fail(operation.message), operation, "failed: " + explanation);
    CHECK_CONTAINS(explanation, to_string(other(operation).address) + ":");
}

void Traffic::check_arrival(Message &message, const Completion &completion)
{
    const Operation &recv = message.recv;
    const std::size_t stored = std::min(message.length, message.room);
    require(completion.data == message.id && completion.tag == message.tag, recv,
            fmt::format("got message {}", completion.data));
    require(completion.length == stored && completion.lost == message.length - stored &&
                completion.ok() == (stored == message.length),
            recv, "has the wrong length");
    require(message.in && message.in->has(stored, message.id), recv, "has the wrong bytes");
    on_arrival(message);
}

void Traffic::check_close(const Node &node, const Result<> &outcome) const
{
    bool at_risk = false;
    for (const Message &message : messages_) {
        if (message.from != &node)
            continue;
        at_risk |= may_fail(message);
        const bool lost =
            message.send.state == State::succeeded && message.recv.state == State::failed;
        require(!lost || !outcome, message.send, "was lost, and close does not say so");
    }
    if (!at_risk)
        test::must(outcome);
    else if (!outcome)
        test::must_fail(outcome, WEFT_ERR_UNDELIVERED);
}

std::string Traffic::describe_unfinished() const
{
    for (const Message &message : messages_)
        for (const Operation *operation : {&message.send, &message.recv})
            if (operation->state == State::planned ||
                (operation->state == State::accepted && !is_quiet(*operation)))
                return fmt::format("{} operations are unfinished, first {}", unfinished_,
                                   describe(*operation));
    return "all operations are finished";
}

} // namespace weft::sim
