// SPDX-License-Identifier: BSD-3-Clause
#include "shm/folder.hpp"

#include "runtime/host.hpp"
#include "runtime/interfaces.hpp"
#include "runtime/text.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>

namespace weft::shm {
namespace {

using HostBytes = std::array<std::uint8_t, sizeof(HostId)>;

std::string to_hex(const HostId &host)
{
    std::string text;
    for (const std::uint8_t each : std::bit_cast<HostBytes>(host))
        text += fmt::format("{:02x}", each);
    return text;
}

/// Not known, unless to_hex() gives that text.
HostId host_from_hex(std::string_view text)
{
    HostBytes bytes{};
    for (std::size_t at = 0; at < std::min(bytes.size(), text.size() / 2); ++at)
        std::from_chars(text.data() + 2 * at, text.data() + 2 * at + 2, bytes[at], 16);
    const auto host = std::bit_cast<HostId>(bytes);
    return to_hex(host) == text ? host : HostId{};
}

/// File names, up to the host.
std::string worker_stem(std::uint16_t port) { return fmt::format("{}@", port); }
std::string ip_stem(const Ip &ip, std::uint16_t port)
{
    return fmt::format("{}:{}@", to_string(ip), port);
}

/// Those by which another namespace can name a worker that listens on `listening`.
std::vector<Ip> public_ips(const Ip &listening)
{
    std::vector<Ip> ips;
    const auto add = [&](const Ip &ip) {
        if (!ip.is_loopback() && !ip.is_link_local() && std::ranges::count(ips, ip) == 0 &&
            ips.size() < Origin::max_ips)
            ips.push_back(ip);
    };
    if (listening.is_any())
        for (const Interface &each : interfaces())
            add(each.ip);
    else
        add(listening);
    return ips;
}

/// A user namespace shows every user that it does not map as one and the same, usually nobody.
bool strangers_look_like_us()
{
    if (geteuid() != read_number_file("/proc/sys/kernel/overflowuid").value_or(65534))
        return false;
    std::ifstream map("/proc/self/uid_map");
    std::uint64_t inside = 0, outside = 0, count = 0;
    map >> inside >> outside >> count;
    return map.is_open() && count != UINT32_MAX;
}

bool is_shortage(int code) { return code == EMFILE || code == ENFILE || code == ENOMEM; }

Error unusable_folder(const std::string &name, int code, std::string_view remedy)
{
    if (is_shortage(code))
        return system_error(fmt::format("use the folder {}", name), code);
    return make_error(WEFT_ERR_INVALID, "cannot use {} for the dir of weft_shm0: {}; {}", name,
                      std::generic_category().message(code), remedy);
}

} // namespace

Folder::Folder(std::string name, Descriptor descriptor)
    : name_(std::move(name)), descriptor_(std::move(descriptor)),
      prefix_(fmt::format("/proc/thread-self/fd/{}/", descriptor_.get()))
{
}

Result<Folder> Folder::open(const std::string &path)
{
    constexpr std::string_view remedy = "give a folder that exists, and that this user may read "
                                        "and write";
    std::string name = quote(path);
    if (strangers_look_like_us())
        return make_error(WEFT_ERR_INVALID,
                          "cannot use {} for the dir of weft_shm0: in this user namespace, "
                          "strangers look like this side's user {}; run as another user",
                          name, geteuid());
    Descriptor opened = Descriptor::open(::open, path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (!opened)
        return unusable_folder(name, errno, remedy);
    Folder folder(std::move(name), std::move(opened));
    if (faccessat(AT_FDCWD, folder.prefix_.c_str(), W_OK | X_OK, AT_EACCESS) != 0)
        return unusable_folder(folder.name_, errno, errno == ENOENT ? "mount /proc" : remedy);
    return folder;
}

Result<BoundSocket> Folder::bind_file(const std::string &path) const
{
    std::string kept = path; // Nothing may throw between making the file and adopting it.
    if (probe_socket(path) == ECONNREFUSED) // A worker was killed, and left it.
        unlink(path.c_str());
    Descriptor bound = bind_at(path);
    if (!bound && errno == EADDRINUSE)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "the file {} in {} is another worker's or another user's; remove it if "
                          "that worker has gone, or choose another port",
                          path.substr(prefix_.size()), name_);
    if (!bound)
        return unusable_folder(name_, errno, "give a folder that has room for Unix sockets");
    // Anyone may call, as on an abstract socket. The hello decides who gets in.
    fchmodat(AT_FDCWD, path.c_str(), DEFFILEMODE, AT_SYMLINK_NOFOLLOW);
    return BoundSocket(std::move(bound), std::move(kept));
}

Result<> Folder::publish(const Address &own)
{
    origin_ = {own.host, public_ips(own.ip)};
    const std::string host = to_hex(own.host);
    files_.push_back(WEFT_TRY(bind_file(prefix_ + worker_stem(own.port) + host)));
    for (const Ip &ip : origin_.ips)
        files_.push_back(WEFT_TRY(bind_file(prefix_ + ip_stem(ip, own.port) + host)));
    return {};
}

Result<BoundSocket> Folder::bind_listener(const Address &own, bool keyed) const
{
    return bind_file(listener_path(own, keyed));
}

std::string Folder::listener_path(const Address &at, bool keyed) const
{
    return fmt::format("{}{}.{}{}@{}", prefix_, at.port, static_cast<std::uint16_t>(at.context),
                       keyed ? ".keyed" : "", to_hex(at.host));
}

Result<bool> Folder::is_live(const std::string &file) const
{
    const int code = probe_socket(prefix_ + file);
    if (is_shortage(code))
        return system_error("look for a local peer", code);
    return code == 0;
}

Result<HostId> Folder::find(const Address &remote) const
{
    if (remote.host.known())
        return WEFT_TRY(is_live(worker_stem(remote.port) + to_hex(remote.host))) ? remote.host
                                                                                 : HostId{};

    const std::string stem = ip_stem(remote.ip, remote.port);
    HostId found;
    std::error_code error;
    for (std::filesystem::directory_iterator at(prefix_, error), end; at != end;
         at.increment(error)) {
        const std::string file = at->path().filename();
        const HostId host =
            file.starts_with(stem) ? host_from_hex(file.substr(stem.size())) : HostId{};
        if (!host.known() || host == origin_.host || host == found || !WEFT_TRY(is_live(file)))
            continue;
        if (std::exchange(found, host).known())
            return make_error(WEFT_ERR_UNREACHABLE,
                              "several workers in {} have that IP and port; give them different "
                              "ports, or pass on what weft_endpoint_address returns",
                              name_);
    }
    if (is_shortage(error.value()))
        return system_error("look for a local peer", error.value());
    return found;
}

} // namespace weft::shm
