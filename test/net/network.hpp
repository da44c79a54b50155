// SPDX-License-Identifier: BSD-3-Clause
// Real links joined by a fabric, with a stand-in for the worker on each.
#pragma once

#include "net/host.hpp"
#include "support/fabric.hpp"
#include "support/test.hpp"

#include <list>

namespace weft::test {

struct HostOptions {
    Settings settings = {};
    net::Options link = {};
    std::size_t mtu = Fabric::full_datagram;
    bool detects_corruption = true;
};

inline const HostOptions unencrypted = {.link = {.encrypts = false}};

class Network final : public Fabric {
public:
    explicit Network(std::uint64_t variant = 0) : Fabric(seed() + variant) {}

    /// The hosts say goodbye, and what the filter refers to may be gone by now.
    ~Network() override { ports_full = true; }

    static Address address(std::uint32_t number)
    {
        return {.host = {}, .ip = Ip::v4(0x0a000000 + number), .port = 7400};
    }
    Host &add(std::uint32_t number, HostOptions options = {});
    Host &host(std::uint32_t number)
    {
        return *std::ranges::find(hosts_, address(number), &Host::address);
    }
    /// As SIGKILL does: its peers are told nothing.
    void kill(Host &host);
    /// Connects the two and lets the path's MTU be found. Returns both ends.
    std::pair<Stream &, Stream &> join(Host &connector, Host &listener);

    /// Moves the clock by `step` and polls every host, until `done` holds. It must within `limit`.
    void run_until(const std::function<bool()> &done, Duration limit = 2s,
                   std::source_location where = std::source_location::current());
    void run_for(Duration duration);
    /// Runs until it fails with that status, and returns the message.
    std::string await_failure(const Stream &stream, Status status);
    /// From now on, appends all that is sent to `seen`.
    void record();

    std::vector<Datagram> seen;

    Duration step = 10us;

private:
    std::list<Host> hosts_;
};

} // namespace weft::test
