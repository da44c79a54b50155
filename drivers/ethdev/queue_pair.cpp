// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/queue_pair.hpp"

#include "ethdev/kernel.hpp"
#include "ethdev/memif.hpp"
#include "ethdev/nic.hpp"
#include "ethdev/steering.hpp"
#include "runtime/dpdk_descriptors.hpp"
#include "runtime/text.hpp"

#include <map>
#include <mutex>
#include <ranges>
#include <set>

namespace weft::ethdev {
namespace {

/// The ports of this process, whichever runtime uses them.
struct PortTable {
    std::mutex mutex;
    std::set<std::uint16_t> configured;
    std::set<std::pair<std::uint16_t, std::uint16_t>> claimed;
    /// With software steering, if it has several queues.
    std::map<std::uint16_t, std::unique_ptr<SoftwareSteering>> started;
    pid_t process = getpid();
};

void close_idle_ports();

/// Never destroyed: a worker may be a static object, too.
PortTable &port_table()
{
    static PortTable *const of_process = (std::atexit(close_idle_ports), new PortTable);
    return *of_process;
}

/// Some drivers would leave things behind: an XDP program, a socket file.
void close_idle_ports()
{
    if (getpid() != port_table().process)
        return;
    const std::lock_guard lock(port_table().mutex);
    for (const std::uint16_t port : std::views::keys(port_table().started)) {
        const auto is_on_it = [port](const auto &claim) { return claim.first == port; };
        rte_eth_dev_info info{};
        // It is no longer valid if the application has called rte_eal_cleanup.
        if (std::ranges::any_of(port_table().claimed, is_on_it) ||
            !rte_eth_dev_is_valid_port(port) || rte_eth_dev_info_get(port, &info) != 0)
            continue;
        if (memif::role_of(info) != memif::Role::none)
            memif::close(port);
        else if (rte_eth_dev_stop(port) == 0)
            rte_eth_dev_close(port);
    }
}

/// How many of its queues are for workers. `workers` are being launched, or else it is 1.
Result<std::uint16_t> count_queues(const Nic &nic, const Config &config, std::size_t workers)
{
    const std::string_view driver = nic.driver();
    const std::size_t most = std::min(nic.info.max_rx_queues, nic.info.max_tx_queues);
    const bool runs = port_table().started.contains(nic.id);
    std::size_t count = config.queues.value_or(1);
    if (runs)
        count = nic.info.nb_tx_queues;
    else if (!config.attached && (driver == "net_af_packet" || driver == "net_af_xdp"))
        count = std::max(count, most); // The kernel fills all that they have, read or not.
    else if (!config.attached && !config.queues && driver != "net_memif")
        count = workers; // The two ends of a memif have to agree.

    if (!config.attached && std::max(count, workers) > most)
        return make_error(
            WEFT_ERR_INVALID,
            "port {} has {} queue pairs at most, not {}; run fewer workers, or give the port more",
            nic.name, most, std::max(count, workers));
    if (workers > count)
        return make_error(
            WEFT_ERR_INVALID,
            "port {} has {} queue pairs for {} workers; run fewer, or give queues={}{}{}", nic.name,
            count, workers, workers, runs ? " before it first starts" : "",
            driver == "net_memif" ? ", and as many at its other end" : "");
    return static_cast<std::uint16_t>(count);
}

Result<std::uint16_t> choose_queue(const Nic &nic, const Config &config, std::uint16_t queues)
{
    const bool ours = port_table().configured.contains(nic.id);
    if (config.attached && (ours || !nic.is_configured()))
        return make_error(WEFT_ERR_INVALID,
                          "the application has not set up port {}; start it before opening a "
                          "worker, or leave out attached=1",
                          nic.name);
    if (!config.attached && !ours && nic.is_configured())
        return make_error(WEFT_ERR_BUSY,
                          "the application has set up port {}; give attached=1 and a queue=N that "
                          "it does not transmit on",
                          nic.name);
    const auto end = static_cast<std::uint16_t>(config.first_queue + queues);
    if (config.attached && end > nic.info.nb_tx_queues)
        return make_error(
            WEFT_ERR_INVALID,
            "port {} has no transmit queue {}; set one up, or choose from the {} it has", nic.name,
            end - 1, nic.info.nb_tx_queues);

    for (std::uint16_t queue = config.first_queue; queue < end; ++queue)
        if (!port_table().claimed.contains({nic.id, queue}))
            return queue;
    return make_error(WEFT_ERR_BUSY,
                      "each queue of port {} that Weft may use has a worker; share that worker, or "
                      "give more with queues=N",
                      nic.name);
}

/// With a pair of queues on each of these NUMA nodes.
Result<> start(Nic &nic, std::uint16_t mtu, std::span<const int> nodes)
{
    const auto queues = static_cast<std::uint16_t>(nodes.size());
    const bool dials = memif::role_of(nic.info) == memif::Role::client;
    std::vector<rte_mempool *> pools;
    pools.reserve(queues);
    for (std::uint16_t queue = 0; queue < queues; ++queue)
        pools.push_back(WEFT_TRY(nic.pool_for(queue, mtu, nodes[queue], queues)));
    auto steering = WEFT_TRY(queues > 1 ? SoftwareSteering::create(nic.id, nodes, !dials)
                                        : std::unique_ptr<SoftwareSteering>());

    const DpdkDescriptorGuard guard;
    WEFT_TRY(nic.configure(mtu, queues));
    // Also if a later step fails, so that it is not taken for the application's.
    port_table().configured.insert(nic.id);
    Result<> started = nic.set_up_queues(pools);
    if (started && !dials)
        started = nic.start();
    if (!started)
        return started;
    port_table().started[nic.id] = std::move(steering);
    return {};
}

} // namespace

Result<std::unique_ptr<QueuePair>> QueuePair::claim(const Config &config, Placement placement,
                                                    std::span<const int> launch_nodes)
{
    std::unique_ptr<QueuePair> claimed; // Before the lock, which its destructor takes too.
    const std::lock_guard lock(port_table().mutex);
    Nic nic = WEFT_TRY(Nic::find(config.port));
    if (memif::role_of(nic.info) != memif::Role::none)
        memif::guard_servers();
    const std::uint16_t queues =
        WEFT_TRY(count_queues(nic, config, std::max<std::size_t>(launch_nodes.size(), 1)));
    const std::uint16_t queue = WEFT_TRY(choose_queue(nic, config, queues));
    const std::uint16_t mtu = WEFT_TRY(nic.choose_mtu(config.mtu));
    if (!config.attached && !port_table().started.contains(nic.id)) {
        std::vector nodes(launch_nodes.begin(), launch_nodes.end());
        nodes.resize(queues, placement.node);
        WEFT_TRY(start(nic, mtu, nodes));
    }
    rte_mempool *const pool = WEFT_TRY(nic.pool_for(queue, mtu, placement.node, queues));
    if (config.attached && (nic.tx_offloads(queue) & RTE_ETH_TX_OFFLOAD_MBUF_FAST_FREE) != 0)
        return make_error(WEFT_ERR_INVALID,
                          "port {} takes mbufs of one pool only, and Weft has its own; set it up "
                          "without MBUF_FAST_FREE",
                          nic.name);

    const rte_eth_dev_info &info = nic.info;
    claimed.reset(new QueuePair({
        .port_id = nic.id,
        .queue = queue,
        .pool = pool,
        .mac = nic.choose_mac(config.subnet.own),
        .mtu = mtu,
        .checksums = nic.checksums(queue),
        .kernel_interface = info.if_index,
        .sees_unfinished_offloads =
            info.if_index != 0 && (info.rx_offload_capa & RTE_ETH_RX_OFFLOAD_UDP_CKSUM) == 0,
        .dials = !config.attached && memif::role_of(info) == memif::Role::client,
        .steering = config.attached ? nullptr : port_table().started[nic.id].get(),
    }));
    port_table().claimed.emplace(nic.id, queue);
    claimed->redial_if_down();
    return claimed;
}

QueuePair::~QueuePair()
{
    const std::lock_guard lock(port_table().mutex);
    port_table().claimed.erase({facts_.port_id, facts_.queue});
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
    if (facts_.steering)
        facts_.steering->restart(dial);
    else
        dial();
}

} // namespace weft::ethdev
