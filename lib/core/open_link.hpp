// SPDX-License-Identifier: BSD-3-Clause
// One link of a worker, and what the worker does when that link reports an event.
#pragma once

#include "core/configuration.hpp"

#include <array>
#include <memory>
#include <optional>

namespace weft::core {

class Worker;

/// Appends "DRIVER: WHY" to a line that says why links were passed over.
void add_reason(std::string &reasons, std::string_view driver, std::string_view why);

struct OpenLink final : link::Events {
    OpenLink(Worker &owner, const ConfiguredDevice &from) : worker(owner), device(from) {}

    void accepted(link::ChannelPtr channel, EndpointIndex local, const Address &remote) override;
    void failed(link::Channel &channel, const Error &error) override;
    void identified(link::Channel &channel, WorkerId id) override;
    void located(link::Channel &channel, HostId host) override;
    void claimed(EndpointIndex local, const Address &other_name) override;
    void paused(link::Channel &channel, bool is_paused) override;
    void merged(link::Channel &duplicate, link::Channel &kept) override;
    bool passed_on(link::Channel &channel, std::string_view why) override;
    void replaced(link::Channel &channel, link::ChannelPtr bootstrap,
                  std::string_view why) override;

    Worker &worker;
    const ConfiguredDevice &device;
    bool listens = true;
    std::optional<link::Setup> setup;
    std::unique_ptr<link::Link> link;
    std::vector<int> descriptors;      ///< The link's.
    std::span<link::Packet> unmatched; ///< What a pause has left of the last burst.
    /// The reassembly stage has its packets until so many jobs are done.
    std::uint64_t busy_until_job = 0;
    std::array<link::Packet, 32> burst{};
};

} // namespace weft::core
