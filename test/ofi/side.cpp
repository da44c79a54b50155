// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/side.hpp"

#include <cstdlib>
#include <thread>

namespace weft::test {

Info weft_hints()
{
    Info hints(fi_allocinfo());
    hints->fabric_attr->prov_name = strdup("weft");
    return hints;
}

Info get_info(const fi_info *hints, int *result, const char *node, const char *service,
              std::uint64_t flags)
{
    fi_info *found = nullptr;
    const int outcome = fi_getinfo(FI_VERSION(1, 17), node, service, flags, hints, &found);
    if (result)
        *result = outcome;
    else
        require(outcome == 0, "libfabric offers no weft; is libweft-fi.so on FI_PROVIDER_PATH?");
    return Info(found);
}

Owned<fid_fabric> open_fabric(const fi_info &info)
{
    fid_fabric *opened = nullptr;
    CHECK_EQ(fi_fabric(info.fabric_attr, &opened, nullptr), 0);
    return Owned<fid_fabric>(opened);
}

bool is_over_udp()
{
    const char *arguments = std::getenv("FI_WEFT_ARGS");
    return arguments && std::strstr(arguments, "udp");
}

void await(const std::function<bool()> &condition)
{
    using Clock = std::chrono::steady_clock;
    const auto end = Clock::now() + std::chrono::milliseconds(patience_ms);
    while (!condition()) {
        if (Clock::now() > end)
            require(false, "it did not happen");
        std::this_thread::yield();
    }
}

Side::Side(const Options &options)
{
    const Info hints = weft_hints();
    hints->caps = options.caps;
    hints->mode = options.mode;
    hints->addr_format = options.addr_format;
    set_auth_key(*hints->domain_attr, options.auth_key);
    hints->domain_attr->name = options.domain_name ? strdup(options.domain_name) : nullptr;
    hints->ep_attr->type = options.type;
    hints->tx_attr->op_flags = options.op_flags;
    hints->domain_attr->threading = options.threading;
    hints->domain_attr->mr_mode = options.mr_mode;
    info = get_info(hints.get(), nullptr, "127.0.0.1", nullptr, FI_SOURCE);

    fabric = open_fabric(*info);
    domain = must_open(fi_domain, fabric.get(), info.get());
    fi_av_attr vector{};
    vector.type = options.av_type;
    av = must_open(fi_av_open, domain.get(), &vector);
    fi_cq_attr queue{};
    queue.size = 4;
    queue.format = options.format;
    queue.wait_obj = FI_WAIT_FD;
    cq = must_open(fi_cq_open, domain.get(), &queue);
    endpoint = open_endpoint(options.binding);
    ep = endpoint.get();
    if (options.enabled)
        CHECK_EQ(fi_enable(ep), 0);
}

Owned<fid_ep> Side::open_endpoint(std::uint64_t binding) const
{
    Owned<fid_ep> opened = must_open(fi_endpoint, domain.get(), info.get());
    if (info->ep_attr->type != FI_EP_MSG)
        CHECK_EQ(fi_ep_bind(opened.get(), &av->fid, 0), 0);
    CHECK_EQ(fi_ep_bind(opened.get(), &cq->fid, FI_TRANSMIT | FI_RECV | binding), 0);
    return opened;
}

fid_cntr *Side::bind_counter(std::uint64_t flags)
{
    fi_cntr_attr attributes{};
    attributes.wait_obj = FI_WAIT_FD;
    fid_cntr *counter =
        counters.emplace_back(must_open(fi_cntr_open, domain.get(), &attributes)).get();
    CHECK_EQ(fi_ep_bind(ep, &counter->fid, flags), 0);
    return counter;
}

Owned<fid_mr> Side::expose(std::span<std::byte> memory, std::uint64_t key,
                           std::uint64_t access) const
{
    fid_mr *region = nullptr;
    CHECK_EQ(
        fi_mr_reg(domain.get(), memory.data(), memory.size(), access, 0, key, 0, &region, nullptr),
        0);
    return Owned<fid_mr>(region);
}

fi_addr_t Side::insert(const Name &name) const
{
    fi_addr_t index = FI_ADDR_NOTAVAIL;
    CHECK_EQ(fi_av_insert(av.get(), name.data(), 1, &index, 0, nullptr), 1);
    return index;
}

fi_cq_err_entry Side::next(fi_addr_t *source) const
{
    // A tagged entry is the start of an error entry.
    fi_cq_err_entry entry{};
    const ssize_t result = fi_cq_sreadfrom(cq.get(), &entry, 1, source, nullptr, patience_ms);
    CHECK_EQ(result == -FI_EAVAIL ? fi_cq_readerr(cq.get(), &entry, 0) : result, 1);
    return entry;
}

fi_cq_err_entry Side::expect(const void *context, std::uint64_t flags, int error) const
{
    const fi_cq_err_entry entry = next();
    CHECK_EQ(entry.err, error);
    CHECK_EQ(entry.flags, flags);
    CHECK(entry.op_context == context);
    return entry;
}

bool Side::is_quiet() const
{
    fi_cq_tagged_entry entry;
    return fi_cq_read(cq.get(), &entry, 1) == -FI_EAGAIN;
}

Name name_of(fid_ep *endpoint)
{
    Name name{};
    std::size_t length = name.size();
    CHECK_EQ(fi_getname(&endpoint->fid, name.data(), &length), 0);
    return name;
}

Pair::Pair(const Options &of_a, const Options &of_b) : a(of_a), b(of_b)
{
    if (of_a.enabled && of_b.enabled)
        meet();
}

void Pair::meet()
{
    CHECK_EQ(fi_enable(a.ep), 0);
    CHECK_EQ(fi_enable(b.ep), 0);
    CHECK_EQ(a.insert(name_of(b.ep)), other);
    CHECK_EQ(b.insert(name_of(a.ep)), other);
}

void Pair::flush() const
{
    constexpr std::uint64_t tag = 0xf1005;
    const fi_msg_tagged receive = {nullptr, nullptr, 0, FI_ADDR_UNSPEC, tag, 0, context(15), 0};
    POST(fi_trecvmsg(b.ep, &receive, FI_COMPLETION));
    POST(fi_tinject(a.ep, nullptr, 0, other, tag));
    b.expect(context(15), FI_TAGGED | FI_RECV);
}

} // namespace weft::test
