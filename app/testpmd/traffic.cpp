// SPDX-License-Identifier: BSD-3-Clause
#include "traffic.hpp"

#include "mode.hpp"
#include "payload.hpp"

#include <type_traits>

namespace testpmd {

MessageLoop::MessageLoop(Session &session, const Test &test)
    : Window(session, test, test.handling != DataMode::none), handle_(endpoint_->handle())
{
}

weft::Result<MessageLoop> MessageLoop::prepare(Session &session, const Test &test, Side side)
{
    MessageLoop traffic(session, test);
    std::size_t out_size = test.size;
    std::size_t in_size = test.mode->echoes ? test.size : 0;
    if (side == Side::listener)
        std::swap(out_size, in_size);

    const std::size_t buffers = test.handling == DataMode::none ? 1 : traffic.window_;
    const std::size_t out_length = round_up(buffers * slot_stride(out_size), page_size);
    const std::size_t in_length = buffers * slot_stride(in_size);
    const auto memory = WEFT_TRY(session.allocate(out_length + in_length, test.pool));
    WEFT_TRY(session.set_depth(test.depth));

    const std::span<std::byte> out = memory.first(out_length);
    const std::span<std::byte> in = memory.subspan(out_length);
    traffic.quiet_ = out_size <= largest_inject;
    const std::uint32_t flags = traffic.quiet_ ? WEFT_INJECT | WEFT_QUIET : 0;
    traffic.lay_out(traffic.out_,
                    {session.peer(), out.first(out_size), {.tag = measured_tag, .flags = flags}},
                    out);
    traffic.lay_out(traffic.in_, {in.first(in_size), {.from = session.peer(), .tag = measured_tag}},
                    in);
    return traffic;
}

template <typename Op>
void MessageLoop::lay_out(Direction<Op> &direction, const Op &op, std::span<std::byte> memory)
{
    direction.ops.assign(burst_, op);
    if (handling_ == DataMode::none)
        return;
    for (std::size_t index = 0; index < window_; ++index)
        direction.slots.push_back({memory.subspan(index * slot_stride(op.length), op.length)});
}

template <typename Op>
bool MessageLoop::assign_slots(Direction<Op> &direction, std::size_t count)
{
    constexpr bool sending = std::is_same_v<Op, weft::SendOp>;
    for (Op &op : std::span(direction.ops).first(count)) {
        Slot &slot = direction.slots[direction.next_slot];
        if (++direction.next_slot == window_)
            direction.next_slot = 0;
        // Room in the window does not prove it free: completions may come out of order.
        while (slot.busy)
            if (!poll())
                return false;
        slot.serial = direction.next_serial++;
        slot.busy = !(sending && quiet_);
        if constexpr (sending)
            write_payload(handling_, slot.bytes, slot.serial);
        op.buffer = slot.bytes.data();
        op.context = &slot;
    }
    return true;
}

template bool MessageLoop::assign_slots(Direction<weft::SendOp> &, std::size_t);
template bool MessageLoop::assign_slots(Direction<weft::RecvOp> &, std::size_t);

void MessageLoop::release(const weft::Completion &done)
{
    Slot &slot = *static_cast<Slot *>(done.context);
    slot.busy = false;
    if (done.is_recv() && (done.length != slot.bytes.size() ||
                           !payload_is_correct(handling_, slot.bytes, slot.serial)))
        ++errors_;
}

bool MessageLoop::await_receives()
{
    while (pending_receives_ > 0)
        if (!take(endpoint_->wait(completions_)))
            return false;
    return true;
}

bool MessageLoop::signal()
{
    const weft::SendOp op(session_->peer(), std::span<char>(),
                          {.tag = signal_tag, .flags = WEFT_QUIET});
    return retry_post([&] { return weft_send(handle_, &op); });
}

bool MessageLoop::await_signal()
{
    const weft::RecvOp op(std::span<char>(), {.from = session_->peer(), .tag = signal_tag});
    if (!retry_post([&] { return weft_recv(handle_, &op); }))
        return false;
    ++pending_receives_;
    return drain();
}

} // namespace testpmd
