// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/nic.hpp"

#include "ethdev/kernel.hpp"
#include "runtime/mapping.hpp"
#include "runtime/text.hpp"

#include <fmt/ranges.h>

#include <bit>

namespace weft::ethdev {
namespace {

constexpr std::uint16_t descriptors = 1024;
// net_af_xdp alone keeps 2048 in each of its rings.
constexpr unsigned mbufs = 8191;
constexpr unsigned mbufs_cached = 256; // By each lcore; a pool that many share gives them fewer.
constexpr std::uint64_t tx_checksums = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;

std::string port_names()
{
    std::vector<std::string> known;
    std::array<char, RTE_ETH_NAME_MAX_LEN> found{};
    for (std::uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id)
        if (rte_eth_dev_is_valid_port(id) && rte_eth_dev_get_name_by_port(id, found.data()) == 0)
            known.emplace_back(found.data());
    return fmt::to_string(fmt::join(known, ", "));
}

Error unknown_port(const std::string &name)
{
    const std::string known = port_names();
    return make_error(
        WEFT_ERR_INVALID,
        "there is no DPDK port {}; {} give EAL one with -a PCI_ADDRESS or --vdev=net_DRIVER0",
        quote(name),
        known.empty() ? "there are none, so" : fmt::format("choose from {}, or", known));
}

/// `code` is what a call of DPDK's returned.
Result<> outcome_of(const Nic &nic, std::string_view step, int code)
{
    if (code == 0)
        return {};
    return make_error(WEFT_ERR_RESOURCE,
                      "cannot {} port {}: {}; --log-level=pmd.*:debug shows its driver's reason",
                      step, nic.name, rte_strerror(-code));
}

} // namespace

Result<Nic> Nic::find(const std::string &name)
{
    Nic nic{.name = name};
    if (rte_eth_dev_get_port_by_name(name.c_str(), &nic.id) != 0)
        return unknown_port(name);
    int code = rte_eth_dev_info_get(nic.id, &nic.info);
    if (code == 0)
        code = rte_eth_dev_conf_get(nic.id, &nic.conf);
    WEFT_TRY(outcome_of(nic, "query", code));
    return nic;
}

Result<std::uint16_t> Nic::choose_mtu(std::optional<std::uint16_t> wanted) const
{
    constexpr std::size_t framing = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;
    std::size_t most = std::min<std::size_t>(info.max_mtu, info.max_rx_pktlen - framing);
    std::uint16_t usual = RTE_ETHER_MTU;
    if (is_configured() && rte_eth_dev_get_mtu(id, &usual) == 0)
        most = usual;
    if (const auto interface = KernelInterface::find(info.if_index))
        most = std::min(most, interface->mtu);
    const auto mtu =
        wanted.value_or(static_cast<std::uint16_t>(std::min<std::size_t>(usual, most)));
    if (mtu > most)
        return make_error(WEFT_ERR_INVALID,
                          "port {} has an MTU of {} at most; lower mtu=, or raise the port's", name,
                          most);
    if (mtu < ip_header_size + udp_header_size + net::min_datagram)
        return make_error(WEFT_ERR_INVALID, "port {} has an MTU of {}; raise it to 576 or more",
                          name, mtu);
    return mtu;
}

Mac Nic::choose_mac(Ipv4 ip) const
{
    rte_ether_addr address{};
    rte_eth_macaddr_get(id, &address);
    Mac mac = std::bit_cast<Mac>(address);
    // A tap reports the address of its kernel end, which keeps the frames that are sent there.
    if (is_unicast(mac) && driver() != "net_tap")
        return mac;
    mac = {RTE_ETHER_LOCAL_ADMIN_ADDR, 'W'};
    const rte_be32_t unique = rte_cpu_to_be_32(ip);
    std::memcpy(&mac[2], &unique, sizeof unique);
    return mac;
}

std::uint64_t Nic::tx_offloads(std::uint16_t queue) const
{
    rte_eth_txq_info of_queue{};
    const bool known = rte_eth_tx_queue_info_get(id, queue, &of_queue) == 0;
    return conf.txmode.offloads | (known ? of_queue.conf.offloads : 0);
}

Checksums Nic::checksums(std::uint16_t queue) const
{
    return (tx_offloads(queue) & tx_checksums) == tx_checksums ? Checksums::offloaded
                                                               : Checksums::software;
}

Result<rte_mempool *> Nic::pool_for(std::uint16_t queue, std::size_t mtu, int node,
                                    std::size_t queues) const
{
    // NICs count their receive buffers in whole KiB.
    const std::size_t frame = round_up(mtu + RTE_ETHER_MAX_VLAN_FRAME_LEN - RTE_ETHER_MTU, 1024);
    const auto room = static_cast<std::uint16_t>(
        RTE_PKTMBUF_HEADROOM + std::max<std::size_t>(frame, RTE_MBUF_DEFAULT_DATAROOM));
    const std::string label = fmt::format("weft_{}_{}_{}", id, queue, room);
    if (rte_mempool *kept = rte_mempool_lookup(label.c_str()))
        return kept;
    const unsigned cached = queues > 8 ? mbufs_cached / 8 : mbufs_cached;
    for (const int socket : {node, SOCKET_ID_ANY})
        if (auto *pool = rte_pktmbuf_pool_create(label.c_str(), mbufs, cached, 0, room, socket))
            return pool;
    return make_error(WEFT_ERR_RESOURCE,
                      "EAL has no room for the mbufs of port {} ({}); give it {} MiB more with -m, "
                      "or more hugepages",
                      name, rte_strerror(rte_errno), (mbufs * room >> 20) + 4);
}

Result<> Nic::configure(std::uint16_t mtu, std::uint16_t queues)
{
    conf = {};
    conf.rxmode.mtu = mtu;
    conf.rxmode.offloads = info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
    if ((info.tx_offload_capa & tx_checksums) == tx_checksums)
        conf.txmode.offloads = tx_checksums;
    return outcome_of(*this, "configure", rte_eth_dev_configure(id, queues, queues, &conf));
}

Result<> Nic::set_up_queues(std::span<rte_mempool *const> pools) const
{
    std::uint16_t rx_ring = descriptors;
    std::uint16_t tx_ring = descriptors;
    int code = rte_eth_dev_adjust_nb_rx_tx_desc(id, &rx_ring, &tx_ring);
    for (std::uint16_t queue = 0; queue < pools.size() && code == 0; ++queue) {
        const auto socket = static_cast<unsigned>(pools[queue]->socket_id);
        code = rte_eth_rx_queue_setup(id, queue, rx_ring, socket, nullptr, pools[queue]);
        if (code == 0)
            code = rte_eth_tx_queue_setup(id, queue, tx_ring, socket, nullptr);
    }
    return outcome_of(*this, "set up the queues of", code);
}

Result<> Nic::start() const { return outcome_of(*this, "start", rte_eth_dev_start(id)); }

StatsRow examine_ports(const Config &config, std::string_view driver)
{
    if (!config.port.empty()) {
        const Result<Nic> nic = Nic::find(config.port);
        const Result<std::uint16_t> mtu = nic ? nic->choose_mtu(config.mtu) : nic.error();
        return mtu ? offered(driver,
                             fmt::format("port {} ({}), MTU {}", nic->name, nic->driver(), *mtu))
                   : lacking(driver, mtu.error());
    }
    if (const std::string known = port_names(); !known.empty())
        return limited(driver, fmt::format("EAL has {}, but no link is on a port", known),
                       "give --vdev=weft_ethdev0,port=NAME,ip=IP/PREFIX");
    return lacking(driver, "EAL was given no port",
                   "dpdk-devbind.py --bind=vfio-pci PCI_ADDRESS, and give -a PCI_ADDRESS; or give "
                   "--vdev=net_af_packet0,iface=INTERFACE");
}

} // namespace weft::ethdev
