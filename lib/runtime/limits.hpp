// SPDX-License-Identifier: BSD-3-Clause
// The resource limits of the process, which a batch system may have set.
#pragma once

#include "runtime/result.hpp"

#include <sys/resource.h>

#include <cstddef>
#include <string_view>

namespace weft {

/// SIZE_MAX if there is none.
inline std::size_t soft_limit(int resource)
{
    rlimit limit{RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(resource, &limit);
    return limit.rlim_cur;
}

/// The error for an `action` that could not start a thread. It names the limit that is in the way.
Error thread_start_error(std::string_view action);

/// Whether the limits leave EAL what it needs to start, without which it may abort the process.
/// `heap` is the bytes that it will map for its heap, if that is known.
Result<> check_limits_for_eal(std::size_t lcores, std::size_t heap);

/// What Weft asks for as EAL's heap, in MiB. It is less under a limit that a batch system has set.
std::size_t default_eal_heap();

/// Whether so many more can be open at once. If not, errno says why.
bool can_open_descriptors(std::size_t count);

} // namespace weft
