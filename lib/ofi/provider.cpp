// SPDX-License-Identifier: BSD-3-Clause
// The entry point that libfabric looks for.
#include "ofi/provider.hpp"

#include <dlfcn.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <system_error>

namespace weft::ofi {
namespace {

fi_provider provider = {
    .version = FI_VERSION(WEFT_MAJOR_VERSION, WEFT_MINOR_VERSION),
    .fi_version = 0,
    .context = {},
    .name = name,
    .getinfo = get_info,
    .fabric = open_fabric,
    .cleanup = [] {},
};

std::string text_parameter(const char *parameter)
{
    char *value = nullptr;
    return fi_param_get_str(&provider, parameter, &value) == 0 && value ? value : "";
}

bool is_loaded(const char *library)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle && dlclose(handle) == 0;
}

void log(fi_log_level level, std::string_view line)
{
    if (fi_log_enabled(&provider, level, FI_LOG_CORE))
        fi_log(&provider, level, FI_LOG_CORE, name, 0, "%.*s\n", static_cast<int>(line.size()),
               line.data());
}

} // namespace

Parameters Parameters::read()
{
    int stats = 0;
    fi_param_get_bool(&provider, "stats", &stats);
    return {text_parameter("args"), text_parameter("iface"), stats != 0};
}

void warn(std::string_view line) { log(FI_LOG_WARN, line); }
void log_info(std::string_view line) { log(FI_LOG_INFO, line); }

void print_error(std::string_view subject, std::string_view problem)
{
    std::fprintf(stderr, "libweft-fi: %.*s: %.*s\n", static_cast<int>(subject.size()),
                 subject.data(), static_cast<int>(problem.size()), problem.data());
}

bool runs_under_open_mpi()
{
    // Another launcher, such as Slurm's, does not set Open MPI's variables.
    return std::getenv("OMPI_COMM_WORLD_RANK") || is_loaded("libmpi.so.40");
}

/// MPICH and the libraries derived from it are all named libmpi.so.12.
bool runs_under_mpi()
{
    return runs_under_open_mpi() || std::getenv("PMI_RANK") || std::getenv("PMIX_RANK") ||
           is_loaded("libmpi.so.12");
}

void report_failure(weft_status status, std::string_view line)
{
    static std::atomic_flag has_printed;
    const bool ends_a_job = status == WEFT_ERR_UNREACHABLE || status == WEFT_ERR_PEER_GONE ||
                            status == WEFT_ERR_REJECTED || status == WEFT_ERR_PROTOCOL ||
                            status == WEFT_ERR_RESOURCE;
    if (ends_a_job && runs_under_mpi() && !has_printed.test_and_set())
        print_error("error", line);
    else
        warn(line);
}

int error_number(weft_status status)
{
    switch (status) {
    case WEFT_OK:
    case WEFT_QUEUED:
        return FI_SUCCESS;
    case WEFT_AGAIN:
        return FI_EAGAIN;
    case WEFT_ERR_INVALID:
    case WEFT_ERR_ALIGNMENT:
    case WEFT_ERR_MISMATCH:
        return FI_EINVAL;
    case WEFT_ERR_LIMIT:
        return FI_EMSGSIZE;
    case WEFT_ERR_RESOURCE:
        return FI_ENOMEM;
    case WEFT_ERR_ADDRESS_IN_USE:
        return FI_EADDRINUSE;
    case WEFT_ERR_BUSY:
        return FI_EBUSY;
    case WEFT_ERR_TRUNCATED:
        return FI_ETRUNC;
    case WEFT_ERR_CANCELED:
    case WEFT_ERR_FENCE:
        return FI_ECANCELED;
    case WEFT_ERR_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case WEFT_ERR_PEER_GONE:
        return FI_ECONNRESET;
    case WEFT_ERR_REJECTED:
        return FI_ECONNREFUSED;
    case WEFT_ERR_PROTOCOL:
    case WEFT_ERR_UNDELIVERED:
    case WEFT_ERR_SERVER: // The provider makes no remote calls.
    case WEFT_ERR_METHOD:
    case WEFT_ERR_TIMEOUT:
        return FI_EIO;
    case WEFT_ERR_NOT_FOUND:
        return FI_ENOMSG;
    case WEFT_ERR_KEY:
        return FI_ENOKEY;
    case WEFT_ERR_RANGE:
    case WEFT_ERR_RIGHTS:
        return FI_EACCES;
    }
    return FI_EOTHER;
}

int log_and_errno(weft_status status)
{
    report_failure(status, weft_last_error());
    return -error_number(status);
}

void throw_start_failure(weft_status status)
{
    const bool blames_args = status == WEFT_ERR_INVALID && !Parameters::read().args.empty();
    print_error(blames_args ? "FI_WEFT_ARGS" : "error", weft_last_error());
    throw std::system_error(error_number(status), std::generic_category());
}

} // namespace weft::ofi

extern "C" WEFT_API fi_provider *fi_prov_ini()
{
    using weft::ofi::provider;
    // libfabric skips a provider that is older than the application, and this one fits any.
    provider.fi_version = fi_version();
    fi_param_define(
        &provider, "args", FI_PARAM_STRING,
        "EAL's options and Weft's --vdev options, separated by spaces, such as "
        "--vdev=weft_udp0 (default: shared memory on a host, RDMA, UDP or TCP between hosts)");
    fi_param_define(&provider, "iface", FI_PARAM_STRING,
                    "The network interfaces that Weft may use, separated by commas (default: all)");
    fi_param_define(&provider, "stats", FI_PARAM_BOOL,
                    "Print what each driver carried, as each endpoint closes (default: no)");
    return &provider;
}
