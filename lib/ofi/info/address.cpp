// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/info/address.hpp"

#include "frontend/start.hpp"
#include "ofi/provider.hpp"
#include "wire/address.hpp"

#include <netinet/in.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace weft::ofi {
namespace {

/// For bytes that Weft has made, or has checked.
Address decoded(const weft_address &address)
{
    const Result<Address> found = wire::decode(address);
    return found ? *found : Address{};
}

sa_family_t family_at(const void *bytes)
{
    sa_family_t family = AF_UNSPEC;
    std::memcpy(&family, bytes, sizeof family);
    return family;
}

std::optional<weft_address> read_socket_address(const void *bytes, std::size_t size)
{
    static_assert(offsetof(sockaddr_in, sin_port) == offsetof(sockaddr_in6, sin6_port));
    sockaddr_in6 given{};
    std::memcpy(&given, bytes, size);
    const std::optional<Ip> ip = Ip::from(reinterpret_cast<const sockaddr &>(given));
    // Weft's addresses have no scope.
    if (given.sin6_family != (size == sizeof given ? AF_INET6 : AF_INET) || !ip ||
        given.sin6_scope_id != 0)
        return std::nullopt;
    return resolve(to_string(*ip).c_str(), std::to_string(ntohs(given.sin6_port)).c_str());
}

} // namespace

std::optional<weft_address> resolve(const char *node, const char *service)
{
    const std::string text = frontend::host_and_port(node, service ? service : "0");
    weft_address address;
    if (weft_address_parse(text.c_str(), &address) == WEFT_OK)
        return address;
    log_info(weft_last_error());
    return std::nullopt;
}

std::optional<weft_address> resolve_own(Format format, const char *service)
{
    const Result<std::string> ip = frontend::listening_ip(Parameters::read().interface);
    if (ip)
        return resolve(*ip == "::" && format != Format::weft && format != Format::ipv6
                           ? "0.0.0.0"
                           : ip->c_str(),
                       service);
    print_error("FI_WEFT_IFACE", ip.error().message);
    return std::nullopt;
}

std::size_t size_of_address(Format format, const void *bytes)
{
    if (format == Format::weft)
        return sizeof(weft_address);
    const bool is_ipv6 =
        format == Format::either_ip ? family_at(bytes) == AF_INET6 : format == Format::ipv6;
    return is_ipv6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in);
}

std::optional<weft_address> read_address(Format format, const void *bytes, std::size_t length)
{
    if (!bytes || length < sizeof(sockaddr_in) || length < size_of_address(format, bytes))
        return std::nullopt;
    return read_address(format, bytes);
}

std::optional<weft_address> read_address(Format format, const void *bytes)
{
    if (format != Format::weft)
        return read_socket_address(bytes, size_of_address(format, bytes));
    weft_address address;
    std::memcpy(&address, bytes, sizeof address);
    return wire::decode(address) ? std::optional(address) : std::nullopt;
}

Format format_for(Format format, const weft_address &address)
{
    if (format != Format::either_ip)
        return format;
    return decoded(address).ip.is_v4() ? Format::ipv4 : Format::ipv6;
}

int write_address(Format format, const weft_address &address, void *to, std::size_t *length)
{
    if (format == Format::weft)
        return copy_out(address, to, length);
    const Address place = decoded(address);
    if (format_for(format, address) == Format::ipv6)
        return copy_out(
            sockaddr_in6{AF_INET6, htons(place.port), 0, std::bit_cast<in6_addr>(place.ip), 0}, to,
            length);
    if (!place.ip.is_v4())
        return -FI_EADDRNOTAVAIL;
    return copy_out(sockaddr_in{AF_INET, htons(place.port), {htonl(place.ip.as_v4())}, {}}, to,
                    length);
}

std::uint32_t number_of(const weft_address &address)
{
    return static_cast<std::uint32_t>(decoded(address).context);
}

std::uint16_t port_of(const weft_address &address) { return decoded(address).port; }

std::string host_and_port_of(const weft_address &address)
{
    const Address place = decoded(address);
    return frontend::host_and_port(to_string(place.ip), std::to_string(place.port));
}

void *duplicate(const void *bytes, std::size_t length)
{
    void *copy = std::malloc(length);
    if (!copy)
        throw std::bad_alloc();
    return std::memcpy(copy, bytes, length);
}

bool store_address(Format format, const std::optional<weft_address> &address, void *&bytes,
                   std::size_t &length)
{
    weft_address written;
    std::size_t size = sizeof written;
    const bool fits = address && write_address(format, *address, &written, &size) == 0;
    std::free(std::exchange(bytes, fits ? duplicate(&written, size) : nullptr));
    length = fits ? size : 0;
    return fits;
}

int copy_out(const void *from, std::size_t size, void *to, std::size_t *length)
{
    const std::size_t fits = to ? std::min(size, *length) : 0;
    if (fits != 0)
        std::memcpy(to, from, fits);
    *length = size;
    return fits == size ? 0 : -FI_ETOOSMALL;
}

} // namespace weft::ofi
