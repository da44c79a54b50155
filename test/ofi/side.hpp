// SPDX-License-Identifier: BSD-3-Clause
// One endpoint on a domain of its own, through libfabric's API alone.
#pragma once

#include "support/payload.hpp"
#include "support/test.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <chrono>
#include <cstring>
#include <functional>
#include <memory>

namespace weft::test {

/// Only a hang takes this long.
constexpr int patience_ms = 60'000;

struct FreeInfo {
    void operator()(fi_info *info) const { fi_freeinfo(info); }
};
using Info = std::unique_ptr<fi_info, FreeInfo>;

template <typename Handle>
struct Close {
    void operator()(Handle *handle) const { fi_close(&handle->fid); }
};
template <typename Handle>
using Owned = std::unique_ptr<Handle, Close<Handle>>;

/// Calls `open(parent, attributes, &handle, nullptr)`.
template <typename Handle, typename Parent, typename Attributes>
Owned<Handle> must_open(int (*open)(Parent *, Attributes *, Handle **, void *), Parent *parent,
                        Attributes *attributes)
{
    Handle *handle = nullptr;
    CHECK_EQ(open(parent, attributes, &handle, nullptr), 0);
    return Owned<Handle>(handle);
}

/// They name the provider, and nothing else.
Info weft_hints();
/// Null unless `*result` is 0.
Info get_info(const fi_info *hints, int *result = nullptr, const char *node = nullptr,
              const char *service = nullptr, std::uint64_t flags = 0);

Owned<fid_fabric> open_fabric(const fi_info &info);

/// Whether FI_WEFT_ARGS makes local peers use UDP.
bool is_over_udp();

/// Fails the test if it does not come true.
void await(const std::function<bool()> &condition);

struct Options {
    std::uint64_t caps = 0;
    fi_threading threading = FI_THREAD_DOMAIN;
    int mr_mode = 0;
    std::uint64_t op_flags = 0; ///< To transmit.
    std::uint64_t binding = 0;  ///< FI_SELECTIVE_COMPLETION.
    fi_cq_format format = FI_CQ_FORMAT_TAGGED;
    fi_av_type av_type = FI_AV_TABLE;
    bool enabled = true;
    fi_ep_type type = FI_EP_RDM;
    std::uint32_t addr_format = FI_FORMAT_UNSPEC;
    std::uint64_t mode = 0;
    std::string auth_key = {}; ///< Of the domain.
    const char *domain_name = nullptr;
};

using Name = std::array<std::byte, 64>;

struct Side {
    explicit Side(const Options &options = {});

    /// Another endpoint on the same vector and queue, not yet enabled.
    Owned<fid_ep> open_endpoint(std::uint64_t binding = 0) const;
    fid_cntr *bind_counter(std::uint64_t flags);
    Owned<fid_mr> expose(std::span<std::byte> memory, std::uint64_t key,
                         std::uint64_t access = FI_REMOTE_READ | FI_REMOTE_WRITE) const;
    fi_addr_t insert(const Name &name) const;

    /// The next entry of a tagged queue, good or bad. No other side is polled meanwhile.
    fi_cq_err_entry next(fi_addr_t *source = nullptr) const;
    fi_cq_err_entry expect(const void *context, std::uint64_t flags, int error = 0) const;
    bool is_quiet() const;

    Info info;
    Owned<fid_fabric> fabric;
    Owned<fid_domain> domain;
    Owned<fid_av> av;
    Owned<fid_cq> cq;
    std::vector<Owned<fid_cntr>> counters; ///< Kept here, since they must outlive the endpoint.
    Owned<fid_ep> endpoint;
    fid_ep *ep;
};

/// A socket address is its start.
Name name_of(fid_ep *endpoint);

/// Of an endpoint's or a domain's attributes.
void set_auth_key(auto &attributes, const std::string &key)
{
    std::free(attributes.auth_key);
    attributes.auth_key = reinterpret_cast<std::uint8_t *>(strdup(key.c_str()));
    attributes.auth_key_size = key.size();
}

/// Each has the other at this index.
constexpr fi_addr_t other = 0;

struct Pair {
    explicit Pair(const Options &options = {}) : Pair(options, options) {}
    Pair(const Options &of_a, const Options &of_b);

    /// Enables both, if their options did not.
    void meet();
    /// Returns once b has taken in all that a has sent. Nothing is left in their queues by it.
    void flush() const;

    Side a;
    Side b;
};

/// Distinct contexts.
inline void *context(std::size_t number)
{
    static fi_context2 contexts[16];
    return &contexts[number];
}

} // namespace weft::test

/// Posts, and again while there is no room.
#define POST(...)                                                                                  \
    ::weft::test::await([&] {                                                                      \
        const ssize_t posted = (__VA_ARGS__);                                                      \
        if (posted != -FI_EAGAIN)                                                                  \
            ::weft::test::require_equal(posted, 0, #__VA_ARGS__);                                  \
        return posted == 0;                                                                        \
    })
