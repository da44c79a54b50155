// SPDX-License-Identifier: BSD-3-Clause
// What the caller's options and the environment say about the job.
#pragma once

#include "runtime/result.hpp"

#include <weft/job.h>

#include <cstdint>
#include <optional>
#include <string>

namespace weft::job {

struct Place {
    std::uint32_t rank = 0;
    std::uint32_t size = 0;
};

/// A job whose ranks meet at the master address, where rank 0 listens.
struct Launch {
    Place place;
    std::string master = {}; ///< As `HOST:PORT`.
    std::string name = {};
    bool is_one_host = false;
};

/// Empty if the launcher is to be asked, through PMIx.
Result<std::optional<Launch>> read_launch(const weft_job_options &options);

} // namespace weft::job
