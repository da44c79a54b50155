// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/eal.hpp"

#include "runtime/descriptor.hpp"
#include "runtime/text.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <sys/mman.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <future>
#include <mutex>
#include <optional>
#include <sstream>

namespace weft {
namespace {

std::atomic<bool> start_failed;
std::atomic<pid_t> started_by;

/// Holds back what is written to a standard stream. EAL prints its usage there, unasked.
class Capture {
public:
    explicit Capture(std::FILE *stream)
        : stream_(stream), original_(fcntl(fileno(stream), F_DUPFD_CLOEXEC, 3)),
          file_(memfd_create("weft-eal-output", MFD_CLOEXEC))
    {
        std::fflush(stream_);
        if (original_ && file_)
            dup2(file_.get(), fileno(stream_));
    }

    /// Puts the stream back, and returns what was written meanwhile.
    std::string end()
    {
        if (!original_ || !file_)
            return {};
        std::fflush(stream_);
        dup2(original_.get(), fileno(stream_));
        std::string text(static_cast<std::size_t>(lseek(file_.get(), 0, SEEK_END)), '\0');
        return pread(file_.get(), text.data(), text.size(), 0) < 0 ? "" : text;
    }

private:
    std::FILE *stream_;
    Descriptor original_;
    Descriptor file_;
};

/// The first lines of EAL's log, which hold the cause, as one.
std::string cause_in(const std::string &log, const char *program)
{
    constexpr int most_lines = 2;
    std::string cause;
    std::istringstream lines(log);
    int taken = 0;
    for (std::string line; taken < most_lines && std::getline(lines, line);) {
        for (const std::string &prefix :
             {concat(program, ": "), concat("EAL: "), concat("FATAL: ")})
            if (line.starts_with(prefix))
                line.erase(0, prefix.size());
        if (line.empty() || line.starts_with("Invalid 'command line'") ||
            cause.find(line) != std::string::npos)
            continue;
        cause += concat(taken++ == 0 ? "" : " / ", line);
    }
    return cause;
}

/// EAL loads all of DPDK's drivers, and fails if one does not load. Some need libraries of
/// rdma-core, which fit only the libibverbs of their own release. If the process has brought its
/// own, as an MPI from conda does, those beside it must be loaded before the system's can be.
void load_matching_rdma_libraries()
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    link_map *loaded = nullptr;
    if (!library || dlinfo(library, RTLD_DI_LINKMAP, static_cast<void *>(&loaded)) != 0)
        return;
    const std::string_view path = loaded->l_name;
    for (const char *name : {"libmlx4.so.1", "libmlx5.so.1"})
        dlopen(concat(path.substr(0, path.rfind('/') + 1), name).c_str(), RTLD_LAZY);
}

Error explain_failure(const std::string &cause, int code)
{
    const bool about_hugepages = cause.find("ugepage") != std::string::npos;
    return make_error(code == EINVAL ? WEFT_ERR_INVALID : WEFT_ERR_RESOURCE,
                      "EAL did not start: ", cause.empty() ? rte_strerror(code) : quote(cause),
                      about_hugepages
                          ? "; reserve hugepages (sysctl vm.nr_hugepages=512), or give --no-huge"
                          : "; check EAL's options against dpdk-testpmd --help");
}

} // namespace

Result<> check_eal_is_usable()
{
    if (rte_lcore_count() == 0 || start_failed)
        return Error{
            WEFT_ERR_INVALID,
            "there is no EAL to attach to; call rte_eal_init first, or use weft_runtime_start"};
    if (started_by != 0 && started_by != getpid())
        return Error{WEFT_ERR_INVALID, "this process was forked after EAL started, and shares its "
                                       "heap with the parent; fork before starting EAL, or exec"};
    return {};
}

Result<> start_eal(const char *program, const EalOptions &options)
{
    if (start_failed)
        return Error{WEFT_ERR_INVALID, "EAL failed to start before, and cannot be tried twice in "
                                       "one process; run the program again"};
    if (rte_lcore_count() != 0)
        return Error{WEFT_ERR_INVALID, "EAL is running already, and starts once in a process; use "
                                       "weft_runtime_attach"};

    // EAL keeps pointers into its arguments.
    static std::vector<std::string> kept;
    kept = options.arguments;
    kept.insert(kept.begin(), program);
    std::vector<char *> argv;
    argv.reserve(kept.size() + 1);
    for (std::string &argument : kept)
        argv.push_back(argument.data());
    const int argc = static_cast<int>(argv.size());
    argv.push_back(nullptr);

    load_matching_rdma_libraries();
    // Weft's defaults alone draw no complaint, so the streams are then left alone.
    std::optional<Capture> out;
    std::optional<Capture> err;
    if (options.customised) {
        out.emplace(stdout);
        err.emplace(stderr);
    }
    const int parsed = rte_eal_init(argc, argv.data());
    const int code = rte_errno;
    const std::string printed = out ? out->end() : "";
    const std::string logged = err ? err->end() : "";
    if (parsed < 0) {
        start_failed = true;
        return explain_failure(cause_in(logged, program), code);
    }
    started_by = getpid();
    std::fputs(printed.c_str(), stdout);
    std::fputs(logged.c_str(), stderr);

    if (const auto stray = static_cast<std::size_t>(parsed) + 1; argv[stray])
        return make_error(WEFT_ERR_INVALID, quote(argv[stray]),
                          " is no option of EAL's; put `--` before the program's own arguments");
    return {};
}

Result<> join_or_start_eal(const EalOptions &options)
{
    static std::mutex starting;
    const std::scoped_lock lock(starting);
    if (rte_lcore_count() != 0 && !start_failed)
        return check_eal_is_usable();
    const auto start = [&] {
        // EAL's threads inherit this, so that they take no signal that is the application's.
        sigset_t all;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, nullptr);
        return start_eal(program_invocation_short_name, options);
    };
    return std::async(std::launch::async, start).get();
}

} // namespace weft
