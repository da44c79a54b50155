// SPDX-License-Identifier: BSD-3-Clause
// Real links joined by a fabric, with a stand-in for the worker on each.
#pragma once

#include "reliable/host.hpp"
#include "support/fabric.hpp"
#include "support/test.hpp"

#include <list>

namespace weft::test {

struct HostOptions {
    Settings settings = {};
    reliable::Options link = {};
    std::size_t mtu = Fabric::full_datagram;
    bool detects_corruption = true;
};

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
    /// As SIGKILL does: its peers are told nothing.
    void kill(Host &host);
    /// Connects the two and lets the path's MTU be found. Returns both ends.
    std::pair<Stream &, Stream &> join(Host &connector, Host &listener);

    /// Moves the clock by `step` and polls every host, until `done` holds. It must within `limit`.
    void run_until(const std::function<bool()> &done, Duration limit = 2s,
                   std::source_location where = std::source_location::current());
    void run_for(Duration duration);

    Duration step = 10us;

private:
    std::list<Host> hosts_;
};

} // namespace weft::test
