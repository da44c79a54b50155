// SPDX-License-Identifier: BSD-3-Clause
// From a message that has arrived to the completion of its request.
#include "core/internal_messages.hpp"
#include "proto/msg/message.hpp"
#include "rpc/server.hpp"
#include "runtime/unwinding.hpp"
#include "wire/call.hpp"

namespace weft::rpc {
namespace {

/// A client may have this many admitted whatever the others hold.
constexpr std::size_t guaranteed_requests = 16;
/// Of one client. Only a flood makes small requests wait at their sender.
constexpr std::size_t max_unreported = 32;

} // namespace

Server::Server(core::Endpoint &owner)
    : InternalProtocol(owner), buffers_(WEFT_MAX_IN_PLACE, owner.worker.placement()),
      budget_(owner.worker.runtime.settings.budget / 2)
{
    owner.server = this;
}

[[gnu::flatten]] proto::Completions *Server::take(proto::Connection &from, wire::EagerFrame frame,
                                                  std::uint64_t tag, weft_completion &done) noexcept
{
    const Bytes bytes = frame.payload();
    const std::size_t slot = slot_of(from.peer);
    const auto method = methods_.find(static_cast<std::uint32_t>(frame.data()));
    if (has_arrivals_ || waiting_ != 0 || !has_memory() || endpoint_.closing ||
        !endpoint_.recv_queue.has_room_for_request() || tag == wire::request_tag(wire::probe_id) ||
        method == methods_.end() || slot >= callers_.size() ||
        callers_[slot].unreported_count != 0 || bytes.size() > WEFT_MAX_IN_PLACE ||
        !reserve_for(bytes.size())) [[unlikely]]
        return nullptr;
    Request &request = create_request(callers_[slot], from, tag, method->first);
    request.context = method->second;
    resize(request, bytes.size());
    copy_bytes(request.bytes.data(), bytes.data(), bytes.size());
    request.state = Request::State::reported;
    request.handle = handles_.insert(request);
    describe(request, request.bytes, done);
    from.charge(wire::CreditType::bytes, wire::cost_in_bytes(bytes.size()));
    return &endpoint_.received;
}

bool Server::consume_unexpected(const Label &label)
{
    if (label.tag == wire::request_tag(wire::probe_id)) [[unlikely]]
        return true;
    has_arrivals_ = true;
    schedule();
    return false;
}

bool Server::collect_arrivals()
{
    match::UnexpectedQueue &arrivals = endpoint_.matcher(wire::Label::internal).unexpected;
    const match::Pattern any_request{{wire::request_tag(0), PeerId::any}, wire::call_id_mask};
    while (match::Unexpected *message = arrivals.find(any_request)) {
        const std::size_t slot = slot_of(message->envelope.source);
        if (slot >= callers_.size() && !if_memory_allows([&] { callers_.resize(slot + 1); }))
            return false;
        Caller &caller = callers_[slot];
        arrivals.remove(*message);
        caller.waiting.push_back(*message);
        ++waiting_;
        ready_.include(caller);
    }
    has_arrivals_ = false;
    return true;
}

Server::Caller *Server::next_caller()
{
    for (;;) {
        Caller *caller =
            (has_memory() && !over_budget_.empty() ? over_budget_ : ready_).pop_front();
        if (caller && !has_memory() && caller->admitted >= guaranteed_requests) [[unlikely]]
            over_budget_.push_back(*caller);
        else if (!caller || caller->unreported_count < max_unreported) [[likely]]
            return caller;
    }
}

[[gnu::noinline]] void Server::wake(Caller &caller)
{
    if (!caller.waiting.empty()) {
        if (caller.admitted == guaranteed_requests - 1)
            over_budget_.exclude(caller);
        ready_.include(caller);
    }
    if (waiting_ != 0)
        schedule();
}

void Server::run() noexcept
{
    if (endpoint_.closing) [[unlikely]]
        return;
    core::CompletionQueue &queue = endpoint_.recv_queue;
    bool is_short_of_memory = !collect_arrivals();
    // One at least, so that servers which share the queue all get on.
    do {
        Caller *caller = next_caller();
        if (!caller)
            break;
        is_short_of_memory |= !admit(*caller);
        if (!caller->waiting.empty())
            ready_.include(*caller);
    } while (queue.has_room_for_request() && !is_short_of_memory);

    if (is_short_of_memory) [[unlikely]]
        schedule_at(endpoint_.worker.runtime.clock->now());
    if (!queue.has_room_for_request()) {
        queue.paused_servers.exclude(*this);
        queue.paused_servers.push_back(*this);
    }
}

[[gnu::noinline]] bool Server::add_handle()
{
    return if_memory_allows([&] { handles_.reserve(admitted_ + 1); });
}

bool Server::reserve_for(std::size_t length)
{
    // For itself, its completion, and a receive.
    Pool *pool = pool_for(length);
    return endpoint_.engine.blocks.reserve(3) && (!pool || pool->reserve(1)) &&
           (admitted_ < handles_.capacity() || add_handle());
}

Server::Request &Server::create_request(Caller &caller, const proto::Connection &from,
                                        std::uint64_t tag, std::uint32_t method)
{
    static_assert(sizeof(Request) <= proto::block_size &&
                  std::is_trivially_destructible_v<Request>);
    Request &request = *new (endpoint_.engine.blocks.take()) Request(*this, caller);
    request.call_id = tag & wire::call_id_mask;
    request.connection = from.serial;
    request.peer = from.peer;
    request.method = method;
    ++caller.admitted;
    ++admitted_;
    return request;
}

bool Server::admit(Caller &caller)
{
    proto::Message &message = *caller.waiting.front();
    const bool is_small = message.length <= WEFT_MAX_IN_PLACE;
    if (!reserve_for(is_small ? message.length : 0))
        return false;
    caller.waiting.remove(message);
    --waiting_;
    // A probe gets here if memory was short. An announcement is the only way to send a large
    // request.
    if (message.connection->failed() || message.envelope.tag == wire::request_tag(wire::probe_id) ||
        (!is_small && message.kind != proto::Message::Kind::announced)) [[unlikely]] {
        proto::discard_kept(message, false);
        return true;
    }

    Request &request = create_request(caller, *message.connection, message.envelope.tag,
                                      static_cast<std::uint32_t>(message.data));
    const auto method = methods_.find(request.method);
    if (method == methods_.end()) [[unlikely]] {
        request.unfetched = &message;
        answer(request, {}, wire::unknown_method);
        return true;
    }
    request.context = method->second;
    request.completion = endpoint_.engine.create<proto::Operation>();
    if (is_small) [[likely]]
        take_bytes(request, message);
    else
        request.unfetched = &message;
    caller.unreported.push_back(request);
    ++caller.unreported_count;
    report_in_order(caller);
    return true;
}

void Server::take_bytes(Request &request, proto::Message &message)
{
    resize(request, message.length);
    proto::account(message, -1);
    if (message.kind == proto::Message::Kind::announced ||
        message.connection->rx.assembling == &message) [[unlikely]] {
        request.state = Request::State::receiving;
        return proto::deliver(message, *core::create_receive(endpoint_, request.bytes, request));
    }
    message.bounce.for_each_piece([&](std::size_t offset, Bytes piece) {
        copy_bytes(request.bytes.data() + offset, piece.data(), piece.size());
    });
    proto::release(message);
}

void Server::report_in_order(Caller &caller)
{
    for (Request &request : caller.unreported) {
        if (request.state == Request::State::receiving)
            return;
        caller.unreported.remove(request);
        --caller.unreported_count;
        if (endpoint_.closing) {
            release(request);
        } else {
            request.handle = handles_.insert(request);
            report(request, request.bytes, WEFT_OK);
        }
    }
}

void Server::describe(const Request &request, MutableBytes bytes, weft_completion &done)
{
    done = {.context = request.context,
            .buffer = bytes.data(),
            .length = bytes.size(),
            .lost = request.unfetched ? request.unfetched->length : 0,
            .tag = request.method,
            .data = request.handle,
            .peer = static_cast<weft_peer>(request.peer),
            .flags = WEFT_REQUEST,
            .status = WEFT_OK};
}

void Server::report(Request &request, MutableBytes bytes, Status status)
{
    describe(request, bytes, request.completion->result);
    request.completion->result.status = status;
    request.state = Request::State::reported;
    endpoint_.received.push(*std::exchange(request.completion, nullptr));
    ++endpoint_.received.requests;
}

void Server::Request::finished(const weft_completion &result) noexcept
{
    Server &owner = server;
    Caller &from = caller;
    if (state == State::receiving) {
        state = State::received;
        if (result.status != WEFT_OK) {
            from.unreported.remove(*this);
            --from.unreported_count;
            owner.release(*this);
        }
        owner.report_in_order(from);
        owner.wake(from);
    } else if (state == State::fetching) {
        // A closing endpoint takes no reply, but the buffer has to come back.
        const Status status = owner.endpoint_.closing ? WEFT_ERR_CANCELED : result.status;
        if (status != WEFT_ERR_CANCELED || (owner.endpoint_.quiet_cancel_flags & WEFT_RECV) == 0)
            owner.report(*this, {static_cast<std::byte *>(result.buffer), result.length}, status);
        if (status != WEFT_OK)
            owner.release(*this);
    } else {
        if (state == State::lending) {
            completion->result.status = result.status;
            completion->result.length = result.status == WEFT_OK ? completion->result.length : 0;
            completion->failed_in = nullptr; // It stops no fence.
            core::Endpoint &endpoint = owner.endpoint_;
            endpoint.report(*std::exchange(completion, nullptr), *endpoint.sent,
                            endpoint.counters.send);
        }
        owner.release(*this);
    }
}

void Server::release_for_close()
{
    for (std::size_t slot = 0; waiting_ != 0; ++slot)
        for (; proto::Message *message = callers_[slot].waiting.pop_front(); --waiting_)
            proto::discard_kept(*message, true);
    if (handles_.size() == 0)
        return;
    // Their buffers are about to go.
    core::CompletionQueue &queue = endpoint_.recv_queue;
    for (proto::Operation &unread : queue.completions.ready) {
        weft_completion &result = unread.result;
        const Request *request =
            (result.flags & WEFT_REQUEST) != 0 ? handles_.find(result.data) : nullptr;
        if (request && result.buffer != request->bytes.data()) { // The user's, from weft_fetch.
            result.status = WEFT_ERR_CANCELED;
        } else if (request) {
            queue.completions.remove(unread);
            queue.note_request_gone();
            endpoint_.engine.blocks.give_back(&unread);
        }
    }
    handles_.for_each([this](Request &request) {
        if (request.state == Request::State::reported)
            release(request);
    });
}

} // namespace weft::rpc
