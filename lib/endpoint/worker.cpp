// SPDX-License-Identifier: BSD-3-Clause
// The worker's loop. worker_links.cpp has its set-up.
#include "endpoint/worker.hpp"

#include "endpoint/endpoint.hpp"
#include "proto/dispatch.hpp"
#include "proto/failure.hpp"
#include "proto/reassembly.hpp"
#include "proto/rendezvous.hpp"
#include "proto/send.hpp"

namespace weft::core {

void Worker::progress()
{
    if (ticker_.worth_a_look()) [[unlikely]]
        look_at_clock();

    bool found_work = false;
    for (const std::unique_ptr<OpenLink> &open : links_) {
        if (const std::size_t count = open->link->receive(burst_)) {
            proto::dispatch(std::span(burst_).first(count));
            found_work = true;
        }
    }
    if (!engine.reassembly.idle())
        proto::run_reassembly(engine);
    if (!engine.rendezvous.idle())
        proto::run_rendezvous(engine);
    if (!engine.transmitting.empty())
        proto::run_transmit(engine);
    if (!engine.ending.empty()) [[unlikely]]
        proto::wind_up_failed(engine);
    courtesy_.polled(found_work);
}

std::size_t Worker::input(std::span<rte_mbuf *> packets)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        packets = packets.first(open->link->input(packets));
    return packets.size();
}

void Worker::look_at_clock()
{
    constexpr Duration review_period = std::chrono::milliseconds(100);
    const std::optional<Instant> now = ticker_.due();
    if (!now)
        return;
    if (*now >= next_review_) {
        next_review_ = *now + review_period;
        for (const auto &[context, endpoint] : endpoints_)
            endpoint->mark_awaited_peers();
    }
    for (const std::unique_ptr<OpenLink> &open : links_)
        open->link->tick(*now);
    proto::revisit_refusals(engine);
    courtesy_.tick();
}

void OpenLink::accepted(link::ChannelPtr channel, ContextId local, const Address &remote)
{
    Address sender = remote;
    if (!sender.host.known() && is_local(sender.ip))
        sender.host = worker.runtime.host;
    if (Endpoint *endpoint = worker.endpoint(local))
        endpoint->accept({std::move(channel), &device}, sender);
}

void OpenLink::failed(link::Channel &channel, const Error &error)
{
    proto::fail(proto::Connection::of(channel), error);
}

} // namespace weft::core
