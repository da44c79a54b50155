// SPDX-License-Identifier: BSD-3-Clause
// weft_job_join, and the two ways in which ranks learn each other's addresses.
#pragma once

#include "job/member.hpp"

namespace weft::job {

Result<weft_job> join(weft_runtime *runtime, const weft_job_options &options);

/// In master.cpp: each rank registers with rank 0.
Result<weft_job> join_at_master(weft_runtime *runtime, const Launch &launch, const Waiter &waiter,
                                Member &member);
/// In pmix.cpp.
Result<weft_job> join_through_pmix(const Waiter &waiter, Member &member);

} // namespace weft::job
