// SPDX-License-Identifier: BSD-3-Clause
#include "calls.hpp"

namespace testpmd {
namespace {

constexpr std::uint32_t echo_method = 1;

} // namespace

CallLoop::CallLoop(Session &session, const Test &test)
    : Window(session, test, test.handling != DataMode::none),
      slots_(handling_ == DataMode::none ? 1 : window_)
{
}

weft::Result<CallLoop> CallLoop::prepare(Session &session, const Test &test)
{
    CallLoop calls(session, test);
    const std::size_t stride = slot_stride(test.size);
    const std::size_t length = round_up(calls.slots_.size() * stride, page_size);
    const auto memory = WEFT_TRY(session.allocate(2 * length, test.pool));
    for (std::size_t offset = 0; Slot & slot : calls.slots_) {
        slot = {memory.subspan(offset, test.size), memory.subspan(length + offset, test.size)};
        calls.free_slots_.push_back(&slot);
        offset += stride;
    }
    calls.op_.request = calls.slots_[0].out.data();
    calls.op_.reply = calls.slots_[0].in.data();
    calls.op_.request_length = calls.op_.reply_room = test.size;
    calls.op_.peer = static_cast<weft_peer>(session.peer());
    calls.op_.method = echo_method;
    // As a real client would have, but longer than a debugger needs.
    calls.op_.timeout_ms = 3'600'000;
    WEFT_TRY(weft::serve(session.endpoint(), echo_method));
    WEFT_TRY(session.set_depth(test.depth));
    return calls;
}

CallLoop::Slot *CallLoop::take_slot()
{
    Slot *slot = free_slots_.empty() ? nullptr : free_slots_.back();
    if (slot && handling_ != DataMode::none)
        free_slots_.pop_back();
    return slot;
}

void CallLoop::free_slot(void *slot)
{
    if (slot && handling_ != DataMode::none)
        free_slots_.push_back(static_cast<Slot *>(slot));
}

bool CallLoop::assign_slot()
{
    while (free_slots_.empty())
        if (!poll())
            return false;
    Slot &slot = *take_slot();
    slot.serial = next_serial_++;
    write_payload(handling_, slot.out, slot.serial);
    op_.request = slot.out.data();
    op_.reply = slot.in.data();
    op_.context = &slot;
    return true;
}

void CallLoop::check_reply(const weft::Completion &done)
{
    const Slot &slot = *static_cast<Slot *>(done.context);
    if (done.length != slot.in.size() || !payload_is_correct(handling_, slot.in, slot.serial))
        ++errors_;
    free_slot(done.context);
}

bool CallLoop::end_round()
{
    const weft::SendOptions options = {.tag = signal_tag, .flags = WEFT_QUIET};
    return retry_post(
        [&] { return endpoint_->send(session_->peer(), std::span<char>(), options); });
}

bool CallLoop::answer(const weft::Completion &request, std::uint32_t flags)
{
    if (request.lost != 0) [[unlikely]] {
        unfetched_.push_back(request);
        return true;
    }
    Slot *slot = nullptr;
    if (request.length > WEFT_MAX_IN_PLACE) [[unlikely]]
        slot = &slots_[std::size_t(request.bytes().data() - slots_[0].in.data()) /
                       slot_stride(slots_[0].in.size())];
    const weft::Posted posted =
        weft::reply(*endpoint_, request, request.bytes(), {.context = slot, .flags = flags});
    if (posted.status == WEFT_QUEUED) [[unlikely]]
        ++pending_;
    else if (slot) [[unlikely]]
        free_slot(slot);
    return posted || fail(posted.error());
}

bool CallLoop::fetch_waiting()
{
    for (; !unfetched_.empty() && !free_slots_.empty(); unfetched_.pop_front())
        if (const weft::Posted posted =
                weft::fetch(*endpoint_, unfetched_.front(), take_slot()->in);
            !posted)
            return fail(posted.error());
    return true;
}

bool CallLoop::answer_until_signal()
{
    // This receive also tells of the connector's death.
    const weft::RecvOptions end = {.from = session_->peer(), .tag = signal_tag};
    if (const weft::Posted posted = endpoint_->recv(std::span<char>(), end); !posted)
        return fail(posted.error());
    for (pending_ = 1; pending_ > 0;) {
        const std::span<weft::Completion> burst = endpoint_->poll(completions_);
        for (const weft::Completion &done : burst) {
            if (!done.ok()) [[unlikely]]
                return fail(done);
            if (!done.is(WEFT_REQUEST)) [[unlikely]] {
                --pending_;
                free_slot(done.context);
            } else if (!answer(done, &done == &burst.back() ? 0 : WEFT_MORE)) {
                return false;
            }
        }
        if (!unfetched_.empty() && !fetch_waiting()) [[unlikely]]
            return false;
    }
    return true;
}

} // namespace testpmd
