// SPDX-License-Identifier: BSD-3-Clause
// The unit of ownership and of polling: links, pools and stages, and the endpoints on them.
#pragma once

#include "core/internal_protocol.hpp"
#include "core/liveness_scan.hpp"
#include "core/runtime.hpp"
#include "core/slow_timer.hpp"
#include "core/wait_queue.hpp"
#include "core/yield_policy.hpp"
#include "proto/engine.hpp"

#include <map>
#include <memory>
#include <set>
#include <vector>

namespace weft::core {

class CompletionQueue;
class Endpoint;

class Worker;

/// A link, and what its connections need to know of the device that it came from.
struct OpenLink final : link::Events {
    OpenLink(Worker &owner, const ConfiguredDevice &from) : worker(owner), device(from) {}

    void accepted(link::ChannelPtr channel, ContextId local, const Address &remote) override;
    void failed(link::Channel &channel, const Error &error) override;
    void replaced(link::Channel &channel, link::ChannelPtr carrier, std::string_view why) override;

    Worker &worker;
    const ConfiguredDevice &device;
    bool listens = true;
    std::optional<link::Setup> setup;
    std::unique_ptr<link::Link> link;
    std::span<link::Packet> unmatched; ///< What a pause has left of the last burst.
    /// The reassembly stage has its packets until so many jobs are done.
    std::uint64_t lent_until = 0;
    std::array<link::Packet, 32> burst{};
};

struct OpenChannel {
    link::ChannelPtr channel;
    const ConfiguredDevice *device;
    const char *why = "";
};

class Worker : public ListNode<Worker> {
public:
    /// `listen` is `HOST:PORT`, or null.
    static Result<std::unique_ptr<Worker>> open(Runtime &runtime, const char *listen);
    /// The same in two steps, for one of a launch. `launch_nodes` is as in link::Setup.
    static Result<Address> read_listen(const char *listen);
    static Result<std::unique_ptr<Worker>> open(Runtime &runtime, const Address &wanted,
                                                bool chosen_by_user,
                                                std::span<const int> launch_nodes);
    Worker(const Worker &) = delete;
    Worker &operator=(const Worker &) = delete;
    ~Worker();

    /// Runs every stage once, to completion.
    void progress() noexcept;

    /// The stage in which internal protocols hear of their operations, and post more.
    void run_protocols();
    bool has_work_for_protocols() const
    {
        return !engine.inner_done.empty() || !scheduled_protocols.empty();
    }

    /// Offers the packets to each link. Returns how many are left, at their start.
    std::size_t input(std::span<rte_mbuf *> packets);

    // Waiting. Each is for a WorkerGuard, and lets other threads in meanwhile if the worker is
    // thread-safe.

    /// Repeats `poll`, which makes progress, until it is true or the time is up. It sleeps when
    /// nothing has happened for a while; with `naps`, only briefly. Returns the last answer.
    bool wait_until(auto &&poll, Instant deadline, Backoff *naps = nullptr)
    {
        const Clock &clock = *runtime.clock;
        Instant spin_until = clock.now() + clock.spin_time();
        for (;;) {
            let_others_in();
            const std::uint64_t before = events;
            if (poll())
                return true;
            const Instant now = clock.now();
            if (now >= deadline)
                return false;
            const auto limit = [&] { return naps ? naps->next(now, events) : deadline; };
            if (events != before || (now >= spin_until && sleep(now, std::min(deadline, limit()))))
                spin_until = clock.now() + clock.spin_time();
        }
    }

    /// For closing: polls until `done`, or the linger time is over. Returns `done`'s last answer.
    bool linger_until(auto &&done, Duration at_least = {})
    {
        const auto poll = [&] {
            progress();
            return done();
        };
        Backoff naps; // Not all that closing waits for wakes a sleeper.
        if (done() ||
            wait_until(poll,
                       runtime.clock->now() + std::max(runtime.settings.linger_time(), at_least),
                       &naps))
            return true;
        // Some steps take a few polls, however little time a busy host has left us for them.
        for (unsigned polls_left = 8; polls_left > 0; --polls_left)
            if (poll())
                return true;
        return false;
    }

    /// False if packets come only through input(), and there is no feeder to call that.
    bool reads_its_links() const;
    /// For a user's own sleep. It is made on first use: being watched slows a socket.
    Result<int> descriptor();
    /// False if the user has to poll first.
    Result<bool> arm();

    // Threads.

    static constexpr std::uint64_t sharing_flags = WEFT_BACKGROUND | WEFT_THREAD_SAFE;
    /// Sets the lock up for those flags. Call it once, before any WorkerGuard.
    Result<> share(std::uint64_t flags);
    void end_locked_call();
    /// For threads that push to a ring which the worker reads. It is made on first use.
    Result<Waker *> waker();

    /// When it was last polled, or when the thread that sleeps on it wakes.
    Instant attended_until() const { return attended_until_.load(std::memory_order_relaxed); }

    struct Sleep {
        std::vector<pollfd> descriptors; ///< The eventfd's is last. Empty: poll again first.
        Instant until;
    };
    /// Straight after a poll.
    Sleep prepare_sleep(Instant now, const EventFd *event_fd) noexcept;

