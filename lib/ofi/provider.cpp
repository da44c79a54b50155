// SPDX-License-Identifier: BSD-3-Clause
// The entry point that libfabric looks for.
#include "ofi/provider.hpp"

#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

#include <cstdio>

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
void inform(std::string_view line) { log(FI_LOG_INFO, line); }

void complain(std::string_view variable, std::string_view problem)
{
    std::fprintf(stderr, "libweft-fi: %.*s: %.*s\n", static_cast<int>(variable.size()),
                 variable.data(), static_cast<int>(problem.size()), problem.data());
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
        return FI_ECANCELED;
    case WEFT_ERR_UNREACHABLE:
        return FI_EHOSTUNREACH;
    case WEFT_ERR_PEER_GONE:
        return FI_ECONNRESET;
    case WEFT_ERR_REJECTED:
        return FI_ECONNREFUSED;
    case WEFT_ERR_PROTOCOL:
    case WEFT_ERR_UNDELIVERED:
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

int refusal(weft_status status)
{
    warn(weft_last_error());
    return -error_number(status);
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
        "--vdev=weft_udp0 (default: shared memory on a host, RDMA or UDP between hosts)");
    fi_param_define(&provider, "iface", FI_PARAM_STRING,
                    "The network interface at which other hosts reach this one (default: that "
                    "of the default route)");
    fi_param_define(&provider, "stats", FI_PARAM_BOOL,
                    "Print what each driver carried, as each endpoint closes (default: no)");
    return &provider;
}
