// SPDX-License-Identifier: BSD-3-Clause
// Which namespace an address leads to, and which addresses are one peer's.
#include "runtime/host.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"
#include "shm/link.hpp"

namespace weft::shm {
namespace {

/// Connecting to find out would disturb the program.
bool has_tcp_listener(std::uint16_t port)
{
    // As in proc_net(5): "0: 0100007F:1CE8 00000000:0000 0A", where 0A is the state LISTEN.
    for (const auto &[file, digits] : {std::pair{"tcp", 8}, {"tcp6", 32}})
        if (read_text_file(fmt::format("/proc/thread-self/net/{}", file))
                .find(fmt::format(":{:04X} {:0{}}:0000 0A", port, 0, digits)) != std::string::npos)
            return true;
    return false;
}

} // namespace

Result<Address> Link::locate(Address remote) const
{
    const link::Setup &setup = identity_.setup;
    const Folder *folder = identity_.folder.get();
    if (remote.host == setup.address.host)
        return remote;
    if (!folder || remote.is_behind_nat)
        return Error{WEFT_ERR_UNREACHABLE,
                     "it is on another host, or in another network namespace"};
    if (is_claiming_ && !remote.host.known())
        return remote;
    if (const HostId found = WEFT_TRY(folder->find(remote)); found.known())
        remote.host = found;
    else if (!setup.is_only_link)
        return make_error(WEFT_ERR_UNREACHABLE,
                          "it is neither in this network namespace nor in the folder {}",
                          folder->name());
    return remote;
}

// As with `ssh -L`, a local port may lead to a worker on another host.
bool Link::pass_on_if_forwarded(ShmChannel &connection, Instant now)
{
    if (now < connection.next_forward_check)
        return false;
    connection.next_forward_check = now + forward_check_interval;
    return has_tcp_listener(connection.remote.port) &&
           identity_.setup.events.passed_on(
               connection, "no local worker has that port, but a program listens there for TCP");
}

ShmChannel *Link::enlist(ShmChannel &connection)
{
    if (!connection.remote.host.known())
        return nullptr;
    ShmChannel *&first = connections_[pair(connection.local, connection.remote)];
    if (!first || !connection.is_foreign())
        first = &connection;
    return first;
}

void Link::claim_addresses(EndpointIndex local, const Hello &hello)
{
    const std::vector<Ip> &ips = hello.origin.ips;
    if (ips.empty() || connections_.contains(pair(local, hello.from)))
        return;
    // The caller may have left the folder by now, so its hello stands in for its files.
    is_claiming_ = true;
    const ScopeGuard done([this] { is_claiming_ = false; });
    for (Address other = hello.from; const Ip &ip : ips) {
        other.ip = ip;
        identity_.setup.events.claimed(local, other);
    }
    for (ShmChannel &connection : dialling_) {
        Address &remote = connection.remote;
        if (connection.local == local && !remote.host.known() && remote.port == hello.from.port &&
            remote.context == hello.from.context && std::ranges::count(ips, remote.ip) != 0) {
            remote.host = hello.from.host;
            enlist(connection);
        }
    }
}

} // namespace weft::shm
