// SPDX-License-Identifier: BSD-3-Clause
// Memory registration. Local buffers need none, so only remote access opens a region of Weft's.
#include "ofi/info/offer.hpp"
#include "ofi/objects/counter.hpp"

namespace weft::ofi {
namespace {

struct Region : fid_mr {
    using Handle = fid_mr;
    static fi_ops base_operations;

    bool is_remote() const { return (options.flags & (WEFT_READ | WEFT_WRITE)) != 0; }
    weft_status open()
    {
        return is_remote() ? weft_region_open(domain->worker, &options, &key) : WEFT_OK;
    }
    weft_status close() { return is_remote() ? weft_region_close(domain->worker, key) : WEFT_OK; }

    Use<Domain> domain;
    weft_region_options options;
    Use<Counter> writes{};
};

int close_region(fid *handle)
{
    Region &region = as<Region>(handle);
    const Domain::Lock lock(*region.domain);
    if (const weft_status status = region.close())
        return log_and_errno(status);
    delete &region;
    return 0;
}

/// Weft takes the counter when a region opens, so it is opened again under the same key.
int bind_counter(fid *handle, fid *other, std::uint64_t flags)
{
    Region &region = as<Region>(handle);
    const Domain::Lock lock(*region.domain);
    if (!is<Counter>(other) || region.writes)
        return -FI_EINVAL;
    if (flags != FI_REMOTE_WRITE)
        return -FI_EBADFLAGS;
    if (as<Counter>(other).domain.get() != region.domain.get())
        return -FI_EDOMAIN;
    if (const weft_status status = region.close())
        return log_and_errno(status);
    region.writes = Use(as<Counter>(other));
    region.options.writes = region.writes->counter;
    region.options.key = region.key;
    region.options.flags |= WEFT_OWN_KEY;
    const weft_status status = region.open();
    if (status == WEFT_OK)
        return 0;
    region.options.flags = 0;
    return log_and_errno(status);
}

/// A region is enabled from the start.
int control_region(fid *, int command, void *) { return command == FI_ENABLE ? 0 : -FI_ENOSYS; }

fi_ops Region::base_operations = base_table(close_region, bind_counter, control_region);

std::uint64_t region_flags(std::uint64_t access, int mode)
{
    if (mode == offer::mr_basic)
        mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
    return ((access & FI_REMOTE_READ) != 0 ? WEFT_READ : 0) |
           ((access & FI_REMOTE_WRITE) != 0 ? WEFT_WRITE : 0) |
           ((mode & FI_MR_VIRT_ADDR) != 0 ? WEFT_BY_ADDRESS : 0) |
           ((mode & FI_MR_PROV_KEY) == 0 ? WEFT_OWN_KEY : 0);
}

int register_buffer(fid *handle, const void *buffer, std::size_t length, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr **out,
                    void *context)
{
    Domain &domain = as<Domain>(handle);
    return domain.locked([&] {
        if ((flags & ~FI_RMA_EVENT) != 0)
            return -FI_EBADFLAGS;
        if (offset != 0)
            return -FI_EINVAL;
        const weft_region_options options = {.size = sizeof options,
                                             .memory = const_cast<void *>(buffer),
                                             .length = length,
                                             .key = key,
                                             .flags = region_flags(access, domain.mr_mode),
                                             .writes = nullptr};
        auto region = std::make_unique<Region>(fid_mr{{}, nullptr, key}, Use(domain), options);
        if (const weft_status status = region->open())
            return log_and_errno(status);
        release_to_app(std::move(region), FI_CLASS_MR, context, out);
        if (domain.reports_registrations)
            domain.events->add(FI_MR_COMPLETE, {&(*out)->fid, context, 0});
        return 0;
    });
}

int register_vector(fid *domain, const iovec *vector, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr **out,
                    void *context)
{
    if (count > 1)
        return -FI_EINVAL;
    const iovec only = count == 1 ? *vector : iovec{};
    return register_buffer(domain, only.iov_base, only.iov_len, access, offset, key, flags, out,
                           context);
}

int register_described(fid *domain, const fi_mr_attr *region, std::uint64_t flags, fid_mr **out)
{
    if (!region)
        return -FI_EINVAL;
    return register_vector(domain, region->mr_iov, region->iov_count, region->access,
                           region->offset, region->requested_key, flags, out, region->context);
}

} // namespace

fi_ops_mr region_operations = {
    .size = sizeof region_operations,
    .reg = register_buffer,
    .regv = register_vector,
    .regattr = register_described,
};

} // namespace weft::ofi
