// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/nic_survey.hpp"

#include "ethdev/kernel.hpp"
#include "ethdev/loaded_pmds.hpp"
#include "runtime/host.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/limits.hpp"
#include "runtime/text.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <net/if.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <filesystem>
#include <iterator>
#include <set>
#include <sstream>

namespace weft::ethdev {
namespace survey {
namespace {

namespace fs = std::filesystem;
using Names = std::set<std::string>;

constexpr const char *pci_devices = "/sys/bus/pci/devices";
constexpr const char *net_devices = "/sys/class/net";

Names names_in(const fs::path &folder)
{
    Names names;
    std::error_code problem;
    for (fs::directory_iterator at(folder, problem), end; at != end; at.increment(problem))
        names.insert(at->path().filename());
    return names;
}

/// The last part of a symbolic link's target. Empty if there is no such link.
std::string linked_name(const fs::path &link)
{
    std::error_code absent;
    return fs::read_symlink(link, absent).filename();
}

bool is_there(const fs::path &path) { return access(path.c_str(), F_OK) == 0; }

unsigned long read_hex(const fs::path &file)
{
    return std::strtoul(read_text_file(file).c_str(), nullptr, 16);
}

void append(std::string &list, std::string_view separator, std::string_view item)
{
    list += fmt::format("{}{}", list.empty() ? "" : separator, item);
}

/// The interface of the best default route in one of the kernel's tables, given its columns.
std::string default_interface(const char *table, std::size_t name, std::size_t prefix,
                              std::size_t metric, int metric_base)
{
    std::pair<unsigned long, std::string> best = {ULONG_MAX, ""};
    std::istringstream lines(read_text_file(table));
    for (std::string line; std::getline(lines, line);) {
        std::istringstream words(line);
        const std::vector<std::string> route(std::istream_iterator<std::string>(words), {});
        if (route.size() >= 10 && route[prefix].find_first_not_of('0') == std::string::npos)
            best = std::min(
                best, {std::strtoul(route[metric].c_str(), nullptr, metric_base), route[name]});
    }
    return best.second;
}

/// With the bonds, bridges, VLANs and Hyper-V interfaces that stand on them.
Names with_uppers(const Names &netdevs)
{
    constexpr std::string_view prefix = "upper_";
    Names all = netdevs;
    for (const std::string &netdev : netdevs)
        for (const std::string &entry : names_in(fs::path(net_devices) / netdev))
            if (entry.starts_with(prefix))
                all.merge(with_uppers({entry.substr(prefix.size())}));
    return all;
}

Names netdevs_of(const fs::path &device)
{
    Names netdevs = names_in(device / "net");
    for (const std::string &entry : names_in(device))
        if (entry.starts_with("virtio"))
            netdevs.merge(names_in(device / entry / "net"));
    return netdevs;
}

/// An address that someone gave to one of these, as IP/PREFIX. Empty if there is none.
std::string address_on(const Names &netdevs)
{
    for (const Interface &each : interfaces())
        if (!each.ip.is_link_local() && netdevs.contains(each.name.substr(0, each.name.find(':'))))
            return fmt::format("{}/{}", to_string(each.ip), subnet_of(each).prefix);
    return {};
}

/// Examines one port of a PCI NIC.
class PortSurvey {
public:
    PortSurvey(const std::string &address, std::string pmd, Names netdevs)
        : address_(address), device_(fs::path(pci_devices) / address), pmd_(std::move(pmd)),
          driver_(linked_name(device_ / "driver")), netdevs_(std::move(netdevs)),
          stack_(with_uppers(netdevs_)), ip_(address_on(stack_))
    {
    }

    StatsRow row(std::string_view item)
    {
        if (pmd_.empty())
            explain_missing_pmd();
        else if (pmd_ == "net_mlx5" || pmd_ == "net_mlx4" || pmd_ == "net_mana")
            check_bifurcated();
        else
            check_bound();
        StatsRow row = obstacles_.empty()
                           ? offered(item, description())
                           : lacking(item, description() + "; " + obstacles_, remedies_);
        return row.text("command", command_);
    }

private:
    void obstacle(std::string_view what, std::string_view remedy)
    {
        append(obstacles_, "; ", what);
        append(remedies_, "; ", remedy);
    }

    std::string description() const
    {
        std::string text;
        for (const std::string &netdev : netdevs_)
            append(text, ", ", netdev);
        append(text, ", ", driver_.empty() ? "no kernel driver" : "kernel driver " + driver_);
        if (!pmd_.empty())
            text += ", DPDK driver " + pmd_;
        const std::optional<std::uint64_t> node = read_number_file(device_ / "numa_node");
        return text + (node ? fmt::format(", NUMA node {}", *node) : ", no NUMA node");
    }

