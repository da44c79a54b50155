// SPDX-License-Identifier: BSD-3-Clause
#include "common/sockets/netlink.hpp"

#include "runtime/unwinding.hpp"
#include "wire/bytes.hpp"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <netinet/in.h>

namespace weft::sockets {
namespace {

Descriptor open_netlink()
{
    return Descriptor::open(socket, AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK | SOCK_CLOEXEC,
                            NETLINK_ROUTE);
}

/// The kernel answers within the call, so this never waits. It is empty after an error.
Bytes read_answer(const Descriptor &asked, MutableBytes room)
{
    const ssize_t length = recv(asked.get(), room.data(), room.size(), 0);
    return room.first(static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
}

/// The value of the attribute of that type. It is empty if there is none.
wire::Reader find_attribute(Bytes attributes, unsigned type)
{
    for (wire::Reader in(attributes); !in.rest().empty();) {
        const auto attribute = in.get<rtattr>();
        const Bytes value = in.take(RTA_ALIGN(attribute.rta_len) - sizeof attribute);
        if (attribute.rta_type == type)
            return wire::Reader(value);
    }
    return wire::Reader(Bytes());
}

std::optional<Ip> find_ip(Bytes attributes, unsigned type, bool is_v4)
{
    wire::Reader value = find_attribute(attributes, type);
    const Ip ip = is_v4 ? Ip::v4(ntohl(value.get<std::uint32_t>())) : value.get<Ip>();
    return value.ok() ? std::optional(ip) : std::nullopt;
}

std::optional<SourceRule> parse_source_rule(Bytes message)
{
    wire::Reader in(message);
    const auto rule = in.get<fib_rule_hdr>();
    const bool is_v4 = rule.family == AF_INET;
    const std::optional<Ip> prefix = find_ip(in.rest(), FRA_SRC, is_v4);
    if (!prefix || rule.src_len == 0)
        return std::nullopt;
    return SourceRule{*prefix, rule.src_len + (is_v4 ? 96U : 0U)};
}

} // namespace

Descriptor watch_routes()
{
    Descriptor watch = open_netlink();
    constexpr unsigned ipv6_rules = 1U << (RTNLGRP_IPV6_RULE - 1);
    const sockaddr_nl groups{AF_NETLINK, 0, 0,
                             RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR |
                                 RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE | RTMGRP_IPV4_RULE |
                                 ipv6_rules};
    if (watch && bind(watch.get(), reinterpret_cast<const sockaddr *>(&groups), sizeof groups) == 0)
        return watch;
    throw_if_shortage(errno);
    return {};
}

KernelRoute look_up_route(const Ip &local, const Ip &remote, unsigned interface)
{
    std::array<std::byte, 1024> message{};
    const std::size_t size = remote.is_v4() ? 4 : sizeof(Ip);
    rtmsg route{};
    route.rtm_family = remote.is_v4() ? AF_INET : AF_INET6;
    wire::Writer out(&message[sizeof(nlmsghdr)]);
    out.put(route);
    for (const auto &[type, ip] : {std::pair{RTA_DST, remote}, {RTA_SRC, local}})
        if (!ip.is_any())
            out.put(rtattr{static_cast<unsigned short>(RTA_LENGTH(size)),
                           static_cast<unsigned short>(type)})
                .put_bytes(std::as_bytes(std::span(ip.bytes)).last(size));
    if (interface != 0)
        out.put(rtattr{RTA_LENGTH(sizeof interface), RTA_OIF}, interface);
    const auto length = static_cast<std::uint32_t>(out.position() - message.data());
    wire::Writer(message.data()).put(nlmsghdr{length, RTM_GETROUTE, NLM_F_REQUEST, 0, 0});

    const Descriptor asked = open_netlink();
    send(asked.get(), message.data(), length, 0);
    wire::Reader in(read_answer(asked, message));
    if (in.get<nlmsghdr>().nlmsg_type != RTM_NEWROUTE)
        return {};
    in.get<rtmsg>();
    return {find_attribute(in.rest(), RTA_OIF).get<unsigned>(),
            find_ip(in.rest(), RTA_GATEWAY, remote.is_v4())};
}

std::vector<SourceRule> source_rules()
{
    const Descriptor asked = open_netlink();
    if (!asked) {
        throw_if_shortage(errno);
        return {};
    }
    const struct {
        nlmsghdr header;
        fib_rule_hdr any_family;
    } request{{sizeof request, RTM_GETRULE, NLM_F_REQUEST | NLM_F_DUMP, 0, 0}, {}};
    send(asked.get(), &request, sizeof request, 0);

    std::vector<SourceRule> rules;
    std::array<std::byte, 8192> room; // As netlink(7) advises for a dump.
    for (Bytes part; !(part = read_answer(asked, room)).empty();) {
        for (wire::Reader in(part); !in.rest().empty();) {
            const auto header = in.get<nlmsghdr>();
            const Bytes message = in.take(NLMSG_ALIGN(header.nlmsg_len) - sizeof header);
            if (header.nlmsg_type != RTM_NEWRULE)
                return rules;
            if (const std::optional<SourceRule> rule = parse_source_rule(message))
                rules.push_back(*rule);
        }
    }
    return rules;
}

} // namespace weft::sockets
