// SPDX-License-Identifier: BSD-3-Clause
// libfabric's nodes and services as Weft's addresses, and those in the application's format.
#pragma once

#include <weft/weft.h>

#include <rdma/fabric.h>

#include <cstdint>
#include <optional>
#include <string>

namespace weft::ofi {

/// Of an fi_info: FI_FORMAT_UNSPEC for the bytes of a weft_address, or else a socket address.
enum class Format : std::uint32_t {
    weft = FI_FORMAT_UNSPEC,
    either_ip = FI_SOCKADDR,
    ipv4 = FI_SOCKADDR_IN,
    ipv6 = FI_SOCKADDR_IN6,
};

/// A null service is any port. Empty, with the cause in the log, if they do not resolve.
std::optional<weft_address> resolve(const char *node, const char *service);

/// Where to listen when the application names no node: FI_WEFT_IFACE, or every interface.
std::optional<weft_address> resolve_own(Format format, const char *service);

/// Of the address that starts at `bytes`.
std::size_t size_of_address(Format format, const void *bytes);
/// Empty unless these bytes are an address.
std::optional<weft_address> read_address(Format format, const void *bytes, std::size_t length);
std::optional<weft_address> read_address(Format format, const void *bytes);
/// The format's own kind of socket address for it, if it is Format::either_ip.
Format format_for(Format format, const weft_address &address);
/// As copy_out. -FI_EADDRNOTAVAIL if the format cannot hold it.
int write_address(Format format, const weft_address &address, void *to, std::size_t *length);

/// Of the endpoint, on its worker.
std::uint32_t number_of(const weft_address &address);
std::uint16_t port_of(const weft_address &address);
/// `HOST:PORT`, without the number.
std::string host_and_port_of(const weft_address &address);

/// For an address as text.
inline std::string with_any_port(const std::string &text)
{
    return text.substr(0, text.rfind(':')) + ":0";
}

/// A copy that fi_freeinfo can free. Throws if memory runs out.
void *duplicate(const void *bytes, std::size_t length);
/// Into an fi_info, in place of what is there. False if it is empty, or the format cannot hold it.
bool store_address(Format format, const std::optional<weft_address> &address, void *&bytes,
                   std::size_t &length);

/// Copies what fits, and sets `*length` to the whole size. -FI_ETOOSMALL if not all of it did.
int copy_out(const void *from, std::size_t size, void *to, std::size_t *length);

int copy_out(const auto &value, void *to, std::size_t *length)
{
    return copy_out(&value, sizeof value, to, length);
}

} // namespace weft::ofi
