// SPDX-License-Identifier: BSD-3-Clause
// The limits that the manual states, with several times as much as each allows.
#include "net/links.hpp"
#include "net/port_set.hpp"

#include <random>
#include <set>

namespace weft::test {
namespace {

/// Stands in for a TCP port. On the fabric its number is one above that of the host's UDP port.
class StreamStandIn final : public net::Port {
public:
    StreamStandIn(Network &network, Address at)
        : inner_(network.open_port({at.host, at.ip, shifted(at.port, 1)}, net::max_datagram, true))
    {
    }

    Traits traits() const override
    {
        Traits traits = inner_->traits();
        traits.port = shifted(traits.port, -1);
        traits.is_stream = true;
        traits.driver = "tcp";
        return traits;
    }
    Result<net::Route> route(const Ip &remote) override { return inner_->route(remote); }

    std::size_t receive(std::span<net::Arrival> burst) override
    {
        const std::size_t count = inner_->receive(burst);
        for (net::Arrival &arrival : burst.first(count))
            arrival.path.port = shifted(arrival.path.port, -1);
        return count;
    }
    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams) override
    {
        net::FourTuple to = path;
        to.port = shifted(path.port, 1);
        return inner_->send(to, datagrams);
    }

private:
    static std::uint16_t shifted(std::uint16_t port, int by)
    {
        return static_cast<std::uint16_t>(port + by);
    }

    std::unique_ptr<net::Port> inner_;
};

/// Opens both hosts' links again, each with a port for streams too.
void add_streams(Links &links)
{
    for (Host *host : {&links.a, &links.b}) {
        host->link.reset();
        std::vector<std::unique_ptr<net::Port>> ports;
        ports.push_back(links.network.open_port(host->address, Fabric::full_datagram, true));
        ports.push_back(std::make_unique<StreamStandIn>(links.network, host->address));
        const std::mt19937_64 random(seed() + host->address.ip.as_v4());
        host->attach(
            net::make_link(std::move(ports), host->setup(), {.encrypts = false, .random = random}));
    }
}

std::ptrdiff_t paths_that_are_up(const Stream &stream, bool are_streams)
{
    return std::ranges::count_if(stream.channel->paths(), [&](const link::PathInfo &path) {
        return std::string_view(path.state) == "up" &&
               (std::string_view(path.driver) == "tcp") == are_streams;
    });
}

TEST(of_two_hundred_links_a_peer_gets_twelve_paths_and_four_more_for_streams)
{
    Links links(200);
    add_streams(links);
    links.join();
    CHECK_EQ(paths_that_are_up(*links.near, false), 12);
    CHECK_EQ(links.near->channel->paths().size(), 12U);

    links.network.filter = [](const Datagram &datagram) { return datagram.to.port != 7400; };
    links.network.step = 1ms;
    links.near->send(100, Stream::full);
    links.network.run_until([&] { return links.far->read == 101; }, 3s);
    CHECK_EQ(paths_that_are_up(*links.near, true), 4);
    CHECK_EQ(links.near->channel->paths().size(), 16U);
}

TEST(streams_to_a_busy_peer_leave_room_for_links_that_are_added_later)
{
    Links links(8);
    add_streams(links);
    links.join();
    links.network.step = 1ms;
    links.b.polling = false;
    links.near->send(1);
    links.network.run_for(1500ms);
    CHECK_EQ(links.near->channel->paths().size(), 8U + 4U);

    links.b.polling = true;
    for (unsigned link = 8; link < 12; ++link)
        links.add(link);
    links.network.run_until([&] { return paths_that_are_up(*links.near, false) == 12; });
}

/// A port that only has addresses. Those of interface n are 10.0.n.x.
struct PortWithIps final : net::Port {
    PortWithIps(unsigned interfaces, unsigned ips_of_each)
    {
        for (unsigned index = 0; index < interfaces; ++index)
            for (unsigned host = 1; host <= ips_of_each; ++host)
                all.push_back({Links::ip(index, host), index});
    }

    Traits traits() const override { return {all.front().ip, 7400, 1, true}; }
    std::vector<net::LocalIp> ips() const override { return all; }
    Result<net::Route> route(const Ip &) override { return net::Route{net::min_datagram}; }
    std::size_t receive(std::span<net::Arrival>) override { return 0; }
    std::size_t send(const net::FourTuple &, std::span<const net::Datagram>) override { return 0; }

    std::vector<net::LocalIp> all;
};

TEST(the_sixteen_addresses_that_a_peer_is_told_leave_no_interface_out_for_a_spare)
{
    struct Case {
        unsigned interfaces;
        unsigned ips_of_each;
        std::size_t listed_ips;
        std::size_t listed_interfaces;
    };
    for (const Case &each :
         {Case{2, 8, 16, 2}, {1, 40, 4, 1}, {5, 40, 12, 5}, {12, 2, 13, 12}, {200, 40, 16, 13}}) {
        std::vector<std::unique_ptr<net::Port>> opened;
        opened.push_back(std::make_unique<PortWithIps>(each.interfaces, each.ips_of_each));
        net::Buffers buffers({});
        net::Counters counters;
        net::PortSet ports(std::move(opened), buffers, counters);
        ports.refresh();

        const Ip first = Links::ip(each.interfaces - 1, each.ips_of_each);
        const wire::IpList list = ports.ip_list(first);
        CHECK(list.ips[0] == first);
        CHECK_EQ(list.all().size(), each.listed_ips);
        std::set<unsigned> interfaces;
        for (unsigned at = 0; at < list.count; ++at)
            CHECK_EQ(interfaces.insert(Links::link_of(list.ips[at])).second,
                     (list.same_interface >> at & 1) == 0);
        CHECK_EQ(interfaces.size(), each.listed_interfaces);
    }
}

TEST(a_claimed_address_that_never_answers_pauses_sends_for_a_second)
{
    Network network;
    network.false_claims.emplace(Network::address(2).ip, Network::address(3).ip);
    Host &a = network.add(1);
    auto [near, far] = network.join(a, network.add(2));
    network.step = 1ms;
    a.connect(Network::address(3));
    near.send(1);
    network.run_for(990ms);
    CHECK_EQ(far.read, 1U);
    network.run_for(20ms);
    CHECK_EQ(far.read, 2U);
}

TEST(packet_buffers_stop_at_64_mib_and_each_connection_still_sends_two_packets)
{
    constexpr std::uint16_t connections = 160;
    constexpr std::size_t budget = std::size_t{64} << 20;
    Network network;
    const HostOptions jumbo = {.link = {.encrypts = false}, .mtu = net::max_datagram};
    Host &sender = network.add(1, jumbo);
    Host &stopped = network.add(2, jumbo);
    auto [near, far] = network.join(sender, network.add(3, jumbo));
    for (std::uint16_t local = 0; local < connections; ++local)
        sender.connect(stopped.address, EndpointIndex{local}).send(1);
    network.run_until([&] { return std::ranges::all_of(sender.streams, &Stream::finished); });

    stopped.polling = false;
    for (Stream &stream : sender.streams)
        stream.send(&stream == &near ? 0 : 100, Stream::full);
    network.run_for(network.step);
    StatsRow row;
    sender.link->report(row);
    const std::size_t in_use = value_in(row, "buffer_bytes");
    CHECK(in_use > budget && in_use < budget + 2 * net::max_datagram * connections);
    CHECK_EQ(sender.streams.back().written, 1U + 2U);

    near.send(100, Stream::full);
    network.run_until([&] { return far.read == 101; }, 20ms);
}

} // namespace
} // namespace weft::test
