// SPDX-License-Identifier: BSD-3-Clause
#include "core/worker.hpp"

#include "proto/failure.hpp"
#include "proto/msg/receive.hpp"
#include "proto/msg/rendezvous.hpp"
#include "proto/msg/segment.hpp"
#include "proto/send.hpp"
#include "runtime/text.hpp"
#include "runtime/threads.hpp"
#include "runtime/unwinding.hpp"

#include <pthread.h>

#include <algorithm>
#include <limits>
#include <utility>

namespace weft::core {
namespace {

/// Guarded by a ForkBarrier. Never destroyed: a worker may be a static object.
List<Worker, Worker> &all_workers()
{
    static auto *const workers = new List<Worker, Worker>;
    return *workers;
}

[[maybe_unused]] const int atfork_registered = pthread_atfork(nullptr, nullptr, [] {
    for (Worker &worker : all_workers())
        worker.lock.disable_after_fork();
});

} // namespace

Worker::Worker(Runtime &owner, Placement placement, std::span<const int> launch_nodes,
               proto::Stage<proto::ReassemblyJob> reassembly,
               proto::Stage<proto::RendezvousJob> rendezvous)
    : runtime(owner), engine(owner.settings, owner.shared_pool, placement, std::move(reassembly),
                             std::move(rendezvous)),
      yield_policy(owner.settings.yield), links(*this, launch_nodes), placement_(placement)
{
    const ForkBarrier barrier;
    all_workers().push_back(*this);
    ++runtime.workers;
}

Worker::~Worker()
{
    // First, so that the progress thread cannot borrow the worker again.
    const WorkerGuard guard(*this);
    progress_thread.reset();
    linger_until([this] { return links.is_quiescent(); });
    monitor.reset();
    links.close();
    const ForkBarrier barrier;
    all_workers().remove(*this);
    --runtime.workers;
}

Result<std::unique_ptr<Worker>> Worker::open(Runtime &runtime, const Options &options)
{
    return open(runtime, options, WEFT_TRY(LinkSet::parse_listen(options.listen)), {});
}

Result<std::unique_ptr<Worker>> Worker::open(Runtime &runtime, const Options &options,
                                             const Address &at, std::span<const int> launch_nodes)
{
    runtime.check_not_inherited();
    WEFT_TRY(check_flags(options.flags, all_flags, "a worker"));
    const Placement placement = Placement::here(runtime.settings.hugepages);
    auto reassembly = WEFT_TRY(proto::Stage<proto::ReassemblyJob>::create(placement));
    auto rendezvous = WEFT_TRY(proto::Stage<proto::RendezvousJob>::create(placement));
    std::unique_ptr<Worker> worker(
        new Worker(runtime, placement, launch_nodes, std::move(reassembly), std::move(rendezvous)));

    const LinkOptions for_links = {.is_address_named = options.listen != nullptr,
                                   .is_network_only = (options.flags & WEFT_NETWORK_ONLY) != 0,
                                   .job_key = options.job_key};
    WEFT_TRY(worker->links.bind(at, for_links));
    WEFT_TRY(worker->set_up_lock(options.flags));
    worker->monitor = runtime.monitor->watch(*worker);
    return worker;
}

Result<> Worker::set_up_lock(std::uint64_t flags)
{
    const bool background = (flags & WEFT_BACKGROUND) != 0;
    if (background && !reads_its_links())
        return Error{WEFT_ERR_INVALID, "WEFT_BACKGROUND cannot read a port that the application "
                                       "runs; leave it out, or leave out attached=1"};
    if ((flags & WEFT_THREAD_SAFE) != 0 || (background && !has_membarrier())) {
        WEFT_TRY(sleep.share_among_threads());
        lock.make_mutex();
    }
    return {};
}

Result<EndpointIndex> Worker::attach(Endpoint &endpoint, std::optional<std::uint32_t> number)
{
    if (std::max<std::size_t>(endpoints_.size(), number.value_or(0)) >
        std::numeric_limits<std::uint16_t>::max())
        return Error{WEFT_ERR_LIMIT,
                     "a worker has 65536 endpoints at most, numbered from 0; open another worker"};
    const std::size_t chosen =
        number ? *number : std::min(numbers_taken_.find('\0'), numbers_taken_.size());
    numbers_taken_.resize(std::max(numbers_taken_.size(), chosen + 1));
    const auto context = static_cast<EndpointIndex>(chosen);
    if (endpoints_.contains(context))
        return make_error(
            WEFT_ERR_ADDRESS_IN_USE,
            "another endpoint has the address {}; close that, or choose another number",
            to_string(links.address(context)));

    WEFT_TRY(links.listen(context));
    ScopeGuard stop([&] { links.stop_listening(context); });
    endpoints_[context] = &endpoint;
    numbers_taken_[chosen] = 1;
    stop.keep();
    return context;
}

void Worker::detach(EndpointIndex context)
{
    if (endpoints_.erase(context) != 0)
        numbers_taken_[std::size_t(context)] = 0;
}

Endpoint *Worker::endpoint(EndpointIndex context) const
{
    const auto found = endpoints_.find(context);
    return found == endpoints_.end() ? nullptr : found->second;
}

[[gnu::noinline]] bool Worker::receive_with_placed_reassembly()
{
    const auto &stage = engine.reassembly;
    proto::ArrayReader no_reader;
    bool found_work = false;
    for (const std::unique_ptr<OpenLink> &open : links) {
        const std::uint64_t before = stage.submitted();
        found_work |= stage.collected() >= open->busy_until_job && receive(*open, no_reader);
        if (stage.submitted() != before)
            open->busy_until_job = stage.submitted();
    }
    return found_work;
}

[[gnu::noinline]] void Worker::finish_bursts()
{
    proto::ArrayReader no_reader;
    for (const std::unique_ptr<OpenLink> &open : links) {
        events += open->unmatched.size();
        open->unmatched = proto::dispatch(open->unmatched, proto::OnUnexpected::keep, no_reader);
        // What is left waits for memory, and must not outlive its channel.
        const auto gone = std::ranges::remove_if(open->unmatched, [](const link::Packet &packet) {
            return proto::Connection::of(*packet.channel).failed();
        });
        open->unmatched = {open->unmatched.begin(), gone.begin()};
    }
    proto::finish_reassembly(engine);
}

void Worker::progress() noexcept
{
    proto::ArrayReader no_reader;
    progress(no_reader);
}

[[gnu::noinline]] void Worker::run_stages_after_match()
{
    if (!engine.reassembly.idle())
        proto::run_reassembly(engine);
    if (!engine.rendezvous.idle())
        proto::run_rendezvous(engine);
    if (!engine.lending.empty()) [[unlikely]]
        proto::run_buffered_recv(engine);
    if (has_work_for_protocols())
        run_protocols();
    if (!engine.transmitting.empty())
        proto::run_transmit(engine);
    if (!engine.ending.empty()) [[unlikely]] {
        finish_bursts();
        proto::tear_down_failed(engine);
    }
}

[[gnu::noinline]] void Worker::run_tick()
{
    const Instant now = runtime.clock->now();
    sleep.set_active_until(now);
    if (!slow_timer.is_due(now))
        return;
    finish_bursts();
    if (monitor)
        liveness_scan.tick(*this, now);
    for (const std::unique_ptr<OpenLink> &open : links)
        if (open->unmatched.empty())
            open->link->tick(now);
    proto::retry_refused_credit(engine);
    if (now >= protocols_due_at)
        schedule_due_protocols(now);
    yield_policy.tick();
    if (monitor)
        monitor->tick(now);
}

void Worker::schedule_due_protocols(Instant now)
{
    protocols_due_at = Instant::max();
    for (InternalProtocol &protocol : timed_protocols) {
        if (protocol.is_due_by(now)) {
            protocol.due_at_ = Instant::max();
            timed_protocols.remove(protocol);
            protocol.schedule();
        } else {
            protocols_due_at = std::min(protocols_due_at, protocol.due_at_);
        }
    }
}

void Worker::run_protocols()
{
    while (proto::Operation *operation = engine.internal_done.pop_front()) {
        if (auto *waiter = static_cast<CompletionHandler *>(operation->result.context))
            waiter->finished(operation->result);
        engine.blocks.give_back(operation);
    }
    // One that schedules itself again has its turn at the next poll.
    const InternalProtocol *last = scheduled_protocols.back();
    for (InternalProtocol *protocol = nullptr; protocol != last;) {
        protocol = scheduled_protocols.pop_front();
        protocol->run();
    }
}

} // namespace weft::core
