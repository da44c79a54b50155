// SPDX-License-Identifier: BSD-3-Clause
// The measured messages of one test: their buffers, their prebuilt operations, and the few verbs
// that modes are written in. The verbs are inline, and return false rather than build a Result,
// because the speed targets are measured through them.
#pragma once

#include "window.hpp"

#include <vector>

namespace testpmd {

class MessageLoop : public Window<MessageLoop> {
public:
    static weft::Result<MessageLoop> prepare(Session &session, const Test &test, Side side);

    bool can_receive() const { return pending_receives_ + burst_ <= window_; }

    /// Each posts up to a burst, and polls only if it has to.
    [[nodiscard]] bool send(std::size_t count) { return post(out_, pending_, count); }
    [[nodiscard]] bool receive(std::size_t count) { return post(in_, pending_receives_, count); }

    [[nodiscard]] bool poll()
    {
        // Quiet sends never complete. They count until a poll, so that a sender polls at times.
        if (quiet_)
            pending_ = 0;
        return take(endpoint_->poll(completions_));
    }

    /// Polls until neither a send nor a receive is pending.
    [[nodiscard]] bool drain()
    {
        while (pending_receives_ + pending_ > 0)
            if (!poll())
                return false;
        return true;
    }

    /// Sleeps until no receive is pending.
    [[nodiscard]] bool await_receives();
    /// An empty message with a tag of its own, which arrives after all that was sent before.
    [[nodiscard]] bool signal();
    /// Polls until the peer's has come, and nothing is pending.
    [[nodiscard]] bool await_signal();

private:
    /// A buffer that one message has to itself.
    struct Slot {
        std::span<std::byte> bytes;
        std::uint64_t serial = 0;
        bool busy = false;
    };

    template <typename Op>
    struct Direction {
        std::vector<Op> ops;     ///< A burst of them.
        std::vector<Slot> slots; ///< Only if the data is handled.
        std::size_t next_slot = 0;
        std::uint64_t next_serial = 0;
    };

    MessageLoop(Session &session, const Test &test);

    [[gnu::always_inline]] bool take(std::span<const weft::Completion> completions)
    {
        for (const weft::Completion &done : completions) {
            if (!done.ok()) [[unlikely]]
                return fail(done);
            --(done.is_recv() ? pending_receives_ : pending_);
            if (done.context) [[unlikely]]
                release(done);
        }
        return true;
    }

    weft::PostedBurst submit(std::span<const weft::SendOp> ops)
    {
        return burst_ > 1 ? endpoint_->send(ops) : single(weft_send(handle_, ops.data()));
    }

    weft::PostedBurst submit(std::span<const weft::RecvOp> ops)
    {
        return burst_ > 1 ? endpoint_->recv(ops) : single(weft_recv(handle_, ops.data()));
    }

    static weft::PostedBurst single(weft::Status status)
    {
        return {{status}, status < 0 ? 0U : 1U};
    }

    template <typename Op>
    bool post(Direction<Op> &direction, std::size_t &pending, std::size_t count)
    {
        if (handling_ != DataMode::none && !assign_slots(direction, count)) [[unlikely]]
            return false;
        for (std::span<const Op> ops(direction.ops.data(), count);;) {
            const weft::PostedBurst posted = submit(ops);
            pending += posted.accepted;
            if (posted) [[likely]]
                return true;
            if (!recover(posted))
                return false;
            ops = ops.subspan(posted.accepted);
        }
    }

    template <typename Op>
    void lay_out(Direction<Op> &direction, const Op &op, std::span<std::byte> memory);
    /// Gives each of the first `count` operations a buffer of its own, and fills those of sends.
    template <typename Op>
    bool assign_slots(Direction<Op> &direction, std::size_t count);
    void release(const weft::Completion &done);

    weft_endpoint *handle_;
    bool quiet_ = false;
    std::size_t pending_receives_ = 0; ///< `pending_` has only the sends.
    Direction<weft::SendOp> out_;
    Direction<weft::RecvOp> in_;
};

} // namespace testpmd