    void explain_missing_pmd()
    {
        obstacle(fmt::format("DPDK has loaded no driver for the PCI id {:04x}:{:04x}",
                             read_hex(device_ / "vendor"), read_hex(device_ / "device")),
                 driver_ == "efa" ? "use it through weft_efa0"
                                  : "install DPDK's driver for it, if there is one; weft_udp0 "
                                    "needs none");
    }

    /// A NIC that DPDK takes from the kernel.
    void check_bound()
    {
        if (!check_host_can_spare_it())
            return;
        if (driver_ == "uio_pci_generic" || driver_ == "igb_uio") {
            if (!has_capability(CAP_SYS_ADMIN))
                obstacle(driver_ + " needs root", "run as root, or bind it to vfio-pci");
        } else {
            check_vfio();
        }
        check_hugepages();
        set_command("-a " + address_, address_ + ip_key());
    }

    /// A NIC that stays bound to its kernel driver, through which DPDK gets its queues.
    void check_bifurcated()
    {
        if (netdevs_.empty()) {
            const std::string wanted = pmd_ == "net_mana" ? "mana" : pmd_.substr(4) + "_core";
            obstacle(fmt::format("{} needs the interface of the kernel driver {}", pmd_, wanted),
                     driver_ == wanted
                         ? "run in the network namespace of that interface"
                         : fmt::format("dpdk-devbind.py --bind={} {}", wanted, address_));
            return;
        }
        const fs::path netdev = fs::path(net_devices) / *netdevs_.begin();
        const auto synthetic = std::ranges::find_if(stack_, [](const std::string &name) {
            return linked_name(fs::path(net_devices) / name / "device/driver") == "hv_netvsc";
        });
        const bool is_shared = pmd_ != "net_mana" && synthetic == stack_.end();
        if (!is_shared && !check_host_can_spare_it())
            return;
        check_verbs();
        check_locked_memory();
        check_hugepages();

        const std::uint64_t number = read_number_file(netdev / "dev_port").value_or(0) + 1;
        const Names cards = names_in(device_ / "infiniband");
        if (pmd_ == "net_mana") {
            check_down();
            set_command(
                fmt::format("--vdev={},mac={}", address_, read_text_file(netdev / "address")),
                fmt::format("{}_port{}{}", address_, number, ip_key()));
        } else if (!is_shared) { // Hyper-V sends some packets past the card.
            set_command(fmt::format("-a {} --vdev=net_vdev_netvsc0,iface={}", address_, *synthetic),
                        "net_failsafe_vsc0" + ip_key());
        } else {
            const std::string port = pmd_ == "net_mlx4" && !cards.empty()
                                         ? fmt::format("'{} port {}'", *cards.begin(), number)
                                         : address_;
            set_command("-a " + address_,
                        port + (address_on(netdevs_).empty() ? ",ip=IP/PREFIX" : ""));
        }
    }

    /// If not, no command is given that someone might paste.
    bool check_host_can_spare_it()
    {
        for (const std::string &netdev : {default_interface("/proc/net/route", 0, 7, 6, 10),
                                          default_interface("/proc/net/ipv6_route", 9, 1, 5, 16)})
            if (stack_.contains(netdev)) {
                obstacle(fmt::format("the host's default route is on {}, so taking the NIC from "
                                     "the kernel would cut the host off",
                                     netdev),
                         "add another NIC for DPDK; weft_udp0 uses this one as it is");
                return false;
            }
        if (!ip_.empty())
            obstacle(fmt::format("the kernel would lose its address {}", ip_),
                     "make sure that nothing else needs that address");
        return true;
    }

    void check_down()
    {
        for (const std::string &netdev : stack_)
            if (read_hex(fs::path(net_devices) / netdev / "flags") & IFF_UP)
                obstacle(netdev + " is up", fmt::format("ip link set {} down", netdev));
    }

    void check_vfio()
    {
        const std::string group = linked_name(device_ / "iommu_group");
        const bool is_unsafe =
            read_text_file("/sys/module/vfio/parameters/enable_unsafe_noiommu_mode") == "Y";
        if (!is_there("/sys/bus/pci/drivers/vfio-pci"))
            obstacle("vfio-pci is not loaded", "modprobe vfio-pci");
        if (group.empty() && !is_unsafe)
            obstacle("it is behind no IOMMU",
                     "turn the IOMMU on in the firmware and boot with intel_iommu=on, or if there "
                     "is none, echo 1 > /sys/module/vfio/parameters/enable_unsafe_noiommu_mode");
        if (driver_ != "vfio-pci") {
            check_down(); // Or dpdk-devbind.py may refuse.
            obstacle("it is not bound to vfio-pci", "dpdk-devbind.py --bind=vfio-pci " + address_);
        }
        for (const std::string &other : names_in(device_ / "iommu_group/devices")) {
            const std::string driver = linked_name(fs::path(pci_devices) / other / "driver");
            if (other != address_ &&
                !Names{"", "vfio-pci", "pci-stub", "pcieport"}.contains(driver))
                obstacle(
                    fmt::format("its IOMMU group also holds {}, which {} drives", other, driver),
                    fmt::format("unbind {} if the host can spare it, or move the NIC to "
                                "another slot",
                                other));
        }

        if (group.empty() || is_there("/dev/vfio/noiommu-" + group)) {
            if (is_unsafe && !has_capability(CAP_SYS_ADMIN))
                obstacle("vfio-pci without an IOMMU needs root", "run as root");
            return;
        }
        if (driver_ == "vfio-pci")
            check_access("/dev/vfio/" + group);
        check_locked_memory();
    }

