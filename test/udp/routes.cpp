// SPDX-License-Identifier: BSD-3-Clause
// What the udp and tcp drivers learn of the host's interfaces and routes.
#include "common/sockets/routes.hpp"

#include "common/sockets/netlink.hpp"
#include "runtime/text.hpp"
#include "udp/namespace.hpp"

#include <unistd.h>

namespace weft::test {
namespace {

Ip parse_ip(const std::string &text) { return must(resolve_address("[" + text + "]:1")).ip; }

sockets::Routes routes_for(std::string_view names)
{
    return must(sockets::Routes::open(sockets::SocketAddress::of(AF_INET6, {}, 7400), names));
}

/// The interface eN, with the addresses 10.0.N.1 and fd00:N::1.
std::string veth(int number)
{
    return fmt::format("link add e{0} up type veth peer name wire{0}\n"
                       "link set wire{0} up\n"
                       "address add 10.0.{0}.1/24 dev e{0}\n"
                       "address add fd00:{0}::1/64 dev e{0} nodad\n",
                       number);
}

TEST(an_interface_without_a_hardware_address_can_be_named)
{
    if (access("/dev/net/tun", W_OK) != 0)
        skip("it needs /dev/net/tun");
    const OwnNamespace space;
    space.configure("tuntap add tun0 mode tun\naddress add 10.0.0.1/24 dev tun0\n"
                    "tuntap add tun1 mode tun\naddress add 10.0.1.1/24 dev tun1\n");
    const sockets::Routes routes = routes_for("tun1");
    CHECK(routes.public_ip() == parse_ip("10.0.1.1"));
    CHECK(routes.admits(parse_ip("10.0.1.1")) && !routes.admits(parse_ip("10.0.0.1")));
}

TEST(only_the_addresses_of_interfaces_are_local_even_if_those_are_down)
{
    const OwnNamespace space;
    space.configure(veth(0) + veth(1) + "link set e1 down\n");
    for (const char *own : {"10.0.0.1", "10.0.1.1", "fd00::1"})
        CHECK(is_local(parse_ip(own)));
    for (const char *other : {"10.0.0.2", "10.0.0.255", "224.0.0.1", "fd00::2"})
        CHECK(!is_local(parse_ip(other)));
}

TEST(a_rule_for_a_source_gives_another_route_among_hundreds_of_rules)
{
    const OwnNamespace space;
    std::string commands = veth(0) + veth(1) + veth(2);
    for (int rule = 0; rule < 200; ++rule)
        commands += fmt::format("rule add from 10.9.0.{} table 9 priority 1\n", rule);
    space.configure(commands + "route add default via 10.0.1.2 table 7\n"
                               "route add default via fd00:2::2 table 7\n");
    CHECK_EQ(sockets::source_rules().size(), 200U);

    sockets::Routes routes = routes_for("");
    // The kernel reports a carrier a little later.
    for (int tries = 0; routes.ips().size() < 6; ++tries) {
        CHECK(tries < 60'000);
        usleep(1000);
        routes.has_changed();
    }
    const auto check = [&](const char *remote, const char *source, const char *prefix,
                           const char *family) {
        CHECK(routes.other_routes(parse_ip(remote)).empty());
        space.configure(fmt::format("rule add from {} table 7 priority 2\n", prefix), family);
        CHECK(routes.has_changed());
        const std::vector<net::Route> found = routes.other_routes(parse_ip(remote));
        CHECK(found.size() == 1 && found[0].local == parse_ip(source));
    };
    check("10.0.0.2", "10.0.1.1", "10.0.1.0/24", "-4");
    check("fd00::2", "fd00:2::1", "fd00:2::1", "-6");
    CHECK(sockets::look_up_route(parse_ip("10.0.1.1"), parse_ip("10.0.0.2")).gateway ==
          parse_ip("10.0.1.2"));
    CHECK(sockets::look_up_route(parse_ip("fd00:2::1"), parse_ip("fd00::2")).gateway ==
          parse_ip("fd00:2::2"));
    CHECK(!sockets::look_up_route({}, parse_ip("10.0.0.2")).gateway);
}

} // namespace
} // namespace weft::test
