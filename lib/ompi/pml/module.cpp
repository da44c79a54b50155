// SPDX-License-Identifier: BSD-3-Clause
// Opening and closing the PML, and its table of calls.
#include "frontend/start.hpp"
#include "frontend/statistics.hpp"
#include "ompi/modex.hpp"
#include "ompi/pml/calls.hpp"
#include "ompi/pml/entry.h"
#include "ompi/pml/request.hpp"
#include "ompi/pml/wait.hpp"

#include <ompi/mca/pml/base/base.h>

#include <cstdlib>

namespace weft::ompi {
namespace {

bool knows_other_jobs = false;

std::string text_of(const char *text) { return text ? text : ""; }

Result<> checked(Status status)
{
    return status == WEFT_OK ? Result<>() : Error{status, weft_last_error()};
}

/// Names the MCA parameter in the error, if its value is at fault.
template <typename Value>
Result<Value> blaming(const char *parameter, Result<Value> result)
{
    if (result || result.error().status != WEFT_ERR_INVALID)
        return result;
    return make_error(WEFT_ERR_INVALID, "{}: {}", parameter, result.error().message);
}

Result<> open_context(const weft_pml_parameters &parameters)
{
    if (wants_fault_tolerance())
        return Error{WEFT_ERR_INVALID, "communicators cannot be revoked; run without --with-ft"};
    const std::string interfaces = text_of(parameters.iface);
    const std::string listen = frontend::host_and_port(
        WEFT_TRY(blaming("pml_weft_iface", frontend::listening_ip(interfaces))), "0");
    WEFT_TRY(blaming("pml_weft_args", checked(frontend::open_runtime(
                                          text_of(parameters.args), interfaces, context.runtime))));
    const JobSecret secret = WEFT_TRY(agree_on_secret());
    if (text_of(std::getenv("WEFT_JOB_KEY")).empty())
        WEFT_TRY(checked(weft_runtime_set_job_key(context.runtime, secret.data(), secret.size())));

    // Apart from the endpoint, which must close even if the program leaves a window open.
    const weft_worker_options worker = {.size = sizeof worker,
                                        .listen = listen.c_str(),
                                        .flags = WEFT_BACKGROUND |
                                                 (opal_using_threads() ? WEFT_THREAD_SAFE : 0),
                                        .job_key = nullptr,
                                        .job_key_length = 0};
    WEFT_TRY(checked(weft_worker_open(context.runtime, &worker, &context.worker)));
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.worker = context.worker;
    options.flags = WEFT_PEER_EVENT;
    options.context = lost_peers.as_context();
    WEFT_TRY(checked(weft_endpoint_open(context.runtime, &options, &context.endpoint)));
    context.cq = weft_endpoint_cq(context.endpoint);

    weft_address address;
    weft_endpoint_address(context.endpoint, &address);
    return publish(address);
}

/// Reports a failure of `Result<> body()`, from which no exception must reach Open MPI.
bool succeeds(auto body)
{
    const Status status = core::guarded(body);
    if (status != WEFT_OK)
        report(status);
    return status == WEFT_OK;
}

mca_pml_base_module_t table_of_calls()
{
    mca_pml_base_module_t pml{};
    // Peers are added at first use.
    pml.pml_add_procs = [](ompi_proc_t **procs, std::size_t count) {
        knows_other_jobs |= count == 0; // Open MPI 5.0.7 miscounts the processes of another job.
        for (const ompi_proc_t *proc : std::span(procs, count))
            knows_other_jobs |= proc->super.proc_name.jobid != own_name().jobid;
        return mca_pml_base_pml_check_selected("weft", procs, count);
    };
    pml.pml_del_procs = [](ompi_proc_t **, std::size_t) -> int { return OMPI_SUCCESS; };
    pml.pml_enable = [](bool) -> int { return OMPI_SUCCESS; };
    pml.pml_dump = [](ompi_communicator_t *, int) -> int { return OMPI_ERR_NOT_SUPPORTED; };
    pml.pml_add_comm = add_communicator;
    pml.pml_del_comm = remove_communicator;
    pml.pml_send = send;
    pml.pml_isend = isend;
    pml.pml_isend_init = isend_init;
    pml.pml_recv = recv;
    pml.pml_irecv = irecv;
    pml.pml_irecv_init = irecv_init;
    pml.pml_mrecv = mrecv;
    pml.pml_imrecv = imrecv;
    pml.pml_probe = probe;
    pml.pml_iprobe = iprobe;
    pml.pml_mprobe = mprobe;
    pml.pml_improbe = improbe;
    pml.pml_start = PooledRequest::start_persistent;
    pml.pml_max_contextid = INT_MAX;
    pml.pml_max_tag = INT_MAX;
    return pml;
}

mca_pml_base_module_t *open_pml(const weft_pml_parameters *parameters)
{
    if (!succeeds([&] { return open_context(*parameters); }))
        return nullptr;
    opal_progress_register(progress);
    replace_waits();
    static mca_pml_base_module_t pml = table_of_calls();
    return &pml;
}

/// Every rank of the job has entered MPI_Finalize by now.
void close_pml(const weft_pml_parameters *parameters)
{
    restore_waits();
    opal_progress_unregister(progress);
    if (parameters->stats)
        succeeds([] { return frontend::print_statistics(context.endpoint); });
    const bool only_announcements_remain = knows_other_jobs && announce_finalize();
    succeeds([=] {
        // A peer that closes at the same time does not take the announcement.
        const Status status = weft_endpoint_close(context.endpoint);
        return only_announcements_remain && status == WEFT_ERR_UNDELIVERED ? WEFT_OK : status;
    });
    weft_worker_close(context.worker);
    weft_runtime_close(context.runtime);
    context = {};
    lost_peers.clear();
    PooledRequest::empty_pool();
}

} // namespace
} // namespace weft::ompi

extern "C" WEFT_API const weft_pml_entry weft_ompi_pml = {weft::ompi::open_pml,
                                                          weft::ompi::close_pml};
