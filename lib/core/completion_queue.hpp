// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "core/mailbox.hpp"
#include "core/worker.hpp"
#include "proto/match_scope.hpp"
#include "proto/msg/receive.hpp"

#include <span>

namespace weft::core {

class CompletionQueue : public ListNode<CompletionQueue> {
public:
    CompletionQueue(Worker &owner, bool of_endpoint) : worker(owner), owned_by_endpoint(of_endpoint)
    {
        worker.all_queues.push_back(*this);
    }

    ~CompletionQueue()
    {
        worker.all_queues.remove(*this);
        for (weft_completion dropped; completions.count != 0;)
            if (proto::ArrayReader reader({&dropped, 1}); !pass_on_release())
                read(reader);
    }

    [[gnu::always_inline]] void poll(proto::CompletionReader auto &reader)
    {
        reader.queue = &completions;
        if (completions.count != 0)
            read(reader);
        worker.progress(reader);
        if (completions.count != 0)
            read(reader);
    }

    /// As weft_poll, which also reads the mailbox.
    [[gnu::always_inline]] std::size_t poll(std::span<weft_completion> room)
    {
        if (mailbox) [[unlikely]]
            return poll_with_mail(room);
        return poll_worker(room);
    }

    /// Whether an endpoint on that worker may report here.
    Result<> check_bindable(const Worker *of_endpoint) const
    {
        if (&worker == of_endpoint && !owned_by_endpoint)
            return {};
        return Error{WEFT_ERR_INVALID, "the completion queue is not one of the endpoint's worker; "
                                       "open it on that worker, and give both"};
    }

    bool has_unread() const { return completions.count != 0 || (mailbox && !mailbox->empty()); }

    [[gnu::noinline]] void read(proto::CompletionReader auto &reader)
    {
        while (completions.count != 0 && reader.take(completions.ready.front()->result)) {
            proto::Operation &operation = *completions.ready.pop_front();
            --completions.count;
            if ((operation.result.flags & (WEFT_MULTI | WEFT_REQUEST)) != 0) [[unlikely]]
                note_read(operation);
            worker.engine.blocks.give_back(&operation);
        }
    }

    /// Servers pause at this many unread requests, so that a new client's turn comes soon.
    static constexpr std::size_t max_unread_requests = 64;

    bool has_room_for_request() const { return completions.requests < max_unread_requests; }
    void note_request_gone()
    {
        if (--completions.requests < max_unread_requests / 2)
            while (InternalProtocol *server = paused_servers.pop_front())
                server->schedule();
    }

    Worker &worker;
    proto::Completions completions;
    const bool owned_by_endpoint; ///< It closes with its endpoint, and serves no other.
    std::size_t bindings = 0;
    std::size_t waiters = 0; ///< Threads in weft_wait.
    std::unique_ptr<Mailbox> mailbox;
    /// Scheduling one of these does nothing. It is scheduled when half of the requests are read.
    List<InternalProtocol, InternalProtocol> paused_servers;

private:
    void note_read(const proto::Operation &operation)
    {
        if ((operation.result.flags & WEFT_REQUEST) != 0)
            note_request_gone();
        else
            proto::on_slice_read(worker.engine, completions, operation);
    }

    /// If the oldest completion releases a multi-receive buffer, moves it to the queue of the
    /// endpoint that posted the buffer. It must not be dropped with this queue.
    bool pass_on_release()
    {
        proto::Operation *oldest = completions.ready.front();
        if (!oldest || (oldest->result.flags & WEFT_RELEASED) == 0)
            return false;
        for (CompletionQueue &other : worker.all_queues) {
            if (&other.completions == static_cast<proto::MultiReceive *>(oldest)->home) {
                completions.move(*oldest, other.completions);
                return true;
            }
        }
        return false;
    }

    [[gnu::always_inline]] std::size_t poll_worker(std::span<weft_completion> room)
    {
        proto::ArrayReader reader(room);
        poll(reader);
        return static_cast<std::size_t>(reader.next - room.data());
    }

    /// Mail and other completions take turns to go first, so that neither can starve the other.
    [[gnu::noinline]] std::size_t poll_with_mail(std::span<weft_completion> room)
    {
        if (!room.empty())
            mail_goes_first_ = !mail_goes_first_;
        std::size_t filled = mail_goes_first_ ? mailbox->read(room) : 0;
        filled += poll_worker(room.subspan(filled));
        return mail_goes_first_ ? filled : filled + mailbox->read(room.subspan(filled));
    }

    bool mail_goes_first_ = false;
};

} // namespace weft::core
