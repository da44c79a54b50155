// SPDX-License-Identifier: BSD-3-Clause
// A worker's links and its address: which links it opens, and which one it chooses for a peer.
#pragma once

#include "core/open_link.hpp"

#include <map>
#include <memory>
#include <set>

namespace weft::core {

struct OpenChannel {
    link::ChannelPtr channel;
    const ConfiguredDevice *device;
    const char *why = "";
};

/// What one worker's options mean for its links.
struct LinkOptions {
    bool is_address_named; ///< The user gave `listen`.
    bool is_network_only;
    JobKey job_key; ///< If it is not set, the runtime's applies.
};

class LinkSet {
public:
    /// `launch_nodes` is as in link::Setup.
    LinkSet(Worker &owner, std::span<const int> launch_nodes);

    /// Reads a user's `HOST:PORT`, which may be null.
    static Result<Address> parse_listen(const char *listen);
    /// Opens the links that listen, and so gives the worker its address.
    Result<> bind(Address wanted, const LinkOptions &options);
    void close() { links_.clear(); }

    auto begin() const { return links_.begin(); }
    auto end() const { return links_.end(); }
    Address address(EndpointIndex context) const;

    Result<> listen(EndpointIndex context);
    void stop_listening(EndpointIndex context);
    /// Connects on the first link that leads to `remote`, of those that come after `passed`.
    Result<OpenChannel> connect(EndpointIndex local, const Address &remote,
                                const ConfiguredDevice *passed = nullptr);

    /// Has the links that are open now pass datagrams to `sink`. A null sink ends that.
    void deliver_datagrams(EndpointIndex local, link::DatagramSink *sink) const;
    /// The port of the first link that leads to `remote`. Null if that link has only channels.
    Result<link::DatagramPort *> datagram_port(EndpointIndex local, const Address &remote);

    /// Offers the packets to each link. Returns how many are left, at their start.
    std::size_t input(std::span<rte_mbuf *> packets) const;
    /// Whether a link gets its packets only through input().
    bool needs_input() const;
    /// False while closed channels still owe their peers something.
    bool is_quiescent() const;

private:
    friend OpenLink;

    /// Refuses an address that would lead to the wrong host.
    Result<> check_destination(const Address &remote) const;
    PackedIps ips_other_than(const Ip &first) const;
    Result<> open_links(const Address &wanted, bool other_hosts);
    Result<OpenLink *> open_link(const ConfiguredDevice &device, const Address &at, bool listens);
    /// Opens the link if need be. Null if it was passed over, or another stands in its place.
    Result<OpenLink *> link_of(const ConfiguredDevice &device, const Address &at, bool listens);
    /// A copy that lasts as long as the worker, for weft_path::why.
    const char *keep_reason(std::string reason) noexcept;
    const char *why_accepted();

    std::unique_ptr<Settings> own_settings_; ///< Only with a job key of its own.
    std::vector<std::unique_ptr<OpenLink>> links_;
    Worker &worker_;
    std::vector<int> launch_nodes_;
    Address address_;
    bool is_any_port_ = false;
    bool is_network_only_ = false;
    ConfiguredDevice loopback_;
    std::map<std::string_view, std::string> skipped_drivers_; ///< Why, by driver.
    std::set<std::string> reasons_;
};

} // namespace weft::core
