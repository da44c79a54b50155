// SPDX-License-Identifier: BSD-3-Clause
#include "faults/shortage.hpp"

#include "nic/nic.hpp"
#include "runtime/text.hpp"
#include "support/process.hpp"

#include <execinfo.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <infiniband/verbs.h>
#include <malloc.h>
#include <rte_errno.h>
#include <rte_malloc.h>
#include <rte_mempool.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

namespace weft::faults {
namespace {

constinit thread_local bool in_library = false;
constinit std::optional<Shortage> imposed;
constinit std::size_t asked = 0;
constinit bool struck = false;
constinit std::atomic<std::int64_t> live_blocks = 0;
constinit std::atomic<std::int64_t> live_mapped_bytes = 0;
std::vector<std::size_t> noted_places;
std::optional<rlimit> usual_limit;
std::vector<std::pair<rte_mempool *, std::vector<void *>>> hoard;

/// A debugger can stop here.
[[gnu::noinline]] void strike() { struck = true; }

[[gnu::noinline]] void note_place()
{
    const Within own_work(false);
    // Few enough that the script's own calls seldom count.
    std::array<void *, 10> calls{};
    backtrace(calls.data(), calls.size());
    noted_places.push_back(std::hash<std::string_view>()(
        {reinterpret_cast<const char *>(calls.data()), sizeof calls}));
}

bool is_refused(Resource resource, int code)
{
    if (!in_library || !imposed || imposed->resource != resource || nic::is_at_work())
        return false;
    if (imposed->nth == never)
        note_place();
    const std::size_t number = asked++;
    if (number < imposed->nth || (number > imposed->nth && !imposed->lasts))
        return false;
    strike();
    errno = code;
    return true;
}

std::vector<rte_mempool *> mbuf_pools()
{
    std::vector<rte_mempool *> pools;
    rte_mempool_walk(
        [](rte_mempool *pool, void *found) {
            if (pool->private_data_size != 0)
                static_cast<std::vector<rte_mempool *> *>(found)->push_back(pool);
        },
        &pools);
    return pools;
}

void take_all_mbufs()
{
    for (rte_mempool *pool : mbuf_pools()) {
        std::vector<void *> &taken = hoard.emplace_back(pool, 0).second;
        if (rte_mempool_cache *cache = rte_mempool_default_cache(pool, rte_lcore_id()))
            rte_mempool_cache_flush(cache, pool);
        taken.resize(rte_mempool_avail_count(pool));
        if (rte_mempool_generic_get(pool, taken.data(), unsigned(taken.size()), nullptr) != 0)
            taken.clear();
    }
}

void give_mbufs_back()
{
    for (const auto &[pool, taken] : std::exchange(hoard, {}))
        rte_mempool_generic_put(pool, taken.data(), unsigned(taken.size()), nullptr);
}

void leave_room_for_descriptors(std::size_t count)
{
    int limit = 0;
    while (fcntl(limit, F_GETFD) >= 0 || count-- > 0)
        ++limit;
    getrlimit(RLIMIT_NOFILE, &usual_limit.emplace());
    const rlimit lowered{static_cast<rlim_t>(limit), usual_limit->rlim_max};
    setrlimit(RLIMIT_NOFILE, &lowered);
    strike(); // Whether it bites cannot be seen from here.
}

} // namespace

void impose(const Shortage &shortage)
{
    imposed = shortage;
    asked = 0;
    struck = false;
    if (shortage.resource == Resource::table && shortage.nth != never)
        leave_room_for_descriptors(shortage.nth);
}

void relieve()
{
    if (struck)
        lift();
}

void lift()
{
    imposed.reset();
    give_mbufs_back();
    if (const std::optional<rlimit> limit = std::exchange(usual_limit, std::nullopt))
        setrlimit(RLIMIT_NOFILE, &*limit);
}

bool has_struck() { return struck; }

std::vector<std::size_t> places() { return std::exchange(noted_places, {}); }

Within::Within(bool is_library) : before_(std::exchange(in_library, is_library))
{
    if (!is_refused(Resource::mbuf, 0))
        return;
    const Within own_work(false);
    take_all_mbufs();
}

Within::~Within()
{
    if (in_library && imposed && !imposed->lasts)
        give_mbufs_back();
    in_library = before_;
}

Holdings Holdings::now()
{
    Holdings held{.heap_blocks = live_blocks,
                  .mapped_bytes = live_mapped_bytes,
                  .descriptors = std::int64_t(test::open_descriptors()),
                  .eal_blocks = 0,
                  .mbufs = 0,
                  .locked_bytes = std::int64_t(nic::counts().locked_bytes)};
    for (unsigned node = 0; node < rte_socket_count(); ++node)
        if (rte_malloc_socket_stats heap{};
            rte_malloc_get_socket_stats(rte_socket_id_by_idx(node), &heap) == 0)
            held.eal_blocks += heap.alloc_count;
    for (const rte_mempool *pool : mbuf_pools())
        held.mbufs += rte_mempool_in_use_count(pool);
    return held;
}

std::string Holdings::growth_since(const Holdings &before) const
{
    constexpr std::pair<std::int64_t Holdings::*, const char *> kinds[] = {
        {&Holdings::heap_blocks, " heap blocks "},
        {&Holdings::mapped_bytes, " mapped bytes "},
        {&Holdings::descriptors, " descriptors "},
        {&Holdings::eal_blocks, " blocks of EAL's "},
        {&Holdings::mbufs, " mbufs "},
        {&Holdings::locked_bytes, " locked bytes "}};
    std::string growth;
    for (const auto &[kind, name] : kinds)
        if (this->*kind > before.*kind)
            growth += fmt::format("{}{}", this->*kind - before.*kind, name);
    return growth;
}

} // namespace weft::faults

