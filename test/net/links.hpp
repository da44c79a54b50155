// SPDX-License-Identifier: BSD-3-Clause
// Two hosts with several links between them. Link n joins 10.0.n.1 to 10.0.n.2.
#pragma once

#include "net/network.hpp"

#include <set>

namespace weft::test {

class Links {
public:
    explicit Links(unsigned count, const HostOptions &options = unencrypted,
                   std::uint64_t variant = 0)
        : network(variant), a(network.add(1, options)), b(network.add(2, options))
    {
        network.filter = [this](const Datagram &datagram) {
            return !cut.contains(link_of(datagram.to.ip)) && !deaf.contains(datagram.to.ip);
        };
        for (unsigned link = 1; link < count; ++link)
            add(link);
    }

    static Ip ip(unsigned link, unsigned host) { return Ip::v4(0x0a000000 + (link << 8) + host); }
    static unsigned link_of(const Ip &ip) { return ip.as_v4() >> 8 & 0xff; }
    static Duration per_datagram(int megabits) { return Duration(12us) * 1000 / megabits; }

    void add(unsigned link)
    {
        for (const unsigned host : {1U, 2U})
            network.second_ips[ip(link, host)] = ip(0, host);
    }

    /// Both ways.
    void shape(unsigned link, int megabits, Duration round_trip = 40us, double loss = 0)
    {
        const Duration each = per_datagram(megabits);
        for (const unsigned host : {1U, 2U})
            network.towards[ip(link, host)] = {
                .delay = round_trip / 2,
                .loss = loss,
                .bottleneck = {each, static_cast<int>(std::max<Duration>(round_trip, 10ms) / each)},
                .policer = {}};
    }

    /// Connects `a` to `b` over link 0, and lets the other paths be found.
    void join()
    {
        const auto ends = network.join(a, b);
        near = &ends.first;
        far = &ends.second;
    }

    static void flood(Stream &stream)
    {
        stream.never_drains = true;
        stream.send(1, Stream::full);
    }

    /// What `receiver` gets in that time, in Mb/s of full datagrams.
    double rate(const Stream &receiver, Duration time)
    {
        const std::size_t before = receiver.packets_read;
        network.run_for(time);
        const double megabits = static_cast<double>(receiver.packets_read - before) * 12e-3 /
                                std::chrono::duration<double>(time).count();
        std::printf("%.0f Mb/s ", megabits);
        return megabits;
    }

    static link::PathInfo path(const Stream &stream, unsigned link)
    {
        for (const link::PathInfo &each : stream.channel->paths())
            if (link_of(each.remote.ip) == link)
                return each;
        return {0, "", "none", {}, {}, 0, 0, {}};
    }
    static std::string state(const Stream &stream, unsigned link)
    {
        return path(stream, link).state;
    }

    Network network;
    Host &a;
    Host &b;
    Stream *near = nullptr;
    Stream *far = nullptr;
    std::set<unsigned> cut;
    std::set<Ip> deaf; ///< Nothing reaches these, although they can send.
};

} // namespace weft::test
