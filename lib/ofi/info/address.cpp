// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/info/address.hpp"

#include "frontend/start.hpp"
#include "ofi/provider.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace weft::ofi {

std::optional<weft_address> resolve(const char *node, const char *service)
{
    const std::string text = frontend::host_and_port(node, service ? service : "0");
    weft_address address;
    if (weft_address_parse(text.c_str(), &address) == WEFT_OK)
        return address;
    log_info(weft_last_error());
    return std::nullopt;
}

std::optional<weft_address> resolve_own(const char *service)
{
    const Result<std::string> ip = frontend::listening_ip(Parameters::read().interface);
    if (ip)
        return resolve(ip->c_str(), service);
    print_error("FI_WEFT_IFACE", ip.error().message);
    return std::nullopt;
}

std::optional<weft_address> read_address(const void *bytes, std::size_t length)
{
    weft_address address;
    char text[WEFT_ADDRESS_TEXT];
    if (!bytes || length != sizeof address)
        return std::nullopt;
    std::memcpy(&address, bytes, sizeof address);
    return weft_address_format(&address, text) == WEFT_OK ? std::optional(address) : std::nullopt;
}

std::string to_text(const weft_address &address)
{
    char text[WEFT_ADDRESS_TEXT];
    return weft_address_format(&address, text) == WEFT_OK ? text : "(no address)";
}

void store_address(const std::optional<weft_address> &address, void *&bytes, std::size_t &length)
{
    // fi_freeinfo gives it to free().
    std::free(std::exchange(bytes, address ? std::malloc(sizeof *address) : nullptr));
    length = bytes ? sizeof *address : 0;
    if (address && !bytes)
        throw std::bad_alloc();
    if (address)
        std::memcpy(bytes, &*address, length);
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
