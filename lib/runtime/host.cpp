// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/host.hpp"

#include "runtime/mapping.hpp"
#include "runtime/number.hpp"
#include "runtime/text.hpp"

#include <linux/capability.h>
#include <numa.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#include <fstream>
#include <set>

namespace weft {

std::string read_text_file(const std::string &path)
{
    std::ifstream file(path);
    std::string text;
    std::getline(file, text, '\0');
    if (text.ends_with('\n'))
        text.pop_back();
    return text;
}

std::optional<std::uint64_t> read_number_file(const std::string &path)
{
    return parse_number<std::uint64_t>(read_text_file(path));
}

bool has_capability(unsigned capability)
{
    // Only the first user namespace maps every id.
    const std::string ids = read_text_file("/proc/self/uid_map");
    __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, 0};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
    return (ids.empty() || ids.ends_with(" 4294967295")) &&
           syscall(SYS_capget, &header, sets.data()) == 0 &&
           (sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability)) != 0;
}

StatsRow probe_hugepages(bool wanted)
{
    constexpr std::string_view item = "hugepages";
    constexpr std::uint64_t plenty = 512;
    const auto read = [](const char *name) {
        return read_number_file(fmt::format("/sys/kernel/mm/hugepages/hugepages-2048kB/{}", name));
    };
    if (!wanted)
        return lacking(item, "--no-huge keeps Weft's pools on ordinary pages",
                       "leave out --no-huge");
    const std::optional<std::uint64_t> total = read("nr_hugepages");
    if (!total)
        return lacking(item, "the kernel shows no 2M hugepages, so pools are on ordinary pages",
                       "boot a kernel with CONFIG_HUGETLBFS, and mount /sys");
    const std::uint64_t unused = read("free_hugepages").value_or(0);
    const std::uint64_t spare = unused - std::min(unused, read("resv_hugepages").value_or(0));
    const std::string detail = fmt::format("{} of {} pages of 2M are free", spare, *total);
    if (spare != 0)
        return offered(item, detail);
    return lacking(item, fmt::format("{}, so pools are on ordinary pages", detail),
                   fmt::format("sysctl -w vm.nr_hugepages={}", *total + plenty));
}

StatsRow probe_locked_memory()
{
    constexpr std::string_view item = "locked memory";
    rlimit limit{};
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur == RLIM_INFINITY)
        return offered(item, "no limit");
    if (has_capability(CAP_IPC_LOCK))
        return offered(item, "no limit, with CAP_IPC_LOCK");
    return limited(
        item, fmt::format("RDMA cards and vfio-pci can pin {} at most", size_text(limit.rlim_cur)),
        limit.rlim_max == RLIM_INFINITY
            ? "ulimit -l unlimited"
            : "echo '* - memlock unlimited' >> /etc/security/limits.conf, and log in "
              "again; for a container, --ulimit memlock=-1");
}

StatsRow probe_numa()
{
    constexpr std::string_view item = "NUMA";
    const std::string online = read_text_file("/sys/devices/system/node/online");
    if (online.empty() || online == "0")
        return offered(item, "one node");
    if (numa_available() != 0)
        return lacking(item, fmt::format("nodes {}, but placing memory is denied", online),
                       "allow mbind and get_mempolicy; for a container, --cap-add SYS_NICE");
    cpu_set_t cores{};
    sched_getaffinity(getpid(), sizeof cores, &cores);
    std::set<int> nodes;
    for (unsigned core = 0; core < CPU_SETSIZE; ++core)
        if (CPU_ISSET(core, &cores))
            nodes.insert(numa_node_of_cpu(static_cast<int>(core)));
    const int first = nodes.empty() ? 0 : *nodes.begin();
    if (nodes.size() <= 1)
        return offered(item, fmt::format("nodes {}; this process runs on node {}", online, first));
    return limited(item, fmt::format("nodes {}; a worker may move away from its pools", online),
                   fmt::format("give EAL -l CORE, or run under numactl --cpunodebind={}", first));
}

} // namespace weft
