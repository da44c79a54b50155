// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/memif.hpp"

#include "ethdev/interrupts.hpp"
#include "runtime/descriptor.hpp"

#include <fcntl.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <string_view>

namespace weft::ethdev::memif {
namespace {

/// A client's socket. net_memif closes it when the server refuses it or goes.
struct Call {
    int descriptor = -1;
    FileId socket;

    bool is_open() const { return socket != FileId{} && FileId::of(descriptor) == socket; }
};

/// By port. Only the interrupt thread touches them.
std::array<Call, RTE_MAX_ETHPORTS> calls;

/// Waits for `work`, and holds back the errors that DPDK logs when there is no connection.
bool on_interrupt_thread(auto work)
{
    return interrupts::run([work] {
        const auto type = static_cast<std::uint32_t>(rte_log_register("pmd.net.memif"));
        const auto level = static_cast<std::uint32_t>(rte_log_get_level(type));
        rte_log_set_level(type, level == RTE_LOG_DEBUG ? level : RTE_LOG_CRIT);
        const bool outcome = work();
        rte_log_set_level(type, level);
        return outcome;
    });
}

bool is_listener(int descriptor)
{
    const auto option = [descriptor](int name) {
        int value = 0;
        socklen_t size = sizeof value;
        return getsockopt(descriptor, SOL_SOCKET, name, &value, &size) == 0 ? value : 0;
    };
    return option(SO_TYPE) == SOCK_SEQPACKET && option(SO_ACCEPTCONN) != 0;
}

/// Only net_memif can take its handler back, so the descriptor is opened again, on something that
/// is never ready, and stays open.
void reopen_closed_descriptors(void *)
{
    for (const int descriptor : interrupts::watched()) {
        if (fcntl(descriptor, F_GETFD) >= 0)
            continue;
        const int silent = eventfd(0, EFD_CLOEXEC);
        if (silent < 0 || silent == descriptor)
            continue;
        fcntl(silent, F_DUPFD_CLOEXEC, descriptor);
        ::close(silent);
    }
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

void guard_servers()
{
    interrupts::run([] {
        for (const int descriptor : interrupts::watched())
            if (is_listener(descriptor))
                interrupts::follow(descriptor, reopen_closed_descriptors);
        return true;
    });
}

bool dial(std::uint16_t port)
{
    return on_interrupt_thread([port] {
        // Hanging up on a slow server would end it, unless it is guarded, and the third call that
        // it has not taken would block.
        if (calls[port].is_open())
            return true;
        const std::vector<int> before = interrupts::watched();
        if (rte_eth_dev_stop(port) != 0 || rte_eth_dev_start(port) != 0)
            return false;
        for (const int descriptor : interrupts::watched())
            if (!std::ranges::binary_search(before, descriptor))
                calls[port] = {descriptor, FileId::of(descriptor)};
        return true;
    });
}

void close(std::uint16_t port)
{
    on_interrupt_thread(
        [port] { return rte_eth_dev_stop(port) == 0 && rte_eth_dev_close(port) == 0; });
}

} // namespace weft::ethdev::memif
