// SPDX-License-Identifier: BSD-3-Clause
#include "shm/examine.hpp"

#include "runtime/host.hpp"
#include "runtime/random.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>

namespace weft::shm {

StatsRow probe_rings(const Options &options, std::string_view driver)
{
    const Result<Descriptor> file = create_memory_file("weft-ring", outbox_size(options.ring_size));
    const Result<Mapping> ring = file ? Mapping::shared(*file) : file.error();
    const Result<Descriptor> socket =
        ring ? bind_socket(fmt::format("weft/trial/{}", random_id())) : ring.error();
    return socket ? offered(driver, "for peers on this host and in this network namespace")
                  : lacking(driver, socket.error());
}

// A library cannot fork to try it on another process, so this applies the kernel's rules.
StatsRow probe_kernel_copies(const Options &options)
{
    constexpr std::string_view item = "cross-process copy";
    const auto denied = [&](std::string_view cause, std::string_view remedy) {
        return lacking(
            item,
            fmt::format(
                "{}, so large messages outside the shared pool move only while their sender polls",
                cause),
            remedy);
    };
    if (!options.kernel_copies)
        return denied("cma=0 turns it off", "leave out cma=0");

    std::uint64_t word = random_id();
    PeerPool none;
    PeerMemory own(none);
    own.probe(getpid(), reinterpret_cast<std::uintptr_t>(&word), word);
    if (!own.allows(options.way != CopyMethod::kernel ? Direction::read : Direction::write))
        return denied("process_vm_readv or process_vm_writev is denied",
                      "allow them in the seccomp filter; for a container, --cap-add SYS_PTRACE");

    constexpr std::uint64_t ptrace_no_attach = 3;
    const std::uint64_t scope = read_number_file("/proc/sys/kernel/yama/ptrace_scope").value_or(0);
    const bool privileged = has_capability(CAP_SYS_PTRACE);
    if (scope >= ptrace_no_attach || (scope != 0 && !privileged))
        return denied(fmt::format("kernel.yama.ptrace_scope is {}", scope),
                      scope >= ptrace_no_attach ? "set it to 0 in /etc/sysctl.d, and reboot"
                                                : "sysctl -w kernel.yama.ptrace_scope=0");
    if (prctl(PR_GET_DUMPABLE) != 1 && !privileged)
        return denied("this process is not dumpable",
                      "run the program without setuid or file capabilities");
    return offered(item, "by the kernel, between processes of one user");
}

} // namespace weft::shm
