// SPDX-License-Identifier: BSD-3-Clause
// libfabric's nodes and services as Weft's addresses, whose bytes are the provider's format.
#pragma once

#include <weft/weft.h>

#include <optional>
#include <string>

namespace weft::ofi {

/// A null service is any port. Empty, with the cause in the log, if they do not resolve.
std::optional<weft_address> resolve(const char *node, const char *service);

/// Where to listen when the application names no node: FI_WEFT_IFACE, or every interface.
std::optional<weft_address> resolve_own(const char *service);

/// Empty unless these bytes are an address.
std::optional<weft_address> read_address(const void *bytes, std::size_t length);

std::string to_text(const weft_address &address);

/// For an address as text.
inline std::string with_any_port(const std::string &text)
{
    return text.substr(0, text.rfind(':')) + ":0";
}

/// Into an fi_info, in place of what is there. Throws if memory runs out.
void store_address(const std::optional<weft_address> &address, void *&bytes, std::size_t &length);

/// Copies what fits, and sets `*length` to the whole size. -FI_ETOOSMALL if not all of it did.
int copy_out(const void *from, std::size_t size, void *to, std::size_t *length);

int copy_out(const auto &value, void *to, std::size_t *length)
{
    return copy_out(&value, sizeof value, to, length);
}

} // namespace weft::ofi
