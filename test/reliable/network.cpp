// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/network.hpp"

namespace weft::test {

using reliable::Arrival;

class Network::MemoryPort final : public reliable::Port {
public:
    MemoryPort(Network &network, const Address &own, const HostOptions &options)
        : network_(network), own_(own), mtu_(options.mtu),
          detects_corruption_(options.detects_corruption)
    {
    }

    Traits traits() const override { return {own_.ip, own_.port, 1024, detects_corruption_}; }
    Result<std::size_t> route(const Ip &) override { return mtu_; }

    std::size_t receive(std::span<Arrival> burst) override
    {
        auto &arriving = network_.inlets_[own_.ip].arriving;
        lent_.clear();
        while (lent_.size() < burst.size() && !arriving.empty() &&
               arriving.begin()->first <= network_.now_) {
            const Datagram &next =
                lent_.emplace_back(std::move(arriving.extract(arriving.begin()).mapped()));
            burst[lent_.size() - 1] = {
                next.bytes, {next.from.ip, own_.ip, next.from.port}, next.kind, next.fits};
        }
        return lent_.size();
    }

    std::size_t send(const reliable::Path &path, std::span<const Bytes> datagrams) override
    {
        if (network_.ports_full)
            return 0;
        const Address to{.host = {}, .ip = path.remote, .port = path.port};
        for (const Bytes datagram : datagrams) {
            CHECK(datagram.size() <= mtu_ && to.ip != own_.ip);
            network_.carry({own_, to, {datagram.begin(), datagram.end()}});
        }
        return datagrams.size();
    }

private:
    Network &network_;
    Address own_;
    std::size_t mtu_;
    bool detects_corruption_;
    std::vector<Datagram> lent_;
};

Host &Network::add(std::uint32_t number, HostOptions options)
{
    Host &host = hosts_.emplace_back(address(number), options.settings, *this);
    inlets_[host.address.ip] = {};
    options.link.random = [this] { return random_(); };
    host.attach(reliable::make_link(std::make_unique<MemoryPort>(*this, host.address, options),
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

void Network::bounce(const Datagram &datagram, Arrival::Kind kind, std::uint16_t fits)
{
    deliver({datagram.to, datagram.from, datagram.bytes, kind, fits}, now_ + delay);
}

void Network::carry(Datagram datagram)
{
    if ((filter && !filter(datagram)) || happens(loss))
        return;
    if (happens(corruption))
        datagram.bytes[random_() % datagram.bytes.size()] ^= std::byte{1} << random_() % 8;

    Instant &busy_until = inlets_[datagram.to.ip].busy_until;
    if (busy_until - now_ > bottleneck.queue * bottleneck.per_full_datagram)
        return;
    const auto length = static_cast<int>(datagram.bytes.size());
    busy_until = std::max(busy_until, now_) + bottleneck.per_full_datagram * length / 1472;

    const auto arrival = [&] {
        return busy_until + delay + jitter * static_cast<int>(random_() % 100) / 100;
    };
    if (happens(repeats))
        deliver(datagram, arrival());
    deliver(std::move(datagram), arrival());
}

void Network::deliver(Datagram datagram, Instant at)
{
    auto &arriving = inlets_[datagram.to.ip].arriving;
    arriving.emplace(at, std::move(datagram));
}

} // namespace weft::test
