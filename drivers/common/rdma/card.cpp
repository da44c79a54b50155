// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/card.hpp"

#include "runtime/text.hpp"

#include <fmt/ranges.h>
#include <sys/resource.h>

#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

// libibverbs exports it for its providers, and installs no header that declares it.
extern "C" int ibv_dontfork_range(void *base, size_t size);

namespace weft::rdma {
namespace {

struct Candidate {
    Card card;
    std::pair<bool, unsigned> score;
};

Ip ip_of(const ibv_gid_entry &entry) { return std::bit_cast<Ip>(entry.gid); }

/// In Mb/s. Each field has one bit set.
unsigned speed_of(const ibv_port_attr &port)
{
    constexpr std::array<unsigned, 8> pairs = {1, 4, 8, 12, 2};
    constexpr std::array<unsigned, 8> rates = {2500,  5000,  10000, 10000,
                                               14000, 25000, 50000, 100000};
    const auto pick = [](const auto &values, std::uint8_t bit) {
        return bit == 0 ? 0 : values[static_cast<std::size_t>(std::countr_zero(bit))];
    };
    return pick(pairs, port.active_width) * pick(rates, port.active_speed);
}

/// Indexes shift as addresses come and go, so the choice is by what an entry is.
auto gid_score(const ibv_gid_entry &entry, const Ip &own_ip)
{
    const Ip ip = ip_of(entry);
    const bool link_local = ip.bytes[0] == 0xfe && ip.bytes[1] == 0x80;
    return std::tuple(entry.gid_type == IBV_GID_TYPE_ROCE_V2, ip == own_ip, ip.is_v4(), !link_local,
                      ~entry.gid_index);
}

Result<> choose_gid(Card &card, const Config &config, const Ip &own_ip)
{
    std::vector<ibv_gid_entry> table(std::size_t{card.limits.phys_port_cnt} *
                                     static_cast<std::size_t>(std::max(card.port.gid_tbl_len, 1)));
    const ssize_t count = ibv_query_gid_table(card.context.get(), table.data(), table.size(), 0);
    if (count < 0)
        return card.error("read the GID table", static_cast<int>(-count));
    table.resize(static_cast<std::size_t>(count));
    std::erase_if(table, [&](const ibv_gid_entry &entry) {
        return entry.port_num != card.port_number || ip_of(entry) == Ip{} ||
               (config.gid != Config::any_gid && entry.gid_index != config.gid);
    });
    if (table.empty() && config.gid != Config::any_gid)
        return make_error(
            WEFT_ERR_RESOURCE,
            "port {} of {} has no GID {}; `ibv_devinfo -v` lists them, or leave out gid=",
            card.port_number, quote(card.name), config.gid);
    if (table.empty())
        return make_error(
            WEFT_ERR_RESOURCE,
            "port {} of {} has no usable GID; give its network interface an IP address",
            card.port_number, quote(card.name));
    card.gid = *std::ranges::max_element(
        table, {}, [&](const ibv_gid_entry &entry) { return gid_score(entry, own_ip); });
    return {};
}

Result<> use_port(Card &card, std::size_t number, const Config &config, const Ip &own_ip)
{
    card.port_number = static_cast<std::uint8_t>(number);
    if (number > card.limits.phys_port_cnt)
        return make_error(WEFT_ERR_RESOURCE, "{} has no port {}; give one from 1 to {}",
                          quote(card.name), number, card.limits.phys_port_cnt);
    if (const int code = ibv_query_port(card.context.get(), card.port_number, &card.port))
        return card.error("query the port", code);
    if (card.port.state != IBV_PORT_ACTIVE)
        return make_error(
            WEFT_ERR_RESOURCE,
            "port {} of {} is down ({}); bring its link up, and on InfiniBand run a subnet manager",
            number, quote(card.name), ibv_port_state_str(card.port.state));
    return choose_gid(card, config, own_ip);
}

Result<Candidate> probe(ibv_device *device, const Config &config, const CardKind &kind,
                        const Ip &own_ip)
{
    Card card{};
    card.name = ibv_get_device_name(device);
    card.service_level = config.service_level;
    card.traffic_class = config.traffic_class;
    card.context.reset(ibv_open_device(device));
    if (!card.context)
        return make_error(
            WEFT_ERR_RESOURCE,
            "cannot open {}: {}; check that this user or container may use /dev/infiniband",
            quote(card.name), std::generic_category().message(errno));
    if (!kind.fits(card.context.get()))
        return Error{WEFT_ERR_INVALID,
                     fmt::format("{} is no {} device; weft_efa0 is for EFA, weft_mlx50 for "
                                 "ConnectX, and weft_verbs0 for any InfiniBand or RoCE",
                                 quote(card.name), kind.name)};
    if (const int code = ibv_query_device(card.context.get(), &card.limits))
        return card.error("query the device", code);

    const auto score = [&] { return std::pair(ip_of(card.gid) == own_ip, speed_of(card.port)); };
    std::size_t best = config.port;
    std::optional<std::pair<bool, unsigned>> best_merit;
    for (std::size_t number = 1; config.port == 0 && number <= card.limits.phys_port_cnt;
         ++number) {
        if (use_port(card, number, config, own_ip) && score() > best_merit) {
            best = number;
            best_merit = score();
        }
    }
    WEFT_TRY(use_port(card, std::max<std::size_t>(best, 1), config, own_ip));
    const auto found = score();
    return Candidate{std::move(card), found};
}

Result<Card> choose(std::span<ibv_device *> devices, const Config &config, const CardKind &kind,
                    const Ip &own_ip)
{
    std::optional<Candidate> best;
    std::optional<Error> fault;
    std::vector<std::string> names;
    for (ibv_device *device : devices) {
        names.push_back(quote(ibv_get_device_name(device)));
        if (config.device && *config.device != ibv_get_device_name(device))
            continue;
        Result<Candidate> next = probe(device, config, kind, own_ip);
        // What ails a device of the right kind says more than another's being of the wrong one.
        if (!next && (!fault || fault->status == WEFT_ERR_INVALID))
            fault = next.error();
        else if (next && (!best || next->score > best->score))
            best.emplace(std::move(*next));
    }
    if (best)
        return std::move(best->card);
    if (fault)
        return *fault;
    return make_error(WEFT_ERR_INVALID, "there is no RDMA device {}; this host has {}",
                      quote(config.device.value_or("")), fmt::join(names, ", "));
}

} // namespace

Result<Card> Card::open(const Config &config, const CardKind &kind, const Ip &own_ip)
{
    // Without it, an older kernel lets a fork take registered pages from under the card.
    if (ibv_is_fork_initialized() == IBV_FORK_DISABLED)
        ibv_fork_init();
    int count = 0;
    const std::unique_ptr<ibv_device *, Destroy<ibv_free_device_list>> devices(
        ibv_get_device_list(&count));
    if (!devices || count == 0)
        return make_error(WEFT_ERR_RESOURCE,
                          "this host has no RDMA device; load the card's kernel driver, `modprobe "
                          "ib_uverbs` and `apt install ibverbs-providers`");
    Card card =
        WEFT_TRY(choose({devices.get(), static_cast<std::size_t>(count)}, config, kind, own_ip));
    make_nonblocking(card.context->async_fd);
    card.domain.reset(ibv_alloc_pd(card.context.get()));
    if (!card.domain)
        return card.error("make a protection domain", errno);
    return card;
}

wire::QueueAddress Card::address() const
{
    wire::QueueAddress address{};
    address.gid = ip_of(gid).bytes;
    address.lid = port.lid;
    address.fabric =
        port.link_layer == IBV_LINK_LAYER_ETHERNET ? wire::Fabric::roce : wire::Fabric::infiniband;
    address.mtu = static_cast<std::uint8_t>(port.active_mtu);
    return address;
}

ibv_ah_attr Card::ah_attr_for(const wire::QueueAddress &peer) const
{
    constexpr std::size_t subnet_prefix = 8;
    ibv_ah_attr route{};
    route.port_num = port_number;
    route.dlid = peer.lid;
    route.sl = service_level;
    route.is_global = peer.fabric != wire::Fabric::infiniband ||
                      (port.flags & IBV_QPF_GRH_REQUIRED) != 0 ||
                      std::memcmp(peer.gid.data(), gid.gid.raw, subnet_prefix) != 0;
    route.grh.dgid = std::bit_cast<ibv_gid>(peer.gid);
    route.grh.sgid_index = static_cast<std::uint8_t>(gid.gid_index);
    route.grh.hop_limit = 64;
    route.grh.traffic_class = traffic_class;
    return route;
}

std::string Card::describe() const
{
    return fmt::format("port {} of {}, GID {} ({})", port_number, quote(name), gid.gid_index,
                       to_string(ip_of(gid)));
}

Error Card::error(std::string_view action, int code) const
{
    // The kernel says EPERM if the limit is 0.
    if (code == ENOMEM || code == EPERM)
        return make_error(WEFT_ERR_RESOURCE, "cannot {} on {}: {}", action, quote(name),
                          locked_memory_remedy());
    return system_error(fmt::format("{} on {}", action, quote(name)), code);
}

// DPDK's mlx5 driver turns it on as it loads, and rdma-core 44 obeys even where the kernel has no
// need of it. Each registration then reads /proc/self/smaps, and hides its pages from a forked
// child.
void avoid_needless_fork_protection()
{
    if (ibv_is_fork_initialized() == IBV_FORK_UNNEEDED)
        ibv_dontfork_range(nullptr, 0); // After any such call it is too late to turn it on.
}

std::string locked_memory_remedy()
{
    rlimit limit{};
    if (getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return "too little memory can be locked; free some, or check the container's limit";
    return fmt::format("too little memory can be locked (the limit is {}); raise it with `ulimit "
                       "-l unlimited`, or memlock in /etc/security/limits.conf",
                       size_text(limit.rlim_cur));
}

} // namespace weft::rdma
