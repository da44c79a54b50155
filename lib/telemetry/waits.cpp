// SPDX-License-Identifier: BSD-3-Clause
#include "telemetry/waits.hpp"

#include "link/silence.hpp"
#include "proto/credit/pushback.hpp"
#include "proto/rma/initiator.hpp"
#include "rpc/client.hpp"
#include "rpc/server.hpp"
#include "runtime/text.hpp"

namespace weft::core {
namespace {

using Cause = Waits::Cause;
using Phase = proto::Outgoing::Phase;

constexpr std::size_t most_counted = 1000;
constexpr std::size_t most_runs = 16;

Waits::Count count_of(auto &list)
{
    std::size_t items = 0;
    auto at = list.begin();
    for (; at != list.end() && items < most_counted; ++at)
        ++items;
    return {items, at == list.end()};
}

/// Says what an internal protocol's message is for.
void describe_internal(const Endpoint &endpoint, const match::Envelope &envelope, StatsRow &row)
{
    constexpr std::array<const char *, InternalProtocol::kinds> purposes = {
        "a collective", "connection set-up", "a call's reply", "a call's request"};
    const InternalProtocol::Kind kind = InternalProtocol::kind_of(envelope.tag);
    row.text("part_of", purposes[std::size_t(kind)]);
    if (const InternalProtocol *addressed = endpoint.protocols[std::size_t(kind)].get())
        addressed->describe({envelope.source, envelope.tag}, row);
}

std::string completions_limit()
{
    return fmt::format("{} unread completions in a queue", proto::Completions::max_unread);
}

std::string announcements_limit()
{
    return fmt::format("{} waiting announcements for a worker", proto::max_unexpected_rts);
}

Cause link_block_reason(const proto::Connection &connection)
{
    link::BlockReason block_reason = connection.channel->block_reason();
    return {std::move(block_reason.waits_for), std::move(block_reason.limit)};
}

std::optional<Cause> credit_block_reason(proto::Connection &connection, const proto::Send &send)
{
    const proto::CreditCost cost = proto::credit_cost_of(connection, send);
    const proto::CreditBalance &balance = connection.balance(cost.credit_type);
    if (balance.available >= cost.amount)
        return {};
    if (balance.refused)
        return Cause{"the peer to receive earlier messages", announcements_limit()};
    return Cause{"flow-control credit from the peer", "the credit window, from the peer's budget"};
}

std::optional<Cause> rma_block_reason(const proto::Connection &connection,
                                      const proto::RmaRequest &access)
{
    if (!proto::fits_rma_window(connection, access.request))
        return Cause{
            "the peer to answer earlier accesses",
            fmt::format("{} unanswered accesses", wire::rma_window / access.request.cost())};
    if (connection.rma.locations.asked)
        return Cause{"the peer to poll, and say where its region is"};
    if (access.request.is_atomic() && connection.rma.atomics_out != 0)
        return Cause{"the peer to answer earlier atomics"};
    if (!connection.rma.offloaded.empty())
        return Cause{"the card to finish earlier accesses"};
    if (access.phase == Phase::copying && !access.request.is_done())
        return Cause{"this side's next poll, to copy more"};
    return {};
}

Cause cause_of_backlog(proto::Connection &connection, const proto::Outgoing &oldest)
{
    if (connection.tx.peer_stopped_reading)
        return {"the peer to poll, and end its shutdown"};
    if (oldest.fenced)
        return {"earlier operations to this peer to complete", "WEFT_FENCE"};
    if (oldest.phase == Phase::segmenting || connection.channel->block_reason().is_connecting)
        return link_block_reason(connection);
    const std::optional<Cause> own =
        oldest.is_send()
            ? credit_block_reason(connection, static_cast<const proto::Send &>(oldest))
            : rma_block_reason(connection, static_cast<const proto::RmaRequest &>(oldest));
    return own ? *own : link_block_reason(connection);
}

Cause cause_of_announced(const proto::Connection &connection, const proto::Send &send)
{
    if (send.jobs != 0)
        return {"the copy to end"};
    if (send.granted != 0)
        return {"the peer to poll, and grant more", "the peer's grant"};
    if (send.buffer.producer())
        return {"the peer to poll, and take the bytes"};
    if (send.is_revocable)
        return {"the server to fetch the request, or reply"};
    Cause cause{"the peer to post a matching receive, and poll"};
    if (proto::is_eager(connection, send))
        cause.limit = "the peer's budget, which is full of unexpected messages";
    else if (send.level == proto::Send::Level::delivered)
        cause.limit = "WEFT_DELIVERED";
    else
        cause.limit =
            fmt::format("rendezvous={}", size_text(connection.thresholds.rendezvous_from));
    return cause;
}

/// `space` has the flags of one of MatchScope::spaces.
void describe_label(StatsRow &row, const Endpoint &endpoint, std::uint32_t space,
                    const match::Pattern &label)
{
    if ((space & wire::Label::internal) != 0)
        return describe_internal(endpoint, label.wanted, row);
    row.text("tag", (space & WEFT_UNTAGGED) != 0 ? "none" : fmt::format("{:#x}", label.wanted.tag));
    if (label.ignore != 0 && (space & WEFT_UNTAGGED) == 0)
        row.text("ignore", fmt::format("{:#x}", label.ignore));
}

void describe_context(StatsRow &row, std::uint32_t flags, const void *context)
{
    if (context && (flags & wire::Label::internal) == 0)
        row.text("context", fmt::format("{:#x}", reinterpret_cast<std::uintptr_t>(context)));
}

bool is_list_transfer(const proto::Operation &operation)
{
    return operation.buffer.producer() || ((operation.result.flags & WEFT_RECV) != 0 &&
                                           operation.role == proto::Operation::Role::list);
}

void describe_operation(StatsRow &row, const proto::Connection &connection,
                        const proto::Operation &operation)
{
    const weft_completion &result = operation.result;
    if (is_list_transfer(operation))
        row.text("part_of", "a page list");
    else if ((result.flags & (WEFT_SEND | WEFT_RECV)) != 0)
        describe_label(row, Endpoint::of(connection), result.flags,
                       {{result.tag, connection.peer}, 0});
    row.level("bytes", result.length);
    describe_context(row, result.flags, result.context);
}

match::Pattern label_of_entry(const match::Posted &receive) { return receive.pattern; }
match::Pattern label_of_entry(const match::Unexpected &message) { return {message.envelope, 0}; }

void describe_entry(StatsRow &row, std::uint32_t space, const match::Posted &posted)
{
    const auto &receive = static_cast<const proto::Receive &>(posted);
    row.level("bytes", receive.buffer.size());
    describe_context(row, space, receive.context);
}

void describe_entry(StatsRow &row, std::uint32_t /*space*/, const match::Unexpected &message)
{
    row.level("bytes", static_cast<const proto::Message &>(message).length);
}

} // namespace

StatsRow &Waits::add_row(std::string_view what, std::optional<Count> count, const Cause &cause)
{
    StatsRow &row = rows_.emplace_back(heading_);
    row.text("what", what);
    if (count)
        row.level(count->is_exact ? "count" : "at_least", count->items);
    return row.text("waits_for", cause.waits_for).text("limit", cause.limit);
}

void Waits::add(proto::Connection &connection, Instant now)
{
    const std::size_t first = rows_.size();
    if (!connection.failed()) {
        if (const Duration silence = connection.channel->silent_for();
            silence >= link::silence_warning_time)
            add_row("silent peer", {},
                    {"the peer to poll again, or the network to come back", "peer_timeout"})
                .milliseconds("silent_ms", silence);
        add_outgoing(connection);
        add_incoming(connection);
    } else if (connection.channel) {
        add_row("ended connection", {}, {"a copy that the peer or the card has begun"});
    }
    for (StatsRow &row : std::span(rows_).subspan(first))
        row.milliseconds("idle_ms", now - connection.liveness.active_at);
}

void Waits::add_outgoing(proto::Connection &connection)
{
    const auto add_list = [&](std::string_view what, auto &list, auto &&cause) {
        if (const auto *oldest = list.front())
            describe_operation(add_row(what, count_of(list), cause(*oldest)), connection, *oldest);
    };
    const auto always = [](const char *words) { return [words](auto &) { return Cause{words}; }; };

    if (connection.channel->block_reason().is_connecting)
        add_row("connection", {}, link_block_reason(connection));
    else if (!connection.channel->delivered())
        add_row("sent packets", {}, link_block_reason(connection));
    if (const proto::Outgoing *oldest = connection.tx.backlog.front())
        describe_operation(add_row("queued operations", Count{connection.tx.backlog_length},
                                   cause_of_backlog(connection, *oldest)),
                           connection, *oldest);
    if (connection.tx.backlog_length >= proto::max_backlog)
        add_row("new posts", {},
                {"queued operations to leave",
                 fmt::format("{} queued operations for a peer", proto::max_backlog)});
    else if (connection.tx.held_back)
        add_row("new injects", {}, link_block_reason(connection));
    add_list("announced sends", connection.tx.awaiting,
             [&](const proto::Send &send) { return cause_of_announced(connection, send); });
    add_list("granted sends", connection.tx.streaming,
             [&](auto &) { return link_block_reason(connection); });
    add_list("unconfirmed sends", connection.tx.confirming,
             always("the peer to poll, and confirm"));
    add_list("accesses", connection.rma.requests, always("the peer to poll, and answer"));
    add_list("accesses", connection.rma.offloaded, always("the card"));
}

void Waits::add_incoming(proto::Connection &connection)
{
    if (const proto::Receive *oldest = connection.rx.receiving.front()) {
        const bool copies = oldest->jobs != 0 || !connection.rx.pending_reads.empty();
        StatsRow &row =
            add_row("matched receives", count_of(connection.rx.receiving),
                    {copies ? "the copy to end" : "the peer to poll, and send the rest"});
        describe_operation(row, connection, *oldest);
        if (!copies)
            row.level("bytes_arrived", oldest->arrived);
    }
    if (!connection.rma.responses.empty())
        add_row("answers to accesses", count_of(connection.rma.responses),
                connection.scope.received.is_at_limit()
                    ? Cause{"the application to read completions", completions_limit()}
                : connection.rma.responses.front()->list ? Cause{"the bytes of a page list to move"}
                                                         : link_block_reason(connection));
    if (!connection.rx.awaiting_buffer.empty())
        add_row("messages to lend", count_of(connection.rx.awaiting_buffer),
                connection.rx.fetching_prefix ||
                        connection.rx.assembling == connection.rx.awaiting_buffer.front()
                    ? Cause{"the peer to poll, and send the rest"}
                    : Cause{"the application to claim or discard lent messages",
                            fmt::format("{} lent messages, from the budget",
                                        connection.scope.buffered_recv->most_lent)});

    const char *drained = "the application to receive unexpected messages";
    if (connection.issued(wire::CreditType::bytes).refused)
        add_row("the peer's payloads", {},
                {drained,
                 fmt::format("budget={}",
                             size_text(Endpoint::of(connection).worker.runtime.settings.budget))});
    if (connection.issued(wire::CreditType::announcements).refused)
        add_row("the peer's sends", {}, {drained, announcements_limit()});
}

void Waits::add_unmatched(Endpoint &endpoint, std::uint32_t space, std::string_view what,
                          const Cause &cause, auto &queue)
{
    struct Run {
        match::Pattern label;
        Count count;
        StatsRow oldest;
    };
    std::vector<Run> runs;
    Count rest{0};
    std::size_t seen = 0;
    queue.visit_while([&](const auto &entry) {
        if (seen++ == most_counted) {
            (rest.items == 0 ? runs.back().count : rest).is_exact = false;
            return false;
        }
        const match::Pattern label = label_of_entry(entry);
        if (rest.items == 0 && !runs.empty() && runs.back().label.shape() == label.shape() &&
            runs.back().label.matches(label.wanted))
            ++runs.back().count.items;
        else if (runs.size() == most_runs)
            ++rest.items;
        else
            describe_entry(runs.emplace_back(Run{label, {1}, {}}).oldest, space, entry);
        return true;
    });
    for (const Run &run : runs) {
        StatsRow &row = add_row(what, run.count, cause);
        // Where a connection's rows have it.
        row.fields.insert(row.fields.begin() + std::ssize(heading_.fields),
                          {"peer", WEFT_FIELD_TEXT, 0, endpoint.name_of(run.label.wanted.source)});
        describe_label(row, endpoint, space, run.label);
        std::ranges::copy(run.oldest.fields, std::back_inserter(row.fields));
    }
    if (rest.items != 0)
        add_row(fmt::format("further {}", what), rest, cause);
}

void Waits::add_calls(Endpoint &endpoint)
{
    if (const auto *client =
            static_cast<rpc::Client *>(endpoint.protocol(rpc::Client::kind).get())) {
        if (const std::size_t held = client->held(); held != 0)
            add_row("held calls", Count{held}, {"their server to poll, and show that it is there"});
        if (client->pending() == WEFT_MAX_CALLS)
            add_row("new calls", {},
                    {"earlier ones to complete",
                     fmt::format("{} calls for an endpoint", client->pending())});
    }
    if (const auto *server =
            static_cast<rpc::Server *>(endpoint.protocol(rpc::Server::kind).get())) {
        if (server->unanswered() != 0)
            add_row("requests", Count{server->unanswered()}, {"the application to reply"});
        if (server->waiting() != 0)
            add_row("queued requests", Count{server->waiting()},
                    {"the application to read and answer earlier ones", "budget"});
    }
}

void Waits::add(Endpoint &endpoint)
{
    proto::MatchScope &scope = endpoint;
    for (const std::uint32_t space : proto::MatchScope::spaces) {
        proto::MatchQueues &queues = scope.matcher(space);
        add_unmatched(endpoint, space, "posted receives", {"a matching message"}, queues.posted);
        add_unmatched(endpoint, space, "unexpected messages", {"a matching receive"},
                      queues.unexpected);
    }
    if (!scope.claims.empty())
        add_row("claimed messages", count_of(scope.claims),
                {"the application to claim or discard them"});
    add_calls(endpoint);

    const auto add_completions = [&](const proto::Completions &queue) {
        if (queue.count != 0)
            add_row(
                "completions", Count{queue.count},
                {"the application to read them", queue.is_at_limit() ? completions_limit() : ""});
    };
    add_completions(scope.received);
    if (scope.sent != &scope.received)
        add_completions(*scope.sent);
    if (endpoint.takes_receives() && !endpoint.has_room_for_receive())
        add_row("new receives", {},
                {"earlier ones to complete, and be read",
                 fmt::format("{} receives for an endpoint", Endpoint::max_receives)});
    if (scope.closing)
        add_row(
            "closing", {},
            {"accepted sends to arrive, and copies to end",
             fmt::format("linger={}", to_string(endpoint.worker.runtime.settings.linger_time()))});
}

void Waits::add(const proto::Engine &engine)
{
    if (engine.inject_budget < wire::cost_in_bytes(WEFT_MAX_INJECT) - wire::cost_in_bytes(0))
        add_row("new injects", {}, {"queued injects to leave", "budget"});
    if (proto::is_short_of_memory(engine))
        add_row("the peers' sends", {},
                {"the application to receive unexpected messages, or to free memory",
                 proto::cause_of_shortage(engine)});
    if (engine.rendezvous.full())
        add_row("new copies", {},
                {"earlier ones to end",
                 fmt::format("{} copies for a worker", decltype(engine.rendezvous)::capacity)});
}

StatsRow &Waits::add_not_polled()
{
    return add_row("worker", {}, {"the application to poll; a thread of Weft's runs it meanwhile"});
}

} // namespace weft::core