using weft::faults::is_refused;
using weft::faults::Resource;

// NOLINTBEGIN(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-inconsistent-*)

/// The linker sends the library's calls of NAME here; meson.build lists them.
#define WRAP(result, name, parameters, arguments, refusal, failure)                                \
    extern "C" result __real_##name parameters;                                                    \
    extern "C" result __wrap_##name parameters                                                     \
    {                                                                                              \
        return refusal ? failure : __real_##name arguments;                                        \
    }

namespace {

bool lacks_descriptor() { return is_refused(Resource::descriptor, EMFILE); }
bool lacks_mapping() { return is_refused(Resource::mapping, ENOMEM); }
bool lacks_eal_memory() { return lacks_mapping() && (rte_errno = ENOMEM) != 0; }
bool lacks_locked_memory() { return is_refused(Resource::registration, ENOMEM); }

bool has_descriptors(const msghdr &message)
{
    const cmsghdr *control = CMSG_FIRSTHDR(&message);
    return control && control->cmsg_level == SOL_SOCKET && control->cmsg_type == SCM_RIGHTS;
}

} // namespace

WRAP(int, socket, (int a, int b, int c), (a, b, c), lacks_descriptor(), -1)
WRAP(int, accept4, (int a, sockaddr *b, socklen_t *c, int d), (a, b, c, d), lacks_descriptor(), -1)
WRAP(int, eventfd, (unsigned a, int b), (a, b), lacks_descriptor(), -1)
WRAP(int, epoll_create1, (int a), (a), lacks_descriptor(), -1)
WRAP(int, timerfd_create, (int a, int b), (a, b), lacks_descriptor(), -1)
WRAP(int, memfd_create, (const char *a, unsigned b), (a, b), lacks_descriptor(), -1)
WRAP(int, getifaddrs, (ifaddrs * *a), (a), lacks_descriptor(), -1)
WRAP(long, syscall, (long a, long b, long c, long d, long e, long f, long g), (a, b, c, d, e, f, g),
     a == SYS_pidfd_open && lacks_descriptor(), -1)
WRAP(ssize_t, sendmsg, (int a, const msghdr *b, int c), (a, b, c),
     has_descriptors(*b) && is_refused(Resource::descriptor, ETOOMANYREFS), -1)
WRAP(int, ftruncate64, (int a, off64_t b), (a, b), lacks_mapping(), -1)
WRAP(int, epoll_ctl, (int a, int b, int c, epoll_event *d), (a, b, c, d),
     b == EPOLL_CTL_ADD && lacks_mapping(), -1)
WRAP(void *, rte_mempool_create_empty,
     (const char *a, unsigned b, unsigned c, unsigned d, unsigned e, int f, unsigned g),
     (a, b, c, d, e, f, g), lacks_eal_memory(), nullptr)
WRAP(int, rte_mempool_populate_iova, (void *a, char *b, rte_iova_t c, size_t d, void *e, void *f),
     (a, b, c, d, e, f), lacks_mapping(), -ENOMEM)
