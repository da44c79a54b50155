// SPDX-License-Identifier: BSD-3-Clause
// Memory registration. A region is open on each of its domain's workers, also where no peer may
// access it: WEFT_REGISTER lets an RDMA card keep its registration while the region is open.
#include "ofi/info/offer.hpp"
#include "ofi/objects/counter.hpp"
#include "runtime/random.hpp"
#include "runtime/unwinding.hpp"

namespace weft::ofi {

struct Region : fid_mr {
    using Handle = fid_mr;
    static fi_ops base_operations;

    explicit Region(Domain &owner) : fid_mr{{}, this, 0}, domain(owner)
    {
        owner.regions.insert(this);
    }
    Region(const Region &) = delete;
    Region &operator=(const Region &) = delete;
    ~Region()
    {
        close();
        domain->regions.erase(this);
    }

    /// These two throw if they fail.
    void open_on(const DomainWorker &worker);
    void open()
    {
        for (const DomainWorker &worker : domain->workers)
            open_on(worker);
    }
    weft_status close();

    Use<Domain> domain;
    weft_region_options options{};
    std::string auth_key;
    Use<Counter> writes;
    std::map<weft_worker *, std::uint64_t> keys; ///< Weft's, where it is open.
};

void Region::open_on(const DomainWorker &worker)
{
    const auto [entry, is_new] = keys.try_emplace(worker.handle);
    if (!is_new)
        return;
    ScopeGuard forget([&] { keys.erase(worker.handle); });
    weft_region_options here = options;
    // Without rights it has a key that Weft draws, since applications give such regions any.
    if (auth_key != worker.choice.auth_key || (here.flags & (WEFT_READ | WEFT_WRITE)) == 0)
        here.flags &= WEFT_REGISTER;
    else if (writes)
        here.writes = writes->counters.on(worker.handle);
    throw_if_failed(weft_region_open(worker.handle, &here, &entry->second));
    forget.keep();
}

weft_status Region::close()
{
    for (; !keys.empty(); keys.erase(keys.begin()))
        if (const weft_status status = weft_region_close(keys.begin()->first, keys.begin()->second))
            return status;
    return WEFT_OK;
}

namespace {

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
    return region.domain->locked([&] {
        if (!is<Counter>(other) || region.writes)
            return -FI_EINVAL;
        if (flags != FI_REMOTE_WRITE)
            return -FI_EBADFLAGS;
        if (as<Counter>(other).domain.get() != region.domain.get())
            return -FI_EDOMAIN;
        throw_if_failed(region.close());
        region.writes = Use(as<Counter>(other));
        region.open();
        return 0;
    });
}

/// A region is enabled from the start.
int control_region(fid *, int command, void *) { return command == FI_ENABLE ? 0 : -FI_ENOSYS; }

weft_region_options options_for(iovec memory, std::uint64_t access, std::uint64_t key, int mode)
{
    if (mode == offer::mr_basic)
        mode = FI_MR_VIRT_ADDR | FI_MR_PROV_KEY;
    // One that starts at null stands for whatever is mapped at the time.
    const bool registers =
        memory.iov_base && (access & (FI_SEND | FI_RECV | FI_READ | FI_WRITE)) != 0;
    // Weft's regions cannot start at null. From there an offset is an address in either mode, and
    // nothing lies in the first page.
    if (!memory.iov_base && memory.iov_len != 0) {
        constexpr std::size_t page = 4096;
        memory = {reinterpret_cast<void *>(page),
                  std::clamp<std::size_t>(memory.iov_len, page, PTRDIFF_MAX) - page};
        mode |= FI_MR_VIRT_ADDR;
    }
    return {.size = sizeof(weft_region_options),
            .memory = memory.iov_base,
            .length = memory.iov_len,
            .key = (mode & FI_MR_PROV_KEY) != 0 ? random_id() : key,
            .flags = WEFT_OWN_KEY | ((access & FI_REMOTE_READ) != 0 ? WEFT_READ : 0) |
                     ((access & FI_REMOTE_WRITE) != 0 ? WEFT_WRITE : 0) |
                     ((mode & FI_MR_VIRT_ADDR) != 0 ? WEFT_BY_ADDRESS : 0) |
                     (registers ? WEFT_REGISTER : 0),
            .writes = nullptr};
}

int register_described(fid *handle, const fi_mr_attr *wanted, std::uint64_t flags, fid_mr **out)
{
    Domain &domain = as<Domain>(handle);
    return domain.locked([&] {
        if ((flags & ~FI_RMA_EVENT) != 0)
            return -FI_EBADFLAGS;
        if (!wanted || wanted->iov_count > 1 || wanted->offset != 0)
            return -FI_EINVAL;
        auto region = std::make_unique<Region>(domain);
        region->options = options_for(wanted->iov_count == 1 ? *wanted->mr_iov : iovec{},
                                      wanted->access, wanted->requested_key, domain.mr_mode);
        region->key = region->options.key;
        region->auth_key = domain.auth_key_for(wanted->auth_key, wanted->auth_key_size);
        region->open();
        release_to_app(std::move(region), FI_CLASS_MR, wanted->context, out);
        if (domain.reports_registrations)
            domain.events->add(FI_MR_COMPLETE, {&(*out)->fid, wanted->context, 0});
        return 0;
    });
}

int register_vector(fid *domain, const iovec *vector, std::size_t count, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr **out,
                    void *context)
{
    fi_mr_attr wanted{};
    wanted.mr_iov = vector;
    wanted.iov_count = count;
    wanted.access = access;
    wanted.offset = offset;
    wanted.requested_key = key;
    wanted.context = context;
    return register_described(domain, &wanted, flags, out);
}

int register_buffer(fid *domain, const void *buffer, std::size_t length, std::uint64_t access,
                    std::uint64_t offset, std::uint64_t key, std::uint64_t flags, fid_mr **out,
                    void *context)
{
    const iovec whole = {const_cast<void *>(buffer), length};
    return register_vector(domain, &whole, 1, access, offset, key, flags, out, context);
}

} // namespace

fi_ops Region::base_operations = base_table(close_region, bind_counter, control_region);

fi_ops_mr region_operations = {
    .size = sizeof region_operations,
    .reg = register_buffer,
    .regv = register_vector,
    .regattr = register_described,
};

void open_regions_on(Domain &domain, const DomainWorker &worker)
{
    for (Region *region : domain.regions)
        region->open_on(worker);
}

} // namespace weft::ofi
