// SPDX-License-Identifier: BSD-3-Clause
// What the provider's files share: its settings, its log, and Weft's errors as libfabric's.
#pragma once

#include <weft/weft.h>

#include <rdma/fabric.h>

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::ofi {

/// Of the provider, its fabric and its first domain.
constexpr const char *name = "weft";

/// The environment's FI_WEFT_* variables.
struct Parameters {
    std::string args;
    std::string interface;
    bool stats;

    static Parameters read();
};

/// These show from FI_LOG_LEVEL=warn and =info.
void warn(std::string_view line);
void log_info(std::string_view line);

/// Prints a line whatever the level, where the user would otherwise be told only "invalid".
void print_error(std::string_view subject, std::string_view problem);

/// Logs it. MPI libraries end the job over a lost peer and say nothing of the cause, so under MPI
/// the first such failure is printed whatever the level.
void report_failure(weft_status status, std::string_view line);
bool runs_under_open_mpi();
bool runs_under_mpi();

/// Positive, as error entries have it.
int error_number(weft_status status);

/// Reports weft_last_error, and returns the status as a call's result.
int log_and_errno(weft_status status);

/// Prints why a runtime or a worker did not open, and throws that as a std::system_error.
[[noreturn]] void throw_start_failure(weft_status status);

int get_info(std::uint32_t version, const char *node, const char *service, std::uint64_t flags,
             const fi_info *hints, fi_info **info);
int open_fabric(fi_fabric_attr *attributes, fid_fabric **fabric, void *context);

} // namespace weft::ofi
