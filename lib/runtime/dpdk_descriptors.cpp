// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/dpdk_descriptors.hpp"

#include "runtime/number.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <rte_lcore.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <memory>

namespace weft {
namespace {

/// DPDK may close it, and the program open another file under its number.
struct KnownFile {
    int fd;
    FileId id;
};

/// Guarded by a ForkBarrier, and never destroyed.
constinit std::vector<KnownFile> *closed_by_fork = nullptr;

[[maybe_unused]] const int closes_them_in_children = pthread_atfork(nullptr, nullptr, [] {
    if (const std::vector<KnownFile> *files = std::exchange(closed_by_fork, nullptr))
        for (const KnownFile &file : *files)
            if (FileId::of(file.fd) == file.id)
                close(file.fd);
});

/// The entries of a folder in /proc/self, in order, without the descriptor that reads them.
std::vector<int> list_numeric_entries(const char *folder)
{
    std::vector<int> numbers;
    const std::unique_ptr<DIR, int (*)(DIR *)> entries(opendir(folder), closedir);
    while (const dirent *entry = entries ? readdir(entries.get()) : nullptr)
        if (const auto number = parse_number<unsigned>(entry->d_name);
            number && static_cast<int>(*number) != dirfd(entries.get()))
            numbers.push_back(static_cast<int>(*number));
    std::ranges::sort(numbers);
    return numbers;
}

enum class Owner { program, either, dpdk };

bool is_pipe(int fd) { return FileId::of(fd).is_pipe; }

/// Programs make these to hand to their children. DPDK makes none.
bool is_socket_pair(int fd)
{
    return std::ranges::all_of(std::array{getsockname, getpeername}, [fd](auto *get_name) {
        sockaddr_un name{};
        socklen_t size = sizeof name;
        return get_name(fd, reinterpret_cast<sockaddr *>(&name), &size) == 0 &&
               size == sizeof name.sun_family;
    });
}

/// By the kind of file, for when other threads may have opened some meanwhile.
Owner guess_owner(int fd)
{
    int family = AF_UNSPEC;
    socklen_t size = sizeof family;
    if (getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) == 0) {
        if (family == AF_PACKET || family == AF_XDP)
            return Owner::dpdk;
        return family == AF_INET || family == AF_INET6 || is_socket_pair(fd) ? Owner::program
                                                                             : Owner::either;
    }
    std::array<char, 256> target{};
    const ssize_t length =
        readlink(fmt::format("/proc/self/fd/{}", fd).c_str(), target.data(), target.size());
    const std::string_view name(target.data(),
                                static_cast<std::size_t>(std::max<ssize_t>(length, 0)));
    const auto has_any = [&](std::initializer_list<std::string_view> parts) {
        return std::ranges::any_of(
            parts, [&](std::string_view part) { return name.find(part) != name.npos; });
    };
    if (has_any({"/memfd:nohuge", "/memfd:seg_", "/dev/net/tun", "/dev/uio", "vfio"}))
        return Owner::dpdk;
    return has_any({"anon_inode:", "/dpdk/", "/hugepages", "/sys/"}) ? Owner::either
                                                                     : Owner::program;
}

} // namespace

DpdkDescriptorGuard::DpdkDescriptorGuard()
    : is_only_thread_(list_numeric_entries("/proc/self/task").size() == 1),
      starts_eal_(rte_lcore_count() == 0)
{
    occupy_standard_streams();
    before_ = list_numeric_entries("/proc/self/fd");
}

DpdkDescriptorGuard::~DpdkDescriptorGuard()
{
    if_memory_allows([this] {
        std::vector<int> opened = list_numeric_entries("/proc/self/fd");
        std::erase_if(opened, [this](int fd) {
            return std::ranges::binary_search(before_, fd) || fcntl(fd, F_GETFD) != 0;
        });
        // EAL has a pipe for interrupts, and two for each lcore but the main one.
        const bool pipes_are_eals =
            starts_eal_ && std::ranges::count_if(opened, is_pipe) ==
                               2 * (2 * std::ptrdiff_t{rte_lcore_count()} - 1);
        for (const int fd : opened) {
            const Owner owner =
                is_only_thread_ || (pipes_are_eals && is_pipe(fd)) ? Owner::dpdk : guess_owner(fd);
            if (owner != Owner::program)
                fcntl(fd, F_SETFD, FD_CLOEXEC);
            if (owner != Owner::dpdk)
                continue;
            const ForkBarrier barrier;
            if (!closed_by_fork)
                closed_by_fork = std::make_unique<std::vector<KnownFile>>().release();
            closed_by_fork->push_back({fd, FileId::of(fd)});
        }
    });
}

} // namespace weft
