// SPDX-License-Identifier: BSD-3-Clause
// The unit of ownership and of polling: links, pools and stages, and the endpoints on them.
#pragma once

#include "endpoint/pacer.hpp"
#include "endpoint/runtime.hpp"
#include "proto/engine.hpp"

#include <map>
#include <memory>
#include <vector>

namespace weft::core {

class Endpoint;
class Worker;

/// A link, and what its connections need to know of the device that it came from.
struct OpenLink final : link::Events {
    OpenLink(Worker &owner, const ConfiguredDevice &from) : worker(owner), device(from) {}

    void accepted(link::ChannelPtr channel, ContextId local, const Address &remote) override;
    void failed(link::Channel &channel, const Error &error) override;

    Worker &worker;
    const ConfiguredDevice &device;
    bool listens = true;
    std::optional<link::Setup> setup;
    std::unique_ptr<link::Link> link;
    std::span<link::Packet> unmatched; ///< What a pause has left of the last burst.
    std::array<link::Packet, 32> burst{};
};

struct OpenChannel {
    link::ChannelPtr channel;
    const ConfiguredDevice *device;
};

class Worker {
public:
    /// `listen` is `HOST:PORT`, or null.
    static Result<std::unique_ptr<Worker>> open(Runtime &runtime, const char *listen);
    Worker(const Worker &) = delete;
    Worker &operator=(const Worker &) = delete;
    ~Worker();

    /// Runs every stage once, to completion.
    void progress() noexcept;

    /// Offers the packets to each link. Returns how many are left, at their start.
    std::size_t input(std::span<rte_mbuf *> packets);

    /// For closing: polls until `done`, or the linger time is over. Returns `done`'s last answer.
    bool linger_until(auto &&done)
    {
        // Some steps take a few polls, however little time a busy host has left us for them.
        constexpr unsigned fewest_polls = 8;
        const Instant deadline = runtime.clock->now() + runtime.settings.linger;
        for (unsigned polls = 0; !done(); ++polls) {
            if (polls >= fewest_polls && runtime.clock->now() >= deadline)
                return false;
            if (feeder)
                feeder(reinterpret_cast<weft_worker *>(this), feeder_context);
            progress();
            runtime.clock->pause(polls);
        }
        return true;
    }

    /// Gives the endpoint the lowest free context, and listens for it.
    Result<ContextId> attach(Endpoint &endpoint);
    void stop_listening(ContextId context);
    void detach(ContextId context) { endpoints_.erase(context); }
    Endpoint *endpoint(ContextId context) const;
    bool in_use() const { return !endpoints_.empty() || dependants != 0; }

    Address address(ContextId context) const;

    /// On the first link that leads there.
    Result<OpenChannel> connect(ContextId local, const Address &remote);

    Runtime &runtime;
    proto::Engine engine;
    std::size_t dependants = 0; ///< What the user has opened on it.
    weft_feeder *feeder = nullptr;
    void *feeder_context = nullptr;

private:
    Worker(Runtime &owner, Placement placement, proto::Stage<proto::ReassemblyJob> reassembly,
           proto::Stage<proto::RendezvousJob> rendezvous);

    Result<> bind(Address wanted, bool chosen_by_user);
    Result<> open_links(const Address &wanted, bool other_hosts);
    Result<OpenLink *> open_link(const ConfiguredDevice &device, const Address &at, bool listens);
    Result<OpenLink *> link_on_demand(const ConfiguredDevice &device);
    /// Whether anything came.
    bool receive(OpenLink &open);
    /// A tick, or the end of a channel, takes the links' packets away.
    void finish_bursts();
    void look_at_clock();

    std::vector<std::unique_ptr<OpenLink>> links_;
    Ticker ticker_;
    Courtesy courtesy_;
    Instant next_review_{};
    Placement placement_;
    Address address_;
    ConfiguredDevice loopback_;
    std::map<ContextId, Endpoint *> endpoints_;
};

} // namespace weft::core
