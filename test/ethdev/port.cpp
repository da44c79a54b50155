// SPDX-License-Identifier: BSD-3-Clause
// The port on one end of a memif cable, and frames written by hand on the other.
#include "ethdev/port.hpp"

#include "ethdev/own_port.hpp"
#include "runtime/shared_pool.hpp"
#include "runtime/text.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <rte_mbuf.h>

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using net::Arrival;
using Frames = std::vector<Frame>;
using Kinds = std::vector<Arrival::Kind>;

const Frame hello = payload(88, 1);

const OwnPort &far_end()
{
    static const OwnPort port(0, 1);
    return port;
}

struct NoWorker final : link::Events {
    void accepted(link::ChannelPtr, EndpointIndex, const Address &) override { CHECK(false); }
    void failed(link::Channel &, const Error &) override { CHECK(false); }
};

/// Once the cable is connected, a frame is at its other end as soon as it is sent.
struct Rig {
    explicit Rig(const std::string &keys = "", const char *name = "net_memif1")
    {
        Devargs args =
            must(Devargs::parse(fmt::format("weft_ethdev0,ip=10.77.0.1/24,port={}{}", name, keys)));
        port = must(ethdev::open_port(ethdev::Config::read(args), setup));
    }

    /// Waits for the port's announcement, which gives its MAC address.
    Rig &plug_in()
    {
        Frames frames;
        repeat_until([&] {
            port->tick(now = clock.now());
            return !(frames = sent()).empty();
        });
        std::memcpy(us.mac.data(), &frames[0][us.mac.size()], us.mac.size());
        CHECK(frames == Frames{arp_request(us, us.ip)});
        // A memif client offers its buffers when it first polls.
        CHECK(deliver({}).empty());
        return *this;
    }

    Frames sent() const { return frames_of(far.receive()); }

    void send(const Party &to)
    {
        const net::Datagram one[] = {{hello}};
        CHECK_EQ(port->send({Ip::v4(to.ip), {}, to.port}, one), 1U);
    }

    Kinds deliver(const Frames &frames)
    {
        for (const Frame &frame : frames)
            far.send(frame);
        Kinds kinds;
        for (std::size_t poll = 0; poll <= frames.size(); ++poll)
            if (Arrival one; port->receive({&one, 1}) == 1)
                kinds.push_back(one.kind);
        return kinds;
    }

    std::uint64_t count(std::string_view name) const
    {
        StatsRow row;
        port->report(row);
        const auto found = std::ranges::find(row.fields, name, &StatsField::name);
        CHECK(found != row.fields.end());
        return found->value;
    }

    const OwnPort &far = far_end();
    Clock clock;
    Instant now = clock.now();
    Party us{{}, 0x0a4d0001, 7400};
    NoWorker worker;
    Settings settings;
    SharedPool pool{0};
    link::Setup setup{worker, {{}, {}, us.port}, false, settings, clock, {}, pool};
    std::unique_ptr<net::Port> port;
};

} // namespace

TEST(the_first_datagram_waits_for_arp_and_later_ones_do_not)
{
    Rig rig;
    rig.plug_in().send(them);
    rig.send(them);
    CHECK(rig.sent() == Frames{arp_request(rig.us, them.ip)});
    CHECK(rig.deliver({arp_reply(them, rig.us)}).empty());
    CHECK(rig.sent() == Frames{udp_frame(rig.us, them, hello)});
    rig.send(them);
    CHECK(rig.sent() == Frames{udp_frame(rig.us, them, hello)});
}

TEST(it_answers_arp_for_its_own_address_alone_and_follows_a_new_mac)
{
    Rig rig;
    const Party prober{router.mac, 0, 0};
    rig.plug_in().deliver({arp_request(them, router.ip), arp_request(them, rig.us.ip),
                           arp_request(prober, rig.us.ip)});
    CHECK(rig.sent() == Frames{arp_reply(rig.us, them), arp_reply(rig.us, prober)});

    const Party restarted{{2, 0, 0, 0, 0, 3}, them.ip, them.port};
    rig.send(them);
    rig.deliver({arp_request(restarted, them.ip)});
    rig.send(them);
    CHECK(rig.sent() ==
          Frames{udp_frame(rig.us, them, hello), udp_frame(rig.us, restarted, hello)});
}

TEST(other_subnets_are_reached_through_the_gateway)
{
    const Party remote{router.mac, 0x0a4e0002, 7500};
    CHECK_CONTAINS(must_fail(Rig().port->route(Ip::v4(remote.ip)), WEFT_ERR_UNREACHABLE),
                   "outside the subnet 10.77.0.0/24 of port net_memif1; give gateway=IP");
    Rig rig(",gateway=10.77.0.254,mtu=1000");
    CHECK_EQ(must(rig.port->route(Ip::v4(remote.ip))).longest, 972U);
    for (const Ip &no_host : {Ip::loopback(), Ip::v4(0x0a4d00ff), Ip{{0xfd, 0x77}}})
        must_fail(rig.port->route(no_host), WEFT_ERR_UNREACHABLE);

    rig.plug_in().send(remote);
    rig.deliver({arp_reply(router, rig.us)});
    CHECK(rig.sent() == Frames{arp_request(rig.us, router.ip), udp_frame(rig.us, remote, hello)});
}

