// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/domain.hpp"

#include "frontend/start.hpp"
#include "ofi/info/address.hpp"
#include "ofi/info/offer.hpp"
#include "ofi/objects/endpoint.hpp"
#include "ofi/objects/event_feed.hpp"

#include <cstdlib>

namespace weft::ofi {
namespace {

constexpr std::uint64_t report_registrations = std::uint64_t{1} << 59; // FI_REG_MR, until 2.0.

int bind_domain(fid *handle, fid *other, std::uint64_t flags)
{
    Domain &domain = as<Domain>(handle);
    const Domain::Lock lock(domain);
    if (!is<EventQueue>(other) || domain.events)
        return -FI_EINVAL;
    domain.events = Use(as<EventQueue>(other));
    domain.reports_registrations = (flags & report_registrations) != 0;
    return 0;
}

/// Open MPI draws a secret for each job, which keeps strangers out unless the user gives another.
std::string_view launchers_job_key()
{
    const char *key = std::getenv("OMPI_MCA_orte_precondition_transports");
    const char *given = std::getenv("WEFT_JOB_KEY");
    return key && (!given || *given == '\0') ? key : "";
}

fi_ops_domain domain_operations = {
    .size = sizeof domain_operations,
    .av_open = AddressVector::open,
    .cq_open = CompletionQueue::open,
    .endpoint = Endpoint::open,
    .scalable_ep = open_scalable_endpoint,
    .cntr_open = Counter::open,
    .poll_open = unsupported,
    .stx_ctx = SharedTransmit::open,
    .srx_ctx = open_shared_receive,
    .query_atomic = query_atomic,
    .query_collective = query_collective,
    .endpoint2 =
        [](fid_domain *domain, fi_info *info, fid_ep **endpoint, std::uint64_t flags,
           void *context) {
            return flags == 0 ? Endpoint::open(domain, info, endpoint, context) : -FI_EBADFLAGS;
        },
};

} // namespace

fi_ops Domain::base_operations = base_table(close_unless_used<Domain>, bind_domain);

Domain::Domain(Fabric &fabric, const fi_info &info)
    : fid_domain{{}, &domain_operations, &region_operations},
      // An event queue, which any thread may read, polls those with connections or groups.
      thread_safe(info.domain_attr->threading != FI_THREAD_DOMAIN ||
                  offer::type_of(info) == FI_EP_MSG || (info.caps & FI_COLLECTIVE) != 0),
      mr_mode(info.domain_attr->mr_mode), fabric_(fabric)
{
}

Domain::~Domain()
{
    EventFeed::drop_all_of(this);
    weft_worker_close(worker);
    weft_runtime_close(runtime);
}

int Domain::open(fid_fabric *fabric, fi_info *info, fid_domain **domain, void *context)
{
    return guarded([&] {
        std::unique_ptr<Domain> opened;
        const int result = open(as<Fabric>(fabric), info, false, opened);
        return result != 0 ? result
                           : release_to_app(std::move(opened), FI_CLASS_DOMAIN, context, domain);
    });
}

int Domain::open(Fabric &fabric, const fi_info *info, bool is_passive,
                 std::unique_ptr<Domain> &opened)
{
    if (!info || !info->domain_attr || !offer::check_info(*info, "domain"))
        return -FI_EINVAL;
    const std::optional<weft_address> source =
        info->src_addr ? read_address(info->src_addr, info->src_addrlen) : resolve_own(nullptr);
    if (!source)
        return -FI_EADDRNOTAVAIL;
    opened = std::make_unique<Domain>(fabric, *info);
    opened->listen = to_text(*source);
    if (offer::type_of(*info) == FI_EP_MSG && !is_passive)
        opened->listen = with_any_port(opened->listen);
    return opened->start();
}

int Domain::start()
{
    weft_status status = frontend::open_runtime(parameters.args, parameters.interface, runtime);
    if (const std::string_view key = launchers_job_key(); status == WEFT_OK && !key.empty())
        status = weft_runtime_set_job_key(runtime, key.data(), key.size());
    if (status == WEFT_OK) {
        const weft_worker_options options = {
            .size = sizeof options, .listen = listen.c_str(), .flags = WEFT_BACKGROUND};
        status = weft_worker_open(runtime, &options, &worker);
    }
    if (status == WEFT_OK)
        return 0;
    if (status == WEFT_ERR_ADDRESS_IN_USE) // The caller may try another.
        return log_and_errno(status);
    print_error(status == WEFT_ERR_INVALID && !parameters.args.empty() ? "FI_WEFT_ARGS" : "error",
                weft_last_error());
    return -error_number(status);
}

void Domain::unlock()
{
    wait_queue.check();
    mutex_.unlock();
}

int Domain::open_endpoint(weft_endpoint_options options, Number number, weft_endpoint *&opened)
{
    has_had_endpoint_ = true;
    options.size = sizeof options;
    options.worker = worker;
    options.flags |= number.first != 0 || !reserved_.empty() ? WEFT_OWN_NUMBER : 0;
    for (options.number = number.first; options.number <= UINT16_MAX; ++options.number) {
        if (!number.exact && reserved_.contains(options.number % offer::context_stride))
            continue;
        const weft_status status = weft_endpoint_open(runtime, &options, &opened);
        if (status != WEFT_ERR_ADDRESS_IN_USE || number.exact)
            return status == WEFT_OK ? 0 : log_and_errno(status);
    }
    return -FI_ENOSPC;
}

std::optional<std::uint32_t> Domain::reserve_number()
{
    if (!has_had_endpoint_ && reserved_.insert(0).second)
        return 0;
    for (std::uint32_t number = offer::context_stride - 1; number > 0; --number)
        if (reserved_.insert(number).second)
            return number;
    return std::nullopt;
}

weft_status Domain::add_peer(const weft_address &address, weft_peer &peer)
{
    const weft_status status = weft_peer_add(runtime, &address, &peer);
    if (status == WEFT_OK)
        ++insertions_[peer];
    return status;
}

void Domain::remove_peer(weft_peer peer)
{
    if (--insertions_[peer] == 0) {
        insertions_.erase(peer);
        weft_peer_remove(runtime, peer);
    }
}

} // namespace weft::ofi