    /// Gives the endpoint that number or else the lowest free one, and listens for it.
    Result<ContextId> attach(Endpoint &endpoint, std::optional<std::uint32_t> number);
    void stop_listening(ContextId context);
    void detach(ContextId context);
    Endpoint *endpoint(ContextId context) const;
    bool in_use() const { return !endpoints_.empty() || dependants != 0; }

    Address address(ContextId context) const;
    Placement placement() const { return placement_; }

    /// On the first link that leads there.
    Result<OpenChannel> connect(ContextId local, const Address &remote);
    /// On the links that are open now. A null sink ends that.
    void deliver_datagrams(ContextId local, link::DatagramSink *sink) const;
    /// The port of the first link that leads there. Null if that one has none, and takes a channel.
    Result<link::DatagramPort *> datagram_port(ContextId local, const Address &remote);

    /// A copy that lasts as the worker does, for weft_path::why.
    const char *keep_reason(std::string reason) noexcept;
    /// For a connection that a peer began.
    const char *why_accepted();

    // For reports.
    const std::vector<std::unique_ptr<OpenLink>> &links() const { return links_; }
    const std::map<ContextId, Endpoint *> &endpoints() const { return endpoints_; }
    void report(StatsRow &row) const;

    WorkerLock lock;
    Runtime &runtime;
    proto::Engine engine;
    std::size_t dependants = 0; ///< What the user has opened on it.
    List<CompletionQueue, CompletionQueue> all_queues;
    List<InternalProtocol, InternalProtocol> scheduled_protocols;
    std::vector<const weft_counts *> all_counts;
    std::uint64_t events = 0; ///< Changes when packets come, and when a link fails a channel.
    weft_feeder *feeder = nullptr;
    void *feeder_context = nullptr;

private:
    Worker(Runtime &owner, Placement placement, proto::Stage<proto::ReassemblyJob> reassembly,
           proto::Stage<proto::RendezvousJob> rendezvous);

    Result<> bind(Address wanted, bool chosen_by_user);
    /// Refuses an address that would lead to the wrong host.
    Result<> check_destination(const Address &remote) const;
    Result<> open_links(const Address &wanted, bool other_hosts);
    Result<OpenLink *> open_link(const ConfiguredDevice &device, const Address &at, bool listens);
    /// Opens it if need be. Null if the worker has passed it over, or has another in its place.
    Result<OpenLink *> link_of(const ConfiguredDevice &device, const Address &at, bool listens);
    /// Whether anything came.
    bool receive(OpenLink &open);
    bool receive_beside_stage();
    /// A tick, or the end of a channel, takes the links' packets away. A link whose packets wait
    /// for memory keeps them, and gets no tick.
    void finish_bursts();
    void run_slow_work();
    /// Arms the links after a poll, and returns when the next one is due if they stay quiet.
    Instant rest(Instant now);
    /// True if there is work, and false if only time has passed.
    bool sleep(Instant now, Instant limit);
    /// Changes with all that a user may be waiting for.
    std::uint64_t news();
    /// Other threads, and the feeder.
    void let_others_in();

    std::vector<std::unique_ptr<OpenLink>> links_;
    SlowTimer slow_timer_;
    YieldPolicy yield_policy_;
    LivenessScan liveness_scan_;
    Placement placement_;
    std::vector<int> launch_nodes_;
    Address address_;
    ConfiguredDevice loopback_;
    std::map<ContextId, Endpoint *> endpoints_;
    std::string numbers_taken_; ///< A byte for each, so that the lowest free one is soon found.
    std::map<std::string_view, std::string> passed_over_; ///< Why, by driver.
    std::set<std::string> reasons_;

    std::unique_ptr<Waker> waker_;
    std::optional<WaitFd> wait_fd_;
    std::uint64_t news_at_arming_ = 0;
    Backoff naps_;
    std::atomic<Instant> attended_until_{};
    std::unique_ptr<WaitQueue> wait_queue_; ///< If the lock is a mutex.

public:
    // These come last, so that they are destroyed before what they use.
    std::vector<std::unique_ptr<WorkerService>> placed_stages;
    std::unique_ptr<WorkerService> progress_thread;
    std::unique_ptr<WorkerMonitor> monitor; ///< Null until it has its address.

    /// The connections of all its endpoints, by their serials.
    std::map<std::uint64_t, proto::Connection *> connections;
    std::uint64_t connections_opened = 0;
    std::uint64_t endpoints_opened = 0;
};

/// Each call of the ABI holds one while it uses a worker, or anything that was opened on it; the
/// data path only if the lock is shared. They do not nest. In a forked child, taking one throws.
class WorkerGuard {
public:
    explicit WorkerGuard(Worker &worker) : worker_(worker) { worker.lock.enter(); }
    WorkerGuard(const WorkerGuard &) = delete;
    WorkerGuard &operator=(const WorkerGuard &) = delete;

    ~WorkerGuard()
    {
        if (worker_.lock.is_mutex() && wakes_) [[unlikely]]
            worker_.end_locked_call();
        else
            worker_.lock.leave();
    }

    /// For a call that has changed nothing.
    void wake_no_one() { wakes_ = false; }

private:
    Worker &worker_;
    bool wakes_ = true;
};

} // namespace weft::core
