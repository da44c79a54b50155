// SPDX-License-Identifier: BSD-3-Clause
#include "sandbox.hpp"

#include "target.hpp"

#include <netdb.h>
#include <sched.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cerrno>

namespace weft::fuzz {

void leave_the_network()
{
    expect(unshare(CLONE_NEWNET) == 0 || unshare(CLONE_NEWUSER | CLONE_NEWNET) == 0,
           "this user may make a network namespace");
}

std::map<const std::byte *, std::size_t> &writable_by_peers()
{
    static std::map<const std::byte *, std::size_t> buffers;
    return buffers;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's --wrap chooses these names
extern "C" {

decltype(getaddrinfo) __real_getaddrinfo;
decltype(process_vm_writev) __real_process_vm_writev;

/// A resolver could be reached through the file system.
int __wrap_getaddrinfo(const char *node, const char *service, const addrinfo *hints,
                       addrinfo **found)
{
    addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    return __real_getaddrinfo(node, service, &numeric, found);
}

ssize_t __wrap_process_vm_writev(pid_t process, const iovec *here, unsigned long here_count,
                                 const iovec *there, unsigned long there_count, unsigned long flags)
{
    EXPECT(process == getpid());
    const auto is_allowed = [](const iovec &part) {
        const Bytes target(static_cast<const std::byte *>(part.iov_base), part.iov_len);
        return std::ranges::any_of(writable_by_peers(), [&](const auto &buffer) {
            return lies_within(target, {buffer.first, buffer.second});
        });
    };
    if (std::all_of(there, there + there_count, is_allowed))
        return __real_process_vm_writev(process, here, here_count, there, there_count, flags);
    // The driver's probe writes a word back unchanged.
    if (there->iov_len == sizeof(std::uint64_t))
        return sizeof(std::uint64_t);
    errno = EFAULT;
    return -1;
}
}
// NOLINTEND(bugprone-reserved-identifier)

} // namespace weft::fuzz
