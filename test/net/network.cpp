// SPDX-License-Identifier: BSD-3-Clause
#include "net/network.hpp"

namespace weft::test {

Host &Network::add(std::uint32_t number, HostOptions options)
{
    Host &host = hosts_.emplace_back(address(number), options.settings, *this);
    options.link.random = [this] { return random_(); };
    host.attach(net::make_link(open_port(host.address, options.mtu, options.detects_corruption),
                               host.setup(), options.link));
    return host;
}

void Network::kill(Host &host)
{
    const bool were_full = std::exchange(ports_full, true);
    hosts_.remove_if([&](const Host &each) { return &each == &host; });
    ports_full = were_full;
}

std::pair<Stream &, Stream &> Network::join(Host &connector, Host &listener)
{
    const std::size_t known = listener.streams.size();
    Stream &near = connector.connect(listener.address);
    near.send(1);
    run_until([&] { return near.finished(); });
    Stream &far = listener.streams.at(known);
    far.send(1);
    run_until([&] { return far.finished(); });
    run_for(2ms);
    return {near, far};
}

void Network::run_until(const std::function<bool()> &done, Duration limit,
                        std::source_location where)
{
    const Instant end = now_ + limit;
    while (!done() && now_ < end) {
        now_ += step;
        run_cross_traffic();
        // A drop-tail queue would favour whichever host is always polled first.
        if (hosts_.size() > 2)
            hosts_.splice(hosts_.end(), hosts_, hosts_.begin(),
                          std::next(hosts_.begin(), static_cast<long>(random_() % hosts_.size())));
        for (Host &host : hosts_)
            if (host.polling)
                host.poll();
    }
    require(done(), "it did not happen in time", where);
}

void Network::run_for(Duration duration)
{
    run_until([this, end = now_ + duration] { return now_ >= end; }, duration);
}

std::string Network::await_failure(const Stream &stream, Status status)
{
    run_until([&] { return stream.failure.has_value(); }, 11s);
    CHECK_EQ(stream.error().status, status);
    return stream.error().message;
}

void Network::record()
{
    filter = [this](const Datagram &datagram) {
        seen.push_back(datagram);
        return true;
    };
}

} // namespace weft::test
