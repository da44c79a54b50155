// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/address.hpp"

#include "runtime/descriptor.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/number.hpp"
#include "runtime/result.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <arpa/inet.h>
#include <netdb.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <memory>

namespace weft {
namespace {

constexpr std::size_t v4_offset = 12;

// FNV-1a: unlike std::hash, every build of Weft on a host agrees on it.
std::uint64_t stable_hash(std::string_view text)
{
    std::uint64_t hash = 0xcbf29ce484222325;
    for (const char letter : text)
        hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    return hash;
}

std::string boot_identity()
{
    std::string identity;
    std::ifstream file("/proc/sys/kernel/random/boot_id");
    if (!file)
        throw_if_shortage(errno);
    file.exceptions(std::ios::badbit);
    std::getline(file, identity);
    if (utsname names{}; identity.empty() && uname(&names) == 0)
        identity = names.nodename;
    return identity;
}

Error malformed(std::string_view text, std::string_view problem)
{
    return make_error(WEFT_ERR_INVALID,
                      "the address {} {}; write HOST:PORT, such as 127.0.0.1:7400 or [::1]:7400",
                      quote(text), problem);
}

Result<Ip> resolve_host(const std::string &host)
{
    if (host.find('%') != std::string::npos)
        return make_error(
            WEFT_ERR_INVALID,
            "the host {} has a zone, which an address cannot hold; give one that is not link-local",
            quote(host));
    addrinfo hints{};
    hints.ai_socktype = SOCK_DGRAM;
    addrinfo *found = nullptr;
    const int code = getaddrinfo(host.c_str(), nullptr, &hints, &found);
    if (code == EAI_MEMORY || code == EAI_SYSTEM)
        throw_if_shortage(code == EAI_MEMORY ? ENOMEM : errno);
    if (code != 0)
        return make_error(
            WEFT_ERR_INVALID,
            "cannot resolve the host name {}: {}; check the name, or give an IP address",
            quote(host), gai_strerror(code));
    const std::unique_ptr<addrinfo, void (*)(addrinfo *)> owner(found, freeaddrinfo);

    // IPv4 first, so that a listener and its peers agree on what a name with both kinds means.
    std::optional<Ip> chosen;
    for (const addrinfo *entry = found; entry; entry = entry->ai_next) {
        const std::optional<Ip> ip = Ip::from(*entry->ai_addr);
        if (ip && (!chosen || (ip->is_v4() && !chosen->is_v4())))
            chosen = ip;
    }
    if (!chosen)
        return make_error(WEFT_ERR_INVALID, "the host {} has no IP address; give one", quote(host));
    return *chosen;
}

/// Proves that the host lacks an IPv4 address. One of IPv6 is also refused while it is tentative.
bool refuses_to_bind(const Ip &ip)
{
    const sockaddr_in address{AF_INET, 0, {htonl(ip.as_v4())}, {}};
    const Descriptor trial = Descriptor::open(socket, AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    return trial &&
           bind(trial.get(), reinterpret_cast<const sockaddr *>(&address), sizeof address) != 0 &&
           errno == EADDRNOTAVAIL;
}

} // namespace

std::optional<Ip> Ip::from(const sockaddr &address)
{
    if (address.sa_family == AF_INET)
        return v4(ntohl(reinterpret_cast<const sockaddr_in &>(address).sin_addr.s_addr));
    if (address.sa_family != AF_INET6)
        return std::nullopt;
    Ip ip;
    std::memcpy(ip.bytes.data(), &reinterpret_cast<const sockaddr_in6 &>(address).sin6_addr,
                ip.bytes.size());
    return ip;
}

bool Ip::is_any() const { return *this == Ip{} || *this == v4(0); }

bool Ip::is_loopback() const
{
    if (is_v4())
        return bytes[v4_offset] == 127;
    return std::memcmp(bytes.data(), &in6addr_loopback, bytes.size()) == 0;
}

HostId HostId::current()
{
    struct stat space{};
    const ino_t inode = stat("/proc/thread-self/ns/net", &space) == 0 ? space.st_ino : 0;
    return std::bit_cast<HostId>(stable_hash(fmt::format("{} {}", boot_identity(), inode)));
}

void PackedIps::add(const Ip &ip)
{
    PackedIps grown = *this;
    ++(ip.is_v4() ? grown.v4_count : grown.v6_count);
    if (!grown.is_valid())
        return;
    if (ip.is_v4())
        std::copy(ip.bytes.begin() + v4_offset, ip.bytes.end(), &grown.bytes[4UL * v4_count]);
    else
        std::ranges::copy(ip.bytes, grown.bytes.end() - ip.bytes.size());
    *this = grown;
}

std::vector<Ip> PackedIps::all() const
{
    std::vector<Ip> ips(v4_count + v6_count, Ip::v4(0));
    for (std::size_t at = 0; at < v4_count; ++at)
        std::copy_n(&bytes[4 * at], 4, &ips[at].bytes[v4_offset]);
    if (v6_count != 0)
        std::copy(bytes.end() - sizeof(Ip), bytes.end(), ips.back().bytes.begin());
    return ips;
}

bool is_local(const Ip &ip)
{
    if (ip.is_any() || ip.is_loopback())
        return true;
    // This is asked for each peer, and listing hundreds of interfaces takes milliseconds.
    if (ip.is_v4() && refuses_to_bind(ip))
        return false;
    return std::ranges::count(interfaces(), ip, &Interface::ip) != 0;
}

Result<Address> resolve_address(std::string_view text)
{
    const std::size_t colon = text.rfind(':');
    if (colon == std::string_view::npos || text.ends_with(']'))
        return malformed(text, "has no port");
    std::string_view host = text.substr(0, colon);
    if (host.starts_with('[') && host.ends_with(']'))
        host = host.substr(1, host.size() - 2);
    else if (host.find(':') != std::string_view::npos)
        return malformed(text, "has more than one colon outside brackets");
    if (host.empty())
        return malformed(text, "has no host");

    const std::string_view numbers = text.substr(colon + 1);
    const std::size_t slash = numbers.find('/');
    const auto port = parse_number<std::uint16_t>(numbers.substr(0, slash));
    if (!port)
        return malformed(text, "needs a port from 0 to 65535");
    const auto context = parse_number<std::uint16_t>(
        slash == std::string_view::npos ? "0" : numbers.substr(slash + 1));
    if (!context)
        return malformed(text, "needs an endpoint number from 0 to 65535 after the slash");

    const Ip ip = WEFT_TRY(resolve_host(std::string(host)));
    return Address{is_local(ip) ? HostId::current() : HostId{}, ip, *port, EndpointIndex{*context}};
}

std::string to_string(const Ip &ip)
{
    char text[INET6_ADDRSTRLEN];
    return ip.is_v4() ? inet_ntop(AF_INET, &ip.bytes[v4_offset], text, sizeof text)
                      : inet_ntop(AF_INET6, ip.bytes.data(), text, sizeof text);
}

std::string to_string(const Address &address)
{
    const std::string ip = to_string(address.ip);
    const auto context = static_cast<std::uint16_t>(address.context);
    return fmt::format("{}:{}{}", address.ip.is_v4() ? ip : fmt::format("[{}]", ip), address.port,
                       context == 0 ? "" : fmt::format("/{}", context));
}

} // namespace weft
