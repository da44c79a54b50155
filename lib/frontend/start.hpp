// SPDX-License-Identifier: BSD-3-Clause
// Starting Weft from a user's settings, for a plug-in of another library. `interfaces` is the names
// of those that Weft may use, separated by commas. Empty means all.
#pragma once

#include "runtime/result.hpp"

#include <string>

namespace weft::frontend {

/// Otherwise as weft_runtime_open.
Status open_runtime(const std::string &options, std::string_view interfaces,
                    weft_runtime *&runtime);

/// The address for a worker to listen on. It is "::", unless one interface alone is named.
Result<std::string> listening_ip(std::string_view interfaces);

/// As weft_address_parse takes it.
std::string host_and_port(std::string_view host, std::string_view port);

} // namespace weft::frontend
