// SPDX-License-Identifier: BSD-3-Clause
#include "cm/listener.hpp"

#include "core/endpoint.hpp"
#include "core/last_error.hpp"
#include "runtime/text.hpp"
#include "wire/address.hpp"
#include "wire/connection.hpp"

namespace weft::core {
namespace {

Error unknown_request()
{
    return {WEFT_ERR_INVALID, "the request is stale or not of this listener; answer each "
                              "WEFT_REQUESTED once, with its `data`"};
}

} // namespace

Status Listener::start() { return std::min(await_request(), WEFT_OK); }

Status Listener::await_request()
{
    // The reserved event also keeps the queue open.
    if (const Status status =
            next_event_ ? WEFT_OK : reserve(next_event_, events_, Direction::receive);
        status < 0 || receiving_ || requests_.size() >= WEFT_MAX_REQUESTS)
        return status;
    const auto make_record = [this] {
        next_request_ = requests_.extract(requests_.try_emplace(RequestId{}).first);
    };
    if (!next_request_ && !if_memory_allows(make_record))
        return refuse(out_of_memory());
    const Status status = receive({PeerId::any, connection_tag(wire::ConnectionStep::request, 0)},
                                  wire::token_mask, {next_request_.mapped().data}, *this);
    receiving_ = status >= 0;
    return status;
}

void Listener::run() noexcept { await_request(); }

void Listener::check_liveness(Instant /*now*/)
{
    if (!receiving_) // Memory may have been short.
        schedule();
}

void Listener::describe(const Label & /*label*/, StatsRow &row) const
{
    if (requests_.size() >= WEFT_MAX_REQUESTS)
        row.text("limit", fmt::format("{} requests without an answer", int{WEFT_MAX_REQUESTS}));
}

void Listener::finished(const weft_completion &result) noexcept
{
    receiving_ = false;
    if (const PeerId peer{result.peer}; result.status == WEFT_OK && is_connected(peer)) {
        WEFT_ASSERT(next_request_ && next_event_); // Both were made before the receive was posted.
        next_request_.key() = RequestId{++last_id_};
        Request &request = requests_.insert(std::exchange(next_request_, {})).position->second;
        request.peer = peer;
        request.token = result.tag & wire::token_mask;
        next_event_.result() = {.context = endpoint_.context,
                                .buffer = request.data.data(),
                                .length = result.length,
                                .lost = 0,
                                .tag = WEFT_REQUESTED,
                                .data = last_id_,
                                .peer = result.peer,
                                .flags = WEFT_CONNECTION,
                                .status = WEFT_OK};
        next_event_.deliver();
    }
    await_request();
}

void Listener::peer_failed(PeerId peer, const Error & /*error*/)
{
    for (auto &[id, request] : requests_)
        request.abandoned |= request.peer == peer;
}

Result<std::uint64_t> Listener::token_of(RequestId id)
{
    const auto found = requests_.find(id);
    if (found == requests_.end())
        return unknown_request();
    if (!found->second.abandoned)
        return found->second.token;
    const std::string name = name_of(found->second.peer);
    requests_.erase(found);
    schedule();
    return make_error(WEFT_ERR_PEER_GONE, "{} has left since it asked to connect", name);
}

Status Listener::answer(RequestId id, const std::optional<Address> &acceptor, Bytes data)
{
    const auto found = requests_.find(id);
    if (found == requests_.end())
        return refuse(unknown_request());

    std::array<std::byte, sizeof(weft_address) + WEFT_MAX_PRIVATE> message;
    wire::Writer out(message.data());
    wire::ConnectReply admission = wire::ConnectReply::rejected;
    if (acceptor) {
        out.put(wire::encode(*acceptor));
        admission = acceptor->ip == endpoint_.address().ip ? wire::ConnectReply::accepted_here
                                                           : wire::ConnectReply::accepted;
    }
    out.put_bytes(data);
    if (const Request &request = found->second; !request.abandoned) {
        const Label label = {request.peer,
                             connection_tag(wire::ConnectionStep::answer, request.token),
                             static_cast<std::uint64_t>(admission)};
        const Status status = send(label, {message.data(), out.position()}, nullptr, WEFT_INJECT);
        if (status == WEFT_AGAIN)
            return refuse({WEFT_ERR_RESOURCE, "the listener has no room for the answer; poll it, "
                                              "or raise --vdev=weft_engine0,budget=SIZE"});
        if (status < 0)
            return status;
    }
    requests_.erase(found);
    schedule();
    return WEFT_OK;
}

} // namespace weft::core