WRAP(void *, ibv_reg_mr, (void *a, void *b, size_t c, int d), (a, b, c, d), lacks_locked_memory(),
     nullptr)
WRAP(void *, ibv_reg_mr_iova2, (void *a, void *b, size_t c, uint64_t d, unsigned e),
     (a, b, c, d, e), lacks_locked_memory(), nullptr)
WRAP(void *, ibv_create_qp, (void *a, void *b), (a, b), lacks_locked_memory(), nullptr)
WRAP(void *, ibv_create_srq, (void *a, void *b), (a, b), lacks_locked_memory(), nullptr)
WRAP(void *, ibv_create_cq, (void *a, int b, void *c, void *d, int e), (a, b, c, d, e),
     lacks_locked_memory(), nullptr)

extern "C" {

decltype(recvmsg) __real_recvmsg;
decltype(mmap64) __real_mmap64;
decltype(munmap) __real_munmap;

/// As the kernel does when the last of the descriptors finds no room.
ssize_t __wrap_recvmsg(int socket, msghdr *message, int flags)
{
    const ssize_t length = __real_recvmsg(socket, message, flags);
    if (length >= 0 && message->msg_control && has_descriptors(*message) && lacks_descriptor()) {
        cmsghdr &control = *static_cast<cmsghdr *>(message->msg_control);
        control.cmsg_len -= sizeof(int);
        close(*reinterpret_cast<int *>(reinterpret_cast<char *>(&control) + control.cmsg_len));
        message->msg_flags |= MSG_CTRUNC;
    }
    return length;
}

void *__wrap_mmap64(void *at, size_t length, int rights, int flags, int file, off64_t offset)
{
    void *base =
        lacks_mapping() ? MAP_FAILED : __real_mmap64(at, length, rights, flags, file, offset);
    weft::faults::live_mapped_bytes += base == MAP_FAILED ? 0 : std::int64_t(length);
    return base;
}

int __wrap_munmap(void *base, size_t length)
{
    weft::faults::live_mapped_bytes -= std::int64_t(length);
    return __real_munmap(base, length);
}

} // extern "C"

void *operator new(std::size_t length)
{
    const bool refused = is_refused(Resource::object, ENOMEM);
    const weft::faults::Within counted_once(false);
    if (void *block = refused ? nullptr : std::malloc(length))
        return block;
    throw std::bad_alloc();
}

void *operator new(std::size_t length, const std::nothrow_t &) noexcept
try {
    return operator new(length);
} catch (const std::bad_alloc &) {
    return nullptr;
}

[[gnu::noinline]] void operator delete(void *block) noexcept { std::free(block); }
void operator delete(void *block, std::size_t) noexcept { operator delete(block); }

// A sanitizer has a heap of its own, and finds leaks itself.
#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#pragma GCC visibility push(default)
extern "C" {

decltype(calloc) __libc_calloc;
decltype(realloc) __libc_realloc;
decltype(memalign) __libc_memalign;
decltype(free) __libc_free;

static void *take_block(void *(*take)(size_t, size_t), size_t first, size_t second)
{
    void *block = is_refused(Resource::c_heap, ENOMEM) ? nullptr : take(first, second);
    weft::faults::live_blocks += block ? 1 : 0;
    return block;
}

void *malloc(size_t length) noexcept { return take_block(__libc_memalign, 1, length); }
void *calloc(size_t count, size_t each) noexcept { return take_block(__libc_calloc, count, each); }

void *aligned_alloc(size_t alignment, size_t length) noexcept
{
    return take_block(__libc_memalign, alignment, length);
}

int posix_memalign(void **block, size_t alignment, size_t length) noexcept
{
    *block = aligned_alloc(alignment, length);
    return *block ? 0 : ENOMEM;
}

void *realloc(void *block, size_t length) noexcept
{
    if (!block)
        return malloc(length);
    return is_refused(Resource::c_heap, ENOMEM) ? nullptr : __libc_realloc(block, length);
}

void free(void *block) noexcept
{
    if (!block)
        return;
    --weft::faults::live_blocks;
    // So that whatever still points at it goes wrong.
    explicit_bzero(block, std::min<size_t>(malloc_usable_size(block), 4096));
    __libc_free(block);
}

} // extern "C"
#pragma GCC visibility pop
#endif

// NOLINTEND(bugprone-reserved-identifier,bugprone-macro-parentheses,readability-inconsistent-*)
