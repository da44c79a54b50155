// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/queue_pair.hpp"

#include "ethdev/kernel.hpp"
#include "ethdev/memif.hpp"
#include "ethdev/switchboard.hpp"
#include "runtime/text.hpp"

#include <rte_ethdev.h>

#include <bit>
#include <map>
#include <mutex>
#include <set>

namespace weft::ethdev {
namespace {

constexpr std::uint16_t descriptors = 1024;
// net_af_xdp alone keeps 2048 in each of its rings.
constexpr unsigned mbufs = 8191;
constexpr unsigned mbufs_cached = 256; // By each lcore; a pool that many share gives them fewer.
constexpr std::uint64_t tx_checksums = RTE_ETH_TX_OFFLOAD_IPV4_CKSUM | RTE_ETH_TX_OFFLOAD_UDP_CKSUM;

struct Nic {
    std::string name;
    std::uint16_t id = 0;
    rte_eth_dev_info info{};
    rte_eth_conf conf{};

    bool is_configured() const { return conf.rxmode.mtu != 0; }
};

/// The ports of this process, whichever runtime uses them.
struct Ledger {
    std::mutex mutex;
    std::set<std::uint16_t> configured;
    std::set<std::uint16_t> started;
    std::set<std::pair<std::uint16_t, std::uint16_t>> claimed;
    std::map<std::uint16_t, std::unique_ptr<Switchboard>> switchboards;
    pid_t process = getpid();
};

void close_idle_ports();

/// Never destroyed: a worker may be a static object, too.
Ledger &ledger()
{
    static Ledger *const of_process = (std::atexit(close_idle_ports), new Ledger);
    return *of_process;
}

/// Some drivers would leave things behind: an XDP program, a socket file.
void close_idle_ports()
{
    if (getpid() != ledger().process)
        return;
    const std::lock_guard lock(ledger().mutex);
    for (const std::uint16_t port : ledger().started) {
        const auto is_on_it = [port](const auto &claim) { return claim.first == port; };
        rte_eth_dev_info info{};
        // It is no longer valid if the application has called rte_eal_cleanup.
        if (std::ranges::any_of(ledger().claimed, is_on_it) || !rte_eth_dev_is_valid_port(port) ||
            rte_eth_dev_info_get(port, &info) != 0)
            continue;
        if (memif::role_of(info) != memif::Role::none)
            memif::close(port);
        else if (rte_eth_dev_stop(port) == 0)
            rte_eth_dev_close(port);
    }
}

std::string port_names()
{
    std::string known;
    std::array<char, RTE_ETH_NAME_MAX_LEN> found{};
    for (std::uint16_t id = 0; id < RTE_MAX_ETHPORTS; ++id)
        if (rte_eth_dev_is_valid_port(id) && rte_eth_dev_get_name_by_port(id, found.data()) == 0)
            known += concat(known.empty() ? "" : ", ", found.data());
    return known;
}

Error unknown_port(const std::string &name)
{
    const std::string known = port_names();
    return make_error(WEFT_ERR_INVALID, "there is no DPDK port ", quote(name), "; ",
                      known.empty() ? "there are none, so" : concat("choose from ", known, ", or"),
                      " give EAL one with -a PCI_ADDRESS or --vdev=net_DRIVER0");
}

Error port_failure(const Nic &nic, std::string_view step, int code)
{
    return make_error(WEFT_ERR_RESOURCE, "cannot ", step, " port ", nic.name, ": ",
                      rte_strerror(-code), "; --log-level=pmd.*:debug shows its driver's reason");
}

Result<Nic> find_nic(const std::string &name)
{
    Nic nic{.name = name};
    if (rte_eth_dev_get_port_by_name(name.c_str(), &nic.id) != 0)
        return unknown_port(name);
    int code = rte_eth_dev_info_get(nic.id, &nic.info);
    if (code == 0)
        code = rte_eth_dev_conf_get(nic.id, &nic.conf);
    if (code != 0)
        return port_failure(nic, "query", code);
    return nic;
}

/// How many of its queues are for workers. `workers` are being launched, or else it is 1.
Result<std::uint16_t> count_queues(const Nic &nic, const Config &config, std::size_t workers)
{
    const std::string_view driver = nic.info.driver_name;
    const std::size_t most = std::min(nic.info.max_rx_queues, nic.info.max_tx_queues);
    const bool runs = ledger().started.contains(nic.id);
    std::size_t count = config.queues.value_or(1);
    if (runs)
        count = nic.info.nb_tx_queues;
    else if (!config.attached && (driver == "net_af_packet" || driver == "net_af_xdp"))
        count = std::max(count, most); // The kernel fills all that they have, read or not.
    else if (!config.attached && !config.queues && driver != "net_memif")
        count = workers; // The two ends of a memif have to agree.

    if (!config.attached && std::max(count, workers) > most)
        return make_error(WEFT_ERR_INVALID, "port ", nic.name, " has ", most,
                          " queue pairs at most, not ", std::max(count, workers),
                          "; run fewer workers, or give the port more");
    if (workers > count)
        return make_error(WEFT_ERR_INVALID, "port ", nic.name, " has ", count, " queue pairs for ",
                          workers, " workers; run fewer, or give queues=", workers,
                          runs ? " before it first starts" : "",
                          driver == "net_memif" ? ", and as many at its other end" : "");
    return static_cast<std::uint16_t>(count);
}

Result<std::uint16_t> choose_queue(const Nic &nic, const Config &config, std::uint16_t queues)
{
    const bool ours = ledger().configured.contains(nic.id);
    if (config.attached && (ours || !nic.is_configured()))
        return make_error(WEFT_ERR_INVALID, "the application has not set up port ", nic.name,
                          "; start it before opening a worker, or leave out attached=1");
    if (!config.attached && !ours && nic.is_configured())
        return make_error(WEFT_ERR_BUSY, "the application has set up port ", nic.name,
                          "; give attached=1 and a queue=N that it does not transmit on");
    const auto end = static_cast<std::uint16_t>(config.first_queue + queues);
    if (config.attached && end > nic.info.nb_tx_queues)
        return make_error(WEFT_ERR_INVALID, "port ", nic.name, " has no transmit queue ", end - 1,
                          "; set one up, or choose from the ", nic.info.nb_tx_queues, " it has");

    for (std::uint16_t queue = config.first_queue; queue < end; ++queue)
        if (!ledger().claimed.contains({nic.id, queue}))
            return queue;
    return make_error(WEFT_ERR_BUSY, "each queue of port ", nic.name, " that Weft may use has a ",
                      "worker; share that worker, or give more with queues=N");
}

Result<std::uint16_t> choose_mtu(const Nic &nic, const Config &config)
{
    constexpr std::size_t framing = RTE_ETHER_HDR_LEN + RTE_ETHER_CRC_LEN;
    std::size_t most = std::min<std::size_t>(nic.info.max_mtu, nic.info.max_rx_pktlen - framing);
    std::uint16_t usual = RTE_ETHER_MTU;
    if (nic.is_configured() && rte_eth_dev_get_mtu(nic.id, &usual) == 0)
        most = usual;
    if (const auto interface = KernelInterface::find(nic.info.if_index))
        most = std::min(most, interface->mtu);
    const auto mtu =
        config.mtu.value_or(static_cast<std::uint16_t>(std::min<std::size_t>(usual, most)));
    if (mtu > most)
        return make_error(WEFT_ERR_INVALID, "port ", nic.name, " has an MTU of ", most,
                          " at most; lower mtu=, or raise the port's");
    if (mtu < ip_header_size + udp_header_size + reliable::min_datagram)
        return make_error(WEFT_ERR_INVALID, "port ", nic.name, " has an MTU of ", mtu,
                          "; raise it to 576 or more");
    return mtu;
}

/// Pools are kept for the queue's next worker, because a port holds on to mbufs that it has sent.
Result<rte_mempool *> pool_for(const Nic &nic, std::uint16_t queue, std::size_t mtu, int node,
                               std::size_t sharers)
{
    // NICs count their receive buffers in whole KiB.
    const std::size_t frame = round_up(mtu + RTE_ETHER_MAX_VLAN_FRAME_LEN - RTE_ETHER_MTU, 1024);
    const auto room = static_cast<std::uint16_t>(
        RTE_PKTMBUF_HEADROOM + std::max<std::size_t>(frame, RTE_MBUF_DEFAULT_DATAROOM));
    const std::string name = concat("weft_", nic.id, "_", queue, "_", room);
    if (rte_mempool *kept = rte_mempool_lookup(name.c_str()))
        return kept;
    const unsigned cached = sharers > 8 ? mbufs_cached / 8 : mbufs_cached;
    for (const int socket : {node, SOCKET_ID_ANY})
        if (auto *pool = rte_pktmbuf_pool_create(name.c_str(), mbufs, cached, 0, room, socket))
            return pool;
    return make_error(WEFT_ERR_RESOURCE, "EAL has no room for the mbufs of port ", nic.name, " (",
                      rte_strerror(rte_errno), "); give it ", (mbufs * room >> 20) + 4,
                      " MiB more with -m, or more hugepages");
}

/// With a pair of queues on each of these NUMA nodes.
Result<> start(Nic &nic, std::uint16_t mtu, std::span<const int> nodes)
{
    const auto queues = static_cast<std::uint16_t>(nodes.size());
    const bool dials = memif::role_of(nic.info) == memif::Role::client;
    std::vector<rte_mempool *> pools;
    for (std::uint16_t queue = 0; queue < queues; ++queue) {
        const Result<rte_mempool *> pool = pool_for(nic, queue, mtu, nodes[queue], queues);
        if (!pool)
            return pool.error();
        pools.push_back(*pool);
    }
    Result<std::unique_ptr<Switchboard>> switchboard =
        queues > 1 ? Switchboard::create(nic.id, nodes, !dials) : std::unique_ptr<Switchboard>();
    if (!switchboard)
        return switchboard.error();

    rte_eth_conf conf{};
    conf.rxmode.mtu = mtu;
    conf.rxmode.offloads = nic.info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM;
    if ((nic.info.tx_offload_capa & tx_checksums) == tx_checksums)
        conf.txmode.offloads = tx_checksums;
    std::uint16_t rx_ring = descriptors;
    std::uint16_t tx_ring = descriptors;

    int code = rte_eth_dev_configure(nic.id, queues, queues, &conf);
    if (code != 0)
        return port_failure(nic, "configure", code);
    // Also if a later step fails, so that it is not taken for the application's.
    ledger().configured.insert(nic.id);
    code = rte_eth_dev_adjust_nb_rx_tx_desc(nic.id, &rx_ring, &tx_ring);
    for (std::uint16_t queue = 0; queue < queues && code == 0; ++queue) {
        const auto socket = static_cast<unsigned>(pools[queue]->socket_id);
        code = rte_eth_rx_queue_setup(nic.id, queue, rx_ring, socket, nullptr, pools[queue]);
        if (code == 0)
            code = rte_eth_tx_queue_setup(nic.id, queue, tx_ring, socket, nullptr);
    }
    if (code == 0 && !dials)
        code = rte_eth_dev_start(nic.id);
    if (code != 0)
        return port_failure(nic, "start", code);
    ledger().started.insert(nic.id);
    ledger().switchboards[nic.id] = std::move(*switchboard);
    nic.conf = conf;
    return {};
}

std::uint64_t tx_offloads(const Nic &nic, std::uint16_t queue)
{
    rte_eth_txq_info info{};
    const bool known = rte_eth_tx_queue_info_get(nic.id, queue, &info) == 0;
    return nic.conf.txmode.offloads | (known ? info.conf.offloads : 0);
}

Mac choose_mac(const Nic &nic, Ipv4 ip)
{
    rte_ether_addr address{};
    rte_eth_macaddr_get(nic.id, &address);
    Mac mac = std::bit_cast<Mac>(address);
    // A tap reports the address of its kernel end, which keeps the frames that are sent there.
    if (is_unicast(mac) && std::string_view(nic.info.driver_name) != "net_tap")
        return mac;
    mac = {RTE_ETHER_LOCAL_ADMIN_ADDR, 'W'};
    const rte_be32_t unique = rte_cpu_to_be_32(ip);
    std::memcpy(&mac[2], &unique, sizeof unique);
    return mac;
}

} // namespace

Result<std::unique_ptr<QueuePair>> QueuePair::claim(const Config &config, Placement placement,
                                                    std::span<const int> launch_nodes)
{
    const std::lock_guard lock(ledger().mutex);
    Result<Nic> nic = find_nic(config.port);
    if (!nic)
        return nic.error();
    if (memif::role_of(nic->info) != memif::Role::none)
        memif::guard_servers();
    const Result<std::uint16_t> queues =
        count_queues(*nic, config, std::max<std::size_t>(launch_nodes.size(), 1));
    if (!queues)
        return queues.error();
    const Result<std::uint16_t> queue = choose_queue(*nic, config, *queues);
    if (!queue)
        return queue.error();
    const Result<std::uint16_t> mtu = choose_mtu(*nic, config);
    if (!mtu)
        return mtu.error();
    if (!config.attached && !ledger().started.contains(nic->id)) {
        std::vector nodes(launch_nodes.begin(), launch_nodes.end());
        nodes.resize(*queues, placement.node);
        if (const Result<> started = start(*nic, *mtu, nodes); !started)
            return started.error();
    }
    const Result<rte_mempool *> pool = pool_for(*nic, *queue, *mtu, placement.node, *queues);
    if (!pool)
        return pool.error();
    const std::uint64_t offloads = tx_offloads(*nic, *queue);
    if (config.attached && (offloads & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0)
        return make_error(WEFT_ERR_INVALID, "port ", nic->name, " takes mbufs of one pool only, ",
                          "and Weft has its own; set it up without MBUF_FAST_FREE");

    const rte_eth_dev_info &info = nic->info;
    std::unique_ptr<QueuePair> claimed(new QueuePair({
        .port_id = nic->id,
        .queue = *queue,
        .pool = *pool,
        .mac = choose_mac(*nic, config.subnet.own),
        .mtu = *mtu,
        .checksums =
            (offloads & tx_checksums) == tx_checksums ? Checksums::offloaded : Checksums::software,
        .kernel_interface = info.if_index,
        .sees_unfinished_checksums =
            info.if_index != 0 && (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM) == 0,
        .dials = !config.attached && memif::role_of(info) == memif::Role::client,
        .switchboard = ledger().switchboards[nic->id].get(),
    }));
    ledger().claimed.emplace(nic->id, *queue);
    claimed->redial_if_down();
    return claimed;
}

Readings examine_ports(const Config &config, std::string_view driver)
{
    const std::lock_guard lock(ledger().mutex);
    if (!config.port.empty()) {
        const Result<Nic> nic = find_nic(config.port);
        const Result<std::uint16_t> mtu = nic ? choose_mtu(*nic, config) : nic.error();
        return mtu ? offered(driver, concat("port ", nic->name, " (", nic->info.driver_name,
                                            "), MTU ", *mtu))
                   : lacking(driver, mtu.error());
    }
    if (const std::string known = port_names(); !known.empty())
        return limited(driver, concat("EAL has ", known, ", but no link is on a port"),
                       "give --vdev=weft_ethdev0,port=NAME,ip=IP/PREFIX");
    return lacking(driver, "EAL was given no port",
                   "dpdk-devbind.py --bind=vfio-pci PCI_ADDRESS, and give -a PCI_ADDRESS; or give "
                   "--vdev=net_af_packet0,iface=INTERFACE");
}

QueuePair::~QueuePair()
{
    const std::lock_guard lock(ledger().mutex);
    ledger().claimed.erase({facts_.port_id, facts_.queue});
}

bool QueuePair::link_is_up() const
{
    rte_eth_link link{};
    if (rte_eth_link_get_nowait(facts_.port_id, &link) == 0 && link.link_status != RTE_ETH_LINK_UP)
        return false;
    // net_af_packet and net_af_xdp call their link up whatever the interface does.
    const auto interface = KernelInterface::find(facts_.kernel_interface);
    return !interface || interface->running;
}

void QueuePair::redial_if_down()
{
    if (!facts_.dials || (started_ && link_is_up()))
        return;
    const auto dial = [this] { return started_ = memif::dial(facts_.port_id); };
    if (facts_.switchboard)
        facts_.switchboard->restart(dial);
    else
        dial();
}

} // namespace weft::ethdev
