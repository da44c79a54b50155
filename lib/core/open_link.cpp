// SPDX-License-Identifier: BSD-3-Clause
#include "core/open_link.hpp"

#include "core/endpoint.hpp"
#include "proto/failure.hpp"
#include "runtime/log.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

namespace weft::core {
namespace {

const Log handover_log("worker");

} // namespace

void add_reason(std::string &reasons, std::string_view driver, std::string_view why)
{
    reasons += fmt::format("{}{}: {}", reasons.empty() ? "" : "; ", driver, why);
}

void OpenLink::accepted(link::ChannelPtr channel, EndpointIndex local, const Address &remote)
{
    Address sender = remote;
    if (!sender.host.known() && !sender.is_behind_nat && is_local(sender.ip))
        sender.host = worker.runtime.host;
    if (Endpoint *endpoint = worker.endpoint(local))
        endpoint->connections.accept({std::move(channel), &device, worker.links.why_accepted()},
                                     sender);
}

void OpenLink::identified(link::Channel &channel, WorkerId id)
{
    worker.runtime.peers.identify(proto::Connection::of(channel).peer, id);
}

void OpenLink::located(link::Channel &channel, HostId host)
{
    worker.runtime.peers.locate(proto::Connection::of(channel).peer, host);
}

void OpenLink::claimed(EndpointIndex local, const Address &other_name)
{
    Endpoint *endpoint = worker.endpoint(local);
    if (std::optional<PeerId> known = worker.runtime.peers.find_unconfirmed(other_name);
        known && endpoint && !endpoint->connections.find(*known))
        endpoint->connections.connect(*known);
}

void OpenLink::paused(link::Channel &channel, bool is_paused)
{
    proto::Connection &connection = proto::Connection::of(channel);
    connection.set_paused(is_paused);
    connection.schedule_transmit();
}

void OpenLink::merged(link::Channel &duplicate, link::Channel &kept)
{
    ++worker.events;
    proto::Connection &gone = proto::Connection::of(duplicate);
    static_cast<Endpoint &>(gone.scope).connections.merge(gone, proto::Connection::of(kept));
}

void OpenLink::failed(link::Channel &channel, const Error &error)
{
    ++worker.events;
    proto::fail(proto::Connection::of(channel), error);
}

bool OpenLink::passed_on(link::Channel &channel, std::string_view why)
{
    proto::Connection &connection = proto::Connection::of(channel);
    std::string reasons;
    add_reason(reasons, device.driver, why);
    const Result<Address> remote = worker.runtime.peers.address_of(connection.peer);
    Result<OpenChannel> next =
        remote ? worker.links.connect(Endpoint::of(connection).number, *remote, &device)
               : remote.error();
    if (!next)
        return false;
    connection.use(std::move(next->channel), next->device->driver.c_str(),
                   next->device->thresholds);
    connection.why = worker.links.keep_reason(std::move(reasons));
    ++worker.events;
    return true;
}

void OpenLink::replaced(link::Channel &channel, link::ChannelPtr bootstrap, std::string_view why)
{
    proto::Connection &connection = proto::Connection::of(channel);
    const ConfiguredDevice &next = *device.bootstrap;
    if_memory_allows([&] { worker.monitor->note_handover(connection); });
    connection.use(std::move(bootstrap), next.driver.c_str(), next.thresholds);
    ++worker.events;
    if_memory_allows([&] {
        std::string reasons = connection.why;
        add_reason(reasons, device.driver, why);
        connection.why = worker.links.keep_reason(std::move(reasons));
        handover_log.info("{} is reached over {}; {}: {}",
                          to_string(*worker.runtime.peers.address_of(connection.peer)), next.driver,
                          device.driver, why);
    });
}

} // namespace weft::core
