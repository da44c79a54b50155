// SPDX-License-Identifier: BSD-3-Clause
// The worker's loop. worker_links.cpp has its set-up, and worker_waiting.cpp its sleep.
#include "core/worker.hpp"

#include "core/endpoint.hpp"
#include "proto/dispatch.hpp"
#include "proto/failure.hpp"
#include "proto/msg/buffered_recv.hpp"
#include "proto/msg/reassembly.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/send.hpp"

namespace weft::core {

inline bool Worker::receive(OpenLink &open)
{
    if (open.unmatched.empty()) [[likely]] {
        const std::size_t count = open.link->receive(open.burst);
        if (count == 0)
            return false;
        open.unmatched = std::span(open.burst).first(count);
    }
    ++events;
    open.unmatched = proto::dispatch(open.unmatched, engine.catching_up
                                                         ? proto::OnShortage::pause
                                                         : proto::OnShortage::pause_after_a_match);
    return true;
}

[[gnu::noinline]] bool Worker::receive_beside_stage()
{
    const auto &stage = engine.reassembly;
    bool found_work = false;
    for (const std::unique_ptr<OpenLink> &open : links_) {
        const std::uint64_t before = stage.submitted();
        found_work |= stage.collected() >= open->lent_until && receive(*open);
        if (stage.submitted() != before)
            open->lent_until = stage.submitted();
    }
    return found_work;
}

[[gnu::noinline]] void Worker::finish_bursts()
{
    for (const std::unique_ptr<OpenLink> &open : links_) {
        events += open->unmatched.size();
        open->unmatched = proto::dispatch(open->unmatched, proto::OnShortage::keep);
        // What is left waits for memory, and must not outlive its channel.
        const auto gone = std::ranges::remove_if(open->unmatched, [](const link::Packet &packet) {
            return proto::Connection::of(*packet.channel).failed();
        });
        open->unmatched = {open->unmatched.begin(), gone.begin()};
    }
    proto::finish_reassembly(engine);
}

void Worker::progress() noexcept
try {
    if (slow_timer_.worth_a_look()) [[unlikely]]
        run_slow_work();

    bool found_work = false;
    if (engine.reassembly.is_placed()) [[unlikely]]
        found_work = receive_beside_stage();
    else
        for (const std::unique_ptr<OpenLink> &open : links_)
            found_work |= receive(*open);
    engine.catching_up = false;
    if (!engine.reassembly.idle())
        proto::run_reassembly(engine);
    if (!engine.rendezvous.idle())
        proto::run_rendezvous(engine);
    if (!engine.lending.empty()) [[unlikely]]
        proto::run_lending(engine);
    if (has_work_for_protocols())
        run_protocols();
    if (!engine.transmitting.empty())
        proto::run_transmit(engine);
    if (!engine.ending.empty()) [[unlikely]] {
        finish_bursts();
        proto::wind_up_failed(engine);
    }
    yield_policy_.polled(found_work);
} catch (const std::exception &) { // NOLINT(bugprone-empty-catch)
    // Slow work ran out of memory before it had changed anything, and is due again.
}

std::size_t Worker::input(std::span<rte_mbuf *> packets)
{
    for (const std::unique_ptr<OpenLink> &open : links_)
        packets = packets.first(open->link->input(packets));
    return packets.size();
}

[[gnu::noinline]] void Worker::run_slow_work()
{
    const Instant now = runtime.clock->now();
    attended_until_.store(now, std::memory_order_relaxed);
    if (!slow_timer_.is_due(now))
        return;
    finish_bursts();
    if (monitor)
        liveness_scan_.tick(*this, now);
    for (const std::unique_ptr<OpenLink> &open : links_)
        if (open->unmatched.empty())
            open->link->tick(now);
    proto::revisit_refusals(engine);
    yield_policy_.tick();
    if (monitor)
        monitor->tick(now);
}

void Worker::report(StatsRow &row) const
{
    if (placement_.node >= 0)
        row.level("numa_node", static_cast<std::uint64_t>(placement_.node));
    // A level: it is of the last thread that polled.
    if (const std::optional<long> preemptions = yield_policy_.preemptions())
        row.level("preemptions", static_cast<std::uint64_t>(*preemptions));
    row.level("endpoints", endpoints_.size());
}

void OpenLink::accepted(link::ChannelPtr channel, ContextId local, const Address &remote)
{
    Address sender = remote;
    if (!sender.host.known() && is_local(sender.ip))
        sender.host = worker.runtime.host;
    if (Endpoint *endpoint = worker.endpoint(local))
        endpoint->accept({std::move(channel), &device, worker.why_accepted()}, sender);
}

void OpenLink::failed(link::Channel &channel, const Error &error)
{
    ++worker.events;
    proto::fail(proto::Connection::of(channel), error);
}

} // namespace weft::core
