// SPDX-License-Identifier: BSD-3-Clause
// A DPDK application with Weft as its guest. It owns EAL and two ports, and forwards between them.
// In the same loop, through the same queue of port 0, it tells a partner how much has come in at
// port 1, and prints what the partner tells it. doc/ethdev.md has a command line.
#include <weft/weft.hpp>

#include <rte_cycles.h>
#include <rte_eal.h>
#include <rte_ethdev.h>

#include <csignal>
#include <iostream>

namespace {

constexpr std::uint16_t trunk = 0; // Shared with Weft.
constexpr std::uint16_t edge = 1;
constexpr std::uint16_t burst = 32;

volatile std::sig_atomic_t stopping = 0;

int fail(const std::string &message)
{
    std::cerr << "weft-forward: " << message << '\n';
    return 1;
}

bool start_port(std::uint16_t port, rte_mempool *pool)
{
    const rte_eth_conf conf{}; // Without MBUF_FAST_FREE: Weft sends from a pool of its own.
    const auto socket = static_cast<unsigned>(rte_eth_dev_socket_id(port));
    return rte_eth_dev_configure(port, 1, 1, &conf) == 0 &&
           rte_eth_rx_queue_setup(port, 0, 1024, socket, nullptr, pool) == 0 &&
           rte_eth_tx_queue_setup(port, 0, 1024, socket, nullptr) == 0 &&
           rte_eth_dev_start(port) == 0 && rte_eth_promiscuous_enable(port) == 0;
}

/// One burst, less the packets that are for `worker`. Returns how many went out.
std::uint16_t forward(std::uint16_t from, std::uint16_t to, weft_worker *worker = nullptr)
{
    rte_mbuf *packets[burst];
    std::uint16_t count = rte_eth_rx_burst(from, 0, packets, burst);
    if (worker)
        count = static_cast<std::uint16_t>(weft_worker_input(worker, packets, count));
    const std::uint16_t sent = rte_eth_tx_burst(to, 0, packets, count);
    rte_pktmbuf_free_bulk(packets + sent, count - sent);
    return sent;
}

int run(const std::string &own, const std::string &partner_ip)
{
    char port[RTE_ETH_NAME_MAX_LEN];
    rte_eth_dev_get_name_by_port(trunk, port);
    auto runtime =
        weft::Runtime::attach({std::string("weft_ethdev0,attached=1,port=") + port + ",ip=" + own});
    auto worker = runtime ? runtime->open_worker({.listen = "0.0.0.0:7400"}) : runtime.error();
    auto partner = worker ? runtime->add_peer(partner_ip + ":7400") : worker.error();
    rte_be64_t heard = 0; // It outlasts the endpoint that receives into it.
    auto endpoint = partner ? runtime->open_endpoint({.worker = &*worker}) : partner.error();
    if (!endpoint)
        return fail(endpoint.error().message);
    // Closing waits for the partner's answers, which only we can read from the port.
    worker->set_feeder([](weft_worker *closing, void *) { forward(trunk, edge, closing); },
                       nullptr);
    std::cout << std::unitbuf << "forwarding\n";

    std::uint64_t forwarded = 0;
    std::uint64_t told = 0;
    std::uint64_t next_report = 0;
    for (bool listening = false; !stopping;) {
        forward(trunk, edge, worker->handle());
        forwarded += forward(edge, trunk);

        if (forwarded != told && rte_get_timer_cycles() >= next_report) {
            const rte_be64_t report = rte_cpu_to_be_64(forwarded);
            if (endpoint->send(*partner, std::span(&report, 1),
                               {.flags = WEFT_INJECT | WEFT_QUIET}))
                told = forwarded;
            next_report = rte_get_timer_cycles() + rte_get_timer_hz();
        }
        listening = listening || endpoint->recv(std::span(&heard, 1));
        weft::Completion room[burst];
        for (const weft::Completion &done : endpoint->poll(room)) {
            listening = listening && !done.is_recv();
            if (!done.ok())
                fail(runtime->explain(done)); // Forwarding goes on without the partner.
            else if (done.length == sizeof heard)
                std::cout << "the partner has forwarded " << rte_be_to_cpu_64(heard) << '\n';
        }
    }
    const auto closed = endpoint->close();
    return closed ? 0 : fail(closed.error().message);
}

} // namespace

int main(int argc, char **argv)
{
    const int taken = rte_eal_init(argc, argv);
    if (taken < 0)
        return fail("EAL did not start; without hugepages, give --no-huge");
    if (argc - taken != 3 || rte_eth_dev_count_avail() != 2)
        return fail("usage: weft-forward EAL options with two ports -- IP/PREFIX PARTNER_IP");
    rte_mempool *pool =
        rte_pktmbuf_pool_create("packets", 8191, 256, 0, RTE_MBUF_DEFAULT_BUF_SIZE, SOCKET_ID_ANY);
    if (!pool || !start_port(trunk, pool) || !start_port(edge, pool))
        return fail("cannot start the ports; --log-level=debug says why");
    std::signal(SIGINT, [](int) { stopping = 1; });

    const int status = run(argv[taken + 1], argv[taken + 2]);
    for (const std::uint16_t port : {trunk, edge})
        if (rte_eth_dev_stop(port) == 0)
            rte_eth_dev_close(port);
    rte_eal_cleanup();
    return status;
}
