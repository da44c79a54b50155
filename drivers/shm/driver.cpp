// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_shm0: peers on this host, over shared memory.
#include "link/driver.hpp"

#include "runtime/host.hpp"
#include "runtime/random.hpp"
#include "shm/link.hpp"

#include <linux/capability.h>
#include <sys/prctl.h>

#include <bit>
#include <filesystem>

namespace weft::shm {
namespace {

StatsRow probe_rings(const Options &options, std::string_view driver)
{
    const Result<Descriptor> file = create_memory_file("weft-ring", outbox_size(options.ring_size));
    const Result<Mapping> ring = file ? Mapping::shared(*file) : file.error();
    const Result<Descriptor> socket =
        ring ? bind_socket(fmt::format("weft/trial/{}", random_id())) : ring.error();
    if (!socket)
        return lacking(driver, socket.error());
    if (options.folder.empty())
        return offered(driver, "for peers on this host and in this network namespace");
    const Result<Folder> folder = Folder::open(options.folder);
    return folder ? offered(
                        driver,
                        fmt::format(
                            "for peers on this host that are in this network namespace or share {}",
                            folder->name()))
                  : lacking(driver, folder.error());
}

// A library cannot fork to try it on another process, so this applies the kernel's rules. Some
// sandboxes kill a process that tries.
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
    if (!own.allows(options.method != CopyMethod::kernel ? Direction::read : Direction::write))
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

class Device final : public link::Device {
public:
    explicit Device(const Options &options) : options_(options) {}

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        WEFT_TRY(setup.shared_regions->share());
        return Link::open(setup, options_);
    }

    StatsTable probe(std::string_view driver) const override
    {
        return {probe_rings(options_, driver)};
    }
    StatsTable probe_in_use() const override { return {probe_kernel_copies(options_)}; }

private:
    Options options_;
};

std::optional<CopyMethod> parse_relay(Devargs &args)
{
    const std::string given = args.text("relay", "auto");
    if (given == "0" || given == "1")
        return given == "1" ? CopyMethod::relay : CopyMethod::kernel;
    if (given != "auto")
        args.refuse("relay", "auto, 0 or 1");
    return {};
}

/// Made absolute now, since workers may open after a chdir.
std::string parse_folder(Devargs &args)
{
    const std::optional<std::string> given = args.text("dir");
    if (!given)
        return {};
    std::error_code error;
    std::string path = std::filesystem::absolute(*given, error);
    if (error)
        args.refuse("dir", "the path of a folder, such as /run/weft");
    return path;
}

std::unique_ptr<link::Device> configure(Devargs &args)
{
    const Options options = {
        .ring_size = args.size("ring", std::size_t{256} << 10, min_ring, max_ring),
        .kernel_copies = args.flag("cma", true),
        .method = parse_relay(args),
        .folder = parse_folder(args),
    };
    if (!std::has_single_bit(options.ring_size))
        args.refuse("ring", "a power of two, such as 256K");
    return std::make_unique<Device>(options);
}

const link::Registration registration({
    .name = "shm",
    .by_default = link::Driver::Default::always,
    .rank = 10,
    .thresholds = {.eager_limit = 8 << 10, .rendezvous_from = 32 << 10, .grant_window = 4 << 20},
    .configure = configure,
});

} // namespace
} // namespace weft::shm
