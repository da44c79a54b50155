// SPDX-License-Identifier: BSD-3-Clause
#include "proto/msg/receive.hpp"

namespace weft::proto {
namespace {

using Role = Receive::Role;

void describe_unmatched(Receive &receive, std::uint32_t flags)
{
    receive.result = {.context = receive.context,
                      .buffer = receive.buffer.start(),
                      .length = 0,
                      .lost = 0,
                      .tag = receive.pattern.wanted.tag,
                      .data = 0,
                      .peer = static_cast<weft_peer>(receive.pattern.wanted.source),
                      .flags = flags,
                      .status = WEFT_QUEUED};
}

[[gnu::noinline]] void unref_multi(MatchScope &scope, MultiReceive &multi)
{
    if (--multi.holders != 0)
        return;
    --scope.receiver->receives_pending;
    multi.quiet = scope.is_dropped(multi);
    if (multi.unread != 0)
        return;
    if (multi.quiet)
        scope.engine.blocks.give_back(&multi);
    else
        scope.received.push(multi);
}

} // namespace

void complete_slice(MatchScope &scope, Receive &slice)
{
    MultiReceive &whole = *slice.whole;
    slice.result.flags |= WEFT_MULTI;
    const std::size_t unread = scope.received.count;
    scope.report(slice, scope.received, scope.counters.recv);
    whole.unread += scope.received.count - unread;
    unref_multi(scope, whole);
}

void fail(MatchScope &scope, Receive &receive, Status status)
{
    receive.result.length = receive.result.lost = 0;
    receive.result.status = status;
    complete(scope, receive);
}

void fail_posted(MatchScope &scope, MatchQueues &from, Receive &receive, Status status)
{
    if (receive.role == Role::multi) {
        close_multi(scope, static_cast<MultiReceive &>(receive), status);
        return;
    }
    scope.withdraw(from, receive);
    const auto space = static_cast<std::size_t>(&from - scope.matchers.data());
    describe_unmatched(receive, WEFT_RECV | MatchScope::spaces[space]);
    fail(scope, receive, status);
}

void open_multi(MultiReceive &multi, std::uint32_t flags, std::uint32_t min_free)
{
    describe_unmatched(multi, WEFT_RELEASED | (flags & WEFT_UNTAGGED));
    multi.role = Role::multi;
    multi.min_free = min_free;
    multi.holders = 1;
    multi.unread = 0;
}

void on_slice_read(Engine &engine, Completions &queue, const Operation &slice)
{
    MultiReceive &multi = *static_cast<const Receive &>(slice).whole;
    if (--multi.unread != 0 || multi.holders != 0)
        return;
    if (multi.quiet)
        return engine.blocks.give_back(&multi);
    queue.ready.insert_after(nullptr, static_cast<Operation &>(multi));
    ++queue.count;
}

bool is_open(const MultiReceive &multi) { return multi.result.status == WEFT_QUEUED; }

Receive *take_slice(MatchScope &scope, MultiReceive &multi, std::size_t length)
{
    // Only a message that the whole buffer could not hold is truncated.
    const MutableBytes left(static_cast<std::byte *>(multi.buffer.start()), multi.buffer.size());
    const bool goes_here = length <= left.size() || multi.result.length == 0;
    auto *slice = goes_here ? scope.engine.create<Receive>() : nullptr;
    if (!slice) {
        close_multi(scope, multi, goes_here ? WEFT_ERR_RESOURCE : WEFT_OK);
        return nullptr;
    }
    const std::size_t taken = std::min(length, left.size());
    slice->role = Role::slice;
    slice->whole = &multi;
    slice->context = multi.context;
    slice->quiet = multi.quiet;
    slice->buffer.set(left.data(), taken);
    multi.buffer.set(left.data() + taken, left.size() - taken);
    multi.result.length += taken;
    ++multi.holders;

    // Empty messages take no room, so their completions need a bound of their own.
    if (multi.buffer.size() < std::max(multi.min_free, 1U) ||
        (!multi.quiet && scope.received.is_at_limit()))
        close_multi(scope, multi, WEFT_OK);
    return slice;
}

void close_multi(MatchScope &scope, MultiReceive &multi, Status status)
{
    if (List<match::Posted, match::Posted>::is_listed(multi))
        scope.withdraw(scope.matcher(multi.result.flags), multi);
    multi.result.status = status;
    if (status != WEFT_OK && !scope.is_dropped(multi))
        count(scope.counters.recv, status);
    unref_multi(scope, multi);
}

} // namespace weft::proto