TEST(single_datagrams_have_no_udp_checksum)
{
    Rig rig;
    rig.plug_in().deliver({arp_reply(them, rig.us)});
    const net::Datagram one[] = {{hello}};
    rig.port->send({Ip::v4(them.ip), {}, them.port, true}, one);
    CHECK(rig.sent() == Frames{with_field(udp_frame(rig.us, them, hello), udp_checksum_at, 0)});
}

TEST(a_neighbour_that_never_answers_is_reported)
{
    Rig rig;
    rig.plug_in().send(them);
    CHECK(rig.deliver({}).empty());
    for (int retry = 0; retry < 3; ++retry) {
        rig.port->tick(rig.now += 1s);
        rig.send(them);
    }
    CHECK(rig.deliver({}) == Kinds{Arrival::Kind::host_unreachable});
    CHECK(rig.sent() == Frames(4, arp_request(rig.us, them.ip)));
}

TEST(the_first_probe_after_an_outage_gets_through_however_long_that_was)
{
    constexpr Duration probe_interval = 250ms;
    Rig rig;
    rig.plug_in().deliver({arp_reply(them, rig.us)});
    const Party unresolved{{2, 0, 0, 0, 0, 3}, them.ip + 1, them.port};
    for (const Instant end = rig.now + 10min; rig.now < end;) {
        rig.port->tick(rig.now += probe_interval);
        rig.send(them);
        CHECK(std::ranges::count(rig.sent(), udp_frame(rig.us, them, hello)) == 1);
        rig.send(unresolved);
        CHECK(rig.sent() == Frames{arp_request(rig.us, unresolved.ip)});
        std::array<Arrival, 2> reports;
        rig.port->receive(reports);
    }
    rig.deliver({arp_reply(unresolved, rig.us)});
    CHECK(rig.sent() == Frames{udp_frame(rig.us, unresolved, hello)});
}

TEST(a_port_without_mbufs_takes_nothing_and_sends_as_soon_as_it_has_some)
{
    Rig rig;
    rig.plug_in().deliver({arp_reply(them, rig.us)});
    rte_mempool *pool =
        rte_mempool_lookup(fmt::format("weft_1_0_{}", RTE_MBUF_DEFAULT_BUF_SIZE).c_str());
    CHECK(pool);
    std::vector<rte_mbuf *> all;
    while (rte_mbuf *packet = rte_pktmbuf_alloc(pool))
        all.push_back(packet);
    const net::Datagram one[] = {{hello}};
    const std::size_t taken = rig.port->send({Ip::v4(them.ip), {}, them.port}, one);
    std::ranges::for_each(all, rte_pktmbuf_free);
    CHECK_EQ(taken, 0U);
    CHECK(rig.deliver({}) == Kinds{Arrival::Kind::no_mbufs});

    rig.send(them);
    CHECK(rig.sent() == Frames{udp_frame(rig.us, them, hello)});
}

TEST(bad_frames_are_counted_and_freed_and_good_ones_still_pass)
{
    using enum Arrival::Kind;
    Rig rig(",mtu=1000");
    const Frame good = udp_frame(them, rig.plug_in().us, hello);
    const Frames mixed = {Frame(5),
                          with_field(good, ip_at, 0x6500),
                          with_field(arp_request(them, rig.us.ip), 18, 0x0610),
                          with_field(good, 12, 0x86dd),
                          with_field(good, udp_checksum_at, 1),
                          udp_frame(them, rig.us, Frame(973)),
                          good};
    // More of each than the port has mbufs.
    constexpr std::size_t rounds = 9000;
    for (std::size_t round = 0; round < rounds; ++round)
        CHECK(rig.deliver(mixed) == Kinds{corrupt, oversized, datagram});
    CHECK_EQ(rig.count("frames_malformed"), 3 * rounds);
    CHECK_EQ(rig.count("frames_foreign"), rounds);
    CHECK(rig.sent().empty());
}

TEST(pings_and_strays_are_answered_at_a_limited_rate)
{
    Rig rig;
    const Frame stray = udp_frame(them, {rig.plug_in().us.mac, rig.us.ip, 9}, hello);
    const Frame ping = icmp_frame(them, rig.us, 8, 0, 0x12340001, payload(57, 2));
    rig.deliver({ping, stray});
    CHECK(rig.sent() ==
          Frames{icmp_frame(rig.us, them, 0, 0, 0x12340001, payload(57, 2)),
                 icmp_frame(rig.us, them, 3, 3, 0, Bytes(stray).subspan(ip_at, hello.size()))});
    rig.deliver(Frames(100, ping));
    CHECK(rig.sent().size() < 10);
}

TEST(a_full_ring_takes_nothing_and_loses_nothing)
{
    Rig rig;
    rig.plug_in().deliver({arp_reply(them, rig.us)});
    const std::vector<net::Datagram> many(100, {hello});
    std::size_t taken = 0;
    while (const std::size_t more = rig.port->send({Ip::v4(them.ip), {}, them.port}, many))
        taken += more;
    std::size_t arrived = 0;
    while (const std::size_t more = rig.sent().size())
        arrived += more;
    CHECK(taken >= rig.port->traits().queue_depth && arrived == taken);
}

TEST(a_port_with_no_one_at_its_other_end_reports_its_link_down)
{
    Rig rig("", "net_memif5");
    must(rig.port->route(Ip::v4(them.ip)));
    rig.send(them);
    CHECK(rig.deliver({}) == Kinds{Arrival::Kind::link_down});
}

} // namespace weft::test
