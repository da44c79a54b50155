// SPDX-License-Identifier: BSD-3-Clause
// The measured remote calls of one test: what MessageLoop is for messages. The listener answers
// each request with its own bytes.
#pragma once

#include "window.hpp"

#include <weft/rpc.hpp>

#include <deque>
#include <vector>

namespace testpmd {

class CallLoop : public Window<CallLoop> {
public:
    static weft::Result<CallLoop> prepare(Session &session, const Test &test);

    // The connector.

    /// Posts up to a burst, and polls only if it has to.
    [[nodiscard]] bool post(std::size_t count)
    {
        for (; count > 0; --count, ++pending_) {
            if (handling_ != DataMode::none && !assign_slot()) [[unlikely]]
                return false;
            op_.flags = count > 1 ? WEFT_MORE : 0;
            if (!retry_post([this] { return weft_call(endpoint_->handle(), &op_); })) [[unlikely]]
                return false;
        }
        return true;
    }

    [[nodiscard]] bool poll()
    {
        for (const weft::Completion &done : endpoint_->poll(completions_)) {
            if (!done.ok()) [[unlikely]]
                return fail(done);
            --pending_;
            if (done.context) [[unlikely]]
                check_reply(done);
        }
        return true;
    }

    [[nodiscard]] bool end_round();

    /// The listener's part: it answers until the connector ends the round.
    static bool serve(CallLoop &calls, std::uint64_t /*count*/)
    {
        return calls.answer_until_signal();
    }

private:
    /// The buffers of one call. The listener has only `in`.
    struct Slot {
        std::span<std::byte> out;
        std::span<std::byte> in;
        std::uint64_t serial = 0;
    };

    CallLoop(Session &session, const Test &test);

    /// Gives the next call buffers of its own, and fills its request.
    bool assign_slot();
    void check_reply(const weft::Completion &done);

    bool answer(const weft::Completion &request, std::uint32_t flags);
    bool fetch_waiting();
    bool answer_until_signal();
    /// A slot that every call shares is always free.
    Slot *take_slot();
    void free_slot(void *slot);

    weft_call_op op_{};
    std::vector<Slot> slots_;
    std::vector<Slot *> free_slots_;
    std::deque<weft::Completion> unfetched_;
    std::uint64_t next_serial_ = 0;
};

} // namespace testpmd
