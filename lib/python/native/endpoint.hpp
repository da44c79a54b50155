// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "inbox.hpp"
#include "runtime.hpp"

#include <future>
#include <unordered_map>
#include <unordered_set>

namespace weft::python {

/// Raises SystemExit in a thread that the exiting interpreter will not wait for.
void check_not_abandoned();

/// The GIL guards it. Whatever runs Python code, or releases the GIL, may let another thread close
/// it, so nothing of the kind stands between check_open() and a call on the worker.
class Endpoint {
public:
    /// `opened` is as for a Worker. `self` is the Python object that this is part of.
    Endpoint(weft_endpoint *opened, nb::handle self);
    Endpoint(const Endpoint &) = delete;
    Endpoint &operator=(const Endpoint &) = delete;
    ~Endpoint();

    bool is_open() const { return phase_ == Phase::open && !is_forked; }
    void check_open() const
    {
        if (!is_open()) [[unlikely]]
            refuse_use();
    }

    /// `call` makes the post, with the state as its context. It is repeated while there is no room.
    void post(const StatePtr &state, auto &&call)
    {
        // Or a program that never waits would hold every buffer, and not learn of failures.
        constexpr unsigned posts_between_polls = 64;
        if (++posts_since_poll_ >= posts_between_polls) [[unlikely]]
            poll();
        weft_status status = WEFT_AGAIN;
        while ((status = use(call)) == WEFT_AGAIN) [[unlikely]]
            await_room();
        check(status);
        if (status == WEFT_QUEUED) {
            finisher.add_pending(state);
        } else {
            state->is_finished = true;
            state->release_buffers();
        }
    }

    /// For a call on the worker that does not block.
    weft_status use(auto &&call)
    {
        check_open();
        const Worker::Priority priority(worker);
        return call();
    }

    /// Starts an operation that takes the next arrival of an inbox.
    void take(Inbox &inbox, const StatePtr &taker);
    /// The result is that of weft_cancel.
    weft_status cancel(const StatePtr &state);
    void drop_peer(weft_peer peer);

    /// Makes progress, unless a waiting thread is doing so.
    void poll();
    /// False if the deadline came first.
    bool wait(const OperationState &state, Clock::time_point deadline);
    /// For an event loop, whenever the descriptor is readable.
    void run_for_event_loop();

    /// The endpoint closes its attachments before itself.
    void attach(std::shared_ptr<Attachment> attachment);
    /// Closes one sooner. That may block.
    void detach(const std::shared_ptr<Attachment> &attachment);
    /// The same for a destructor.
    void detach_or_warn(const std::shared_ptr<Attachment> &attachment) noexcept;

    void close();
    static void close_all_at_exit();

    Worker worker;
    Finisher finisher;
    Inbox messages{finisher, &worker};
    Inbox notifications{finisher, nullptr};
    Inbox requests{finisher, nullptr};
    /// The operations that are fetching a request, by its handle.
    std::unordered_map<std::uint64_t, OperationState *> fetches;
    const nb::handle object;

private:
    enum class Phase { open, closing, closed };

    [[noreturn]] void refuse_use() const;
    std::array<Inbox *, 3> inboxes() { return {&messages, &notifications, &requests}; }
    StatePtr state_of(const weft_completion &done);
    void finish(StatePtr state);
    void record(std::span<const weft_completion> completions);
    void match();
    void await_room();
    void wait_without_gil(const OperationState *state, Clock::time_point limit, bool is_fresh);
    void begin_close();
    Worker::Closed close_worker();
    Result<> end_close(Worker::Closed closed);

    Phase phase_ = Phase::open;
    Waiter *leader_ = nullptr;
    unsigned posts_since_poll_ = 0;
    Clock::time_point loop_spins_until_;
    std::unordered_set<std::shared_ptr<Attachment>> attachments_;
    std::shared_future<Worker::Closed> closer_;
    nb::object kept_for_closer_;
};

} // namespace weft::python
