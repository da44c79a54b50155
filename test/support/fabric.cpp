// SPDX-License-Identifier: BSD-3-Clause
#include "support/fabric.hpp"

#include "support/test.hpp"

namespace weft::test {

using reliable::Arrival;

class Fabric::MemoryPort final : public reliable::Port {
public:
    MemoryPort(Fabric &fabric, const Address &own, std::size_t mtu, bool detects_corruption)
        : fabric_(fabric), own_(own), arriving_(fabric.arriving_[own]), mtu_(mtu),
          detects_corruption_(detects_corruption)
    {
    }
    ~MemoryPort() override { fabric_.arriving_.erase(own_); }

    Traits traits() const override { return {own_.ip, own_.port, 1024, detects_corruption_}; }
    Result<std::size_t> route(const Ip &) override { return mtu_; }

    std::size_t receive(std::span<Arrival> burst) override
    {
        lent_.clear();
        while (lent_.size() < burst.size() && !arriving_.empty() &&
               arriving_.begin()->first <= fabric_.now_) {
            const Datagram &next =
                lent_.emplace_back(std::move(arriving_.extract(arriving_.begin()).mapped()));
            burst[lent_.size() - 1] = {
                next.bytes, {next.from.ip, own_.ip, next.from.port}, next.kind, next.fits};
            fabric_.last_activity_ = fabric_.now_;
        }
        return lent_.size();
    }

    std::size_t send(const reliable::Path &path, std::span<const Bytes> datagrams) override
    {
        if (fabric_.ports_full)
            return 0;
        const Address to{.host = {}, .ip = path.remote, .port = path.port};
        for (const Bytes datagram : datagrams) {
            CHECK(datagram.size() <= mtu_ && to != own_);
            fabric_.carry({own_, to, {datagram.begin(), datagram.end()}});
        }
        return datagrams.size();
    }

private:
    Fabric &fabric_;
    Address own_;
    std::multimap<Instant, Datagram> &arriving_;
    std::size_t mtu_;
    bool detects_corruption_;
    std::vector<Datagram> lent_;
};

std::unique_ptr<reliable::Port> Fabric::open_port(const Address &at, std::size_t mtu,
                                                  bool detects_corruption)
{
    CHECK(!is_open(at));
    return std::make_unique<MemoryPort>(*this, at, mtu, detects_corruption);
}

Instant Fabric::next_arrival() const
{
    Instant first = Instant::max();
    for (const auto &[address, datagrams] : arriving_)
        if (const auto next = datagrams.upper_bound(now_); next != datagrams.end())
            first = std::min(first, next->first);
    return first;
}

void Fabric::bounce(const Datagram &datagram, Arrival::Kind kind, std::uint16_t fits)
{
    deliver({datagram.to, datagram.from, datagram.bytes, kind, fits}, now_ + delay);
}

void Fabric::carry(Datagram datagram)
{
    last_activity_ = now_;
    if ((filter && !filter(datagram)) || happens(loss))
        return;
    if (happens(corruption))
        datagram.bytes[random_() % datagram.bytes.size()] ^= std::byte{1} << random_() % 8;

    Instant &busy_until = busy_until_[datagram.to.ip];
    if (busy_until - now_ > bottleneck.queue * bottleneck.per_full_datagram)
        return;
    const auto length = static_cast<int>(datagram.bytes.size());
    busy_until =
        std::max(busy_until, now_) + bottleneck.per_full_datagram * length / int{full_datagram};

    const auto arrival = [&] {
        return busy_until + delay + jitter * static_cast<int>(random_() % 100) / 100;
    };
    if (happens(repeats))
        deliver(datagram, arrival());
    deliver(std::move(datagram), arrival());
}

void Fabric::deliver(Datagram datagram, Instant at)
{
    if (const auto port = arriving_.find(datagram.to); port != arriving_.end())
        port->second.emplace(at, std::move(datagram));
}

} // namespace weft::test