    void check_verbs()
    {
        const Names files = names_in(device_ / "infiniband_verbs");
        if (files.empty())
            obstacle("it has no verbs device",
                     fmt::format("modprobe -a ib_uverbs {}_ib", pmd_.substr(4)));
        else
            check_access("/dev/infiniband/" + *files.begin());
        if (!has_capability(CAP_NET_RAW))
            obstacle("its queues need CAP_NET_RAW", "run as root, or with that capability");
    }

    void check_access(const std::string &file)
    {
        if (!is_there(file))
            obstacle("there is no " + file, "give the container --device " + file);
        else if (faccessat(AT_FDCWD, file.c_str(), R_OK | W_OK, AT_EACCESS) != 0)
            obstacle("this user cannot open " + file, "chown $USER " + file);
    }

    void check_locked_memory()
    {
        constexpr std::size_t needed = std::size_t{128} << 20; // One worker's mbufs take half.
        if (const std::size_t limit = soft_limit(RLIMIT_MEMLOCK);
            limit < needed && !has_capability(CAP_IPC_LOCK))
            obstacle(fmt::format("only {} of memory can be locked", size_text(limit)),
                     "ulimit -l unlimited");
    }

    void check_hugepages()
    {
        const fs::path sizes = "/sys/kernel/mm/hugepages";
        for (const std::string &size : names_in(sizes))
            if (read_number_file(sizes / size / "free_hugepages") >
                read_number_file(sizes / size / "resv_hugepages").value_or(0))
                return;
        const auto total = read_number_file(sizes / "hugepages-2048kB/nr_hugepages");
        obstacle("no hugepages are free",
                 fmt::format("sysctl -w vm.nr_hugepages={}", total.value_or(0) + 512));
    }

    std::string ip_key() const { return ",ip=" + (ip_.empty() ? "IP/PREFIX" : ip_); }

    void set_command(const std::string &eal, const std::string &port)
    {
        // The last core of the NIC's node, as the kernel is busiest on the first.
        const std::string cores = read_text_file(device_ / "local_cpulist");
        const std::string core = cores.substr(cores.find_last_of(",-") + 1);
        command_ = fmt::format("weft-testpmd {}{} --vdev=weft_ethdev0,port={} -- --listen {}:7400",
                               core.empty() ? "" : "-l " + core + " ", eal, port, listen_ip());
    }

    std::string listen_ip() const
    {
        const std::string ip = ip_.empty() ? "IP" : ip_.substr(0, ip_.find('/'));
        return ip.find(':') == std::string::npos ? ip : "[" + ip + "]";
    }

    std::string address_;
    fs::path device_;
    std::string pmd_;
    std::string driver_; ///< The kernel's.
    Names netdevs_;
    Names stack_; ///< Those, and the interfaces on top of them.
    std::string ip_;
    std::string obstacles_;
    std::string remedies_;
    std::string command_;
};

StatsTable all_rows()
{
    constexpr unsigned long ethernet_class = 0x020000;
    const LoadedPmds pmds;
    StatsTable rows;
    Names others = names_in(net_devices);
    for (const std::string &address : names_in(pci_devices)) {
        const fs::path device = fs::path(pci_devices) / address;
        const Names netdevs = netdevs_of(device);
        for (const std::string &netdev : with_uppers(netdevs))
            others.erase(netdev);
        if (read_hex(device / "class") != ethernet_class)
            continue;
        const std::string pmd = pmds.find(read_hex(device / "vendor"), read_hex(device / "device"));
        if (netdevs.size() > 1 && (pmd == "net_mana" || pmd == "net_mlx4")) // A port for each.
            for (const std::string &netdev : netdevs)
                rows.push_back(PortSurvey(address, pmd, {netdev}).row("NIC " + netdev));
        else
            rows.push_back(PortSurvey(address, pmd, netdevs).row("NIC " + address));
    }
    for (const std::string &netdev : others)
        if (const auto driver = linked_name(fs::path(net_devices) / netdev / "device/driver");
            !driver.empty())
            rows.push_back(lacking("NIC " + netdev,
                                   fmt::format("kernel driver {}; it is not a PCI NIC", driver),
                                   "add a PCI NIC for DPDK; weft_udp0 uses this one as it is"));
    return rows;
}

} // namespace
} // namespace survey

StatsTable survey_nics() { return survey::all_rows(); }

} // namespace weft::ethdev
