// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/memif.hpp"

#include <rte_alarm.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include <future>
#include <string_view>

namespace weft::ethdev::memif {
namespace {

/// Waits for `work`, and holds back the errors that DPDK logs when there is no connection.
bool on_interrupt_thread(auto work)
{
    using Task = std::packaged_task<bool()>;
    auto task = std::make_unique<Task>([work] {
        const auto type = static_cast<std::uint32_t>(rte_log_register("pmd.net.memif"));
        const auto level = static_cast<std::uint32_t>(rte_log_get_level(type));
        rte_log_set_level(type, level == RTE_LOG_DEBUG ? level : RTE_LOG_CRIT);
        const bool outcome = work();
        rte_log_set_level(type, level);
        return outcome;
    });
    std::future<bool> outcome = task->get_future();
    const auto run = [](void *given) { (*std::unique_ptr<Task>(static_cast<Task *>(given)))(); };
    if (rte_eal_alarm_set(1, run, task.get()) != 0)
        return false;
    std::ignore = task.release();
    return outcome.get();
}

} // namespace

Role role_of(const rte_eth_dev_info &info)
{
    if (std::string_view(info.driver_name) != "net_memif")
        return Role::none;
    const rte_devargs *given = rte_dev_devargs(info.device);
    const std::string_view keys = given && given->args ? given->args : "";
    return keys.find("role=server") == std::string_view::npos ? Role::client : Role::server;
}

bool dial(std::uint16_t port)
{
    return on_interrupt_thread([port] {
        rte_eth_link link{};
        if (rte_eth_link_get_nowait(port, &link) == 0 && link.link_status == RTE_ETH_LINK_UP)
            return true;
        return rte_eth_dev_stop(port) == 0 && rte_eth_dev_start(port) == 0;
    });
}

void close(std::uint16_t port)
{
    on_interrupt_thread(
        [port] { return rte_eth_dev_stop(port) == 0 && rte_eth_dev_close(port) == 0; });
}

} // namespace weft::ethdev::memif
