// SPDX-License-Identifier: BSD-3-Clause
#include "support/fabric.hpp"

#include "support/test.hpp"

namespace weft::test {

using net::Arrival;

class Fabric::MemoryPort final : public net::Port {
public:
    MemoryPort(Fabric &fabric, const Address &own, std::size_t mtu, bool detects_corruption)
        : fabric_(fabric), own_(own), arriving_(fabric.arriving_[own]), mtu_(mtu),
          detects_corruption_(detects_corruption)
    {
    }
    ~MemoryPort() override { fabric_.arriving_.erase(own_); }

    Traits traits() const override
    {
        return {own_.ip, own_.port, fabric_.port_queue, detects_corruption_};
    }
    std::uint32_t overflows() const override { return overflows_; }

    std::vector<net::LocalIp> ips() const override
    {
        std::vector<net::LocalIp> all = {{own_.ip}};
        for (const auto &[second, first] : fabric_.second_ips)
            if (first == own_.ip)
                all.push_back({second, second.as_v4()});
        for (auto [at, end] = fabric_.false_claims.equal_range(own_.ip); at != end; ++at)
            all.push_back({at->second, at->second.as_v4()});
        return all;
    }
    bool has_changed() override
    {
        const std::size_t count = fabric_.second_ips.size() + fabric_.false_claims.size();
        return std::exchange(ip_count_, count) != count;
    }

    Result<net::Route> route(const Ip &remote) override
    {
        return net::Route{mtu_, source_for(remote)};
    }

    std::size_t receive(std::span<Arrival> burst) override
    {
        lent_.clear();
        drop_overflow();
        while (lent_.size() < burst.size() && !arriving_.empty() &&
               arriving_.begin()->first <= fabric_.now_) {
            const Datagram &next =
                lent_.emplace_back(std::move(arriving_.extract(arriving_.begin()).mapped()));
            burst[lent_.size() - 1] = {
                next.bytes,
                {next.from.ip, fabric_.second_ips.contains(next.to.ip) ? next.to.ip : own_.ip,
                 next.from.port},
                next.kind,
                next.is_marked,
                next.fits};
            fabric_.last_activity_ = fabric_.now_;
        }
        return lent_.size();
    }

    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams) override
    {
        if (fabric_.ports_full)
            return 0;
        const Address to{.host = {}, .ip = path.remote, .port = path.port};
        Address from{.host = {},
                     .ip = path.local.is_any() ? source_for(path.remote) : path.local,
                     .port = own_.port};
        if (const auto mapping = fabric_.nat.find(own_); mapping != fabric_.nat.end())
            from = mapping->second;
        from.port = static_cast<std::uint16_t>(from.port + 10000 * path.flow);
        for (const net::Datagram &datagram : datagrams) {
            CHECK(datagram.size() <= mtu_ && to != own_);
            std::vector bytes(datagram.head.begin(), datagram.head.end());
            bytes.insert(bytes.end(), datagram.tail.begin(), datagram.tail.end());
            fabric_.carry(
                {.from = from, .to = to, .bytes = std::move(bytes), .is_ecn_capable = path.ecn});
        }
        return datagrams.size();
    }

private:
    Ip source_for(const Ip &remote) const
    {
        for (const auto &[second, first] : fabric_.second_ips)
            if (first == own_.ip && second.as_v4() >> 8 == remote.as_v4() >> 8 &&
                first.as_v4() >> 8 != remote.as_v4() >> 8)
                return second;
        return own_.ip;
    }

    void drop_overflow()
    {
        // Only a host that has paused can have that many, and counting them is slow.
        if (fabric_.now_ - std::exchange(read_at_, fabric_.now_) < 500us)
            return;
        auto at = arriving_.begin();
        for (std::size_t kept = 0; at != arriving_.end() && at->first <= fabric_.now_; ++kept) {
            overflows_ += kept < fabric_.port_queue ? 0 : 1;
            at = kept < fabric_.port_queue ? std::next(at) : arriving_.erase(at);
        }
    }

    Instant read_at_;
    std::size_t ip_count_ = 0;
    std::uint32_t overflows_ = 0;
    Fabric &fabric_;
    Address own_;
    std::multimap<Instant, Datagram> &arriving_;
    std::size_t mtu_;
    bool detects_corruption_;
    std::vector<Datagram> lent_;
};

std::unique_ptr<net::Port> Fabric::open_port(const Address &at, std::size_t mtu,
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

bool Fabric::enqueue(const Bottleneck &narrow, const Policer &police, Queue &queue, Instant at,
                     std::size_t length)
{
    const auto time_for = [&](Duration per_full_datagram) {
        return per_full_datagram * static_cast<int>(length) / int{full_datagram};
    };
    if ((police.per_full_datagram != Duration{} &&
         queue.policed_until - at > police.bucket * police.per_full_datagram) ||
        (narrow.per_full_datagram != Duration{} &&
         queue.busy_until - at > narrow.queue * narrow.per_full_datagram))
        return false;
    queue.policed_until = std::max(queue.policed_until, at) + time_for(police.per_full_datagram);
    queue.busy_until = std::max(queue.busy_until, at) + time_for(narrow.per_full_datagram);
    return true;
}

std::optional<Address> Fabric::owner_of(Address address) const
{
    for (const auto &[inside, outside] : nat)
        if (outside == address)
            return inside;
    if (const auto second = second_ips.find(address.ip); second != second_ips.end())
        address.ip = second->second;
    return nat.contains(address) ? std::nullopt : std::optional(address);
}

void Fabric::run_cross_traffic()
{
    for (Queue *shared : shared_queues_) {
        Queue &queue = *shared;
        for (CrossTraffic &flow : queue.cross) {
            flow.advance(now_, [&](Instant at) {
                // Real flows are never in perfect step.
                const bool has_passed = enqueue(bottleneck, policer, queue, at, full_datagram);
                return std::pair(std::max(queue.busy_until, at) + 2 * delay +
                                     bottleneck.per_full_datagram *
                                         static_cast<int>(random_() % 200) / 100,
                                 has_passed);
            });
        }
    }
}

void Fabric::carry(Datagram datagram)
{
    last_activity_ = now_;
    if (filter && !filter(datagram))
        return;
    const auto special = towards.find(datagram.to.ip);
    const Conditions &way = special == towards.end() ? *this : special->second;
    if (happens(way.loss))
        return;
    if (happens(way.corruption))
        datagram.bytes[random_() % datagram.bytes.size()] ^= std::byte{1} << random_() % 8;
    Instant leaves_at = now_;
    if (flow_cap.per_full_datagram != Duration{}) {
        Queue &flow = flows_[{datagram.from, datagram.to.ip}];
        if (!enqueue(flow_cap, {}, flow, now_, datagram.bytes.size()))
            return;
        leaves_at = flow.busy_until;
    }
    const auto shared = shares_bottleneck.find(datagram.to.ip);
    Queue &queue =
        bottlenecks_[shared == shares_bottleneck.end() ? datagram.to.ip : shared->second];
    const Bottleneck &narrow = way.bottleneck;
    datagram.is_marked = datagram.is_ecn_capable && narrow.marks_above != 0 &&
                         queue.busy_until - now_ > narrow.marks_above * narrow.per_full_datagram;
    if (!enqueue(narrow, way.policer, queue, now_, datagram.bytes.size()))
        return;
    leaves_at = std::max(leaves_at, queue.busy_until);
    const auto arrival = [&] {
        return leaves_at + way.delay + way.jitter * static_cast<int>(random_() % 100) / 100;
    };
    if (happens(way.repeats))
        deliver(datagram, arrival());
    deliver(std::move(datagram), arrival());
}

void Fabric::deliver(Datagram datagram, Instant at)
{
    const std::optional<Address> owner = owner_of(datagram.to);
    if (const auto port = owner ? arriving_.find(*owner) : arriving_.end(); port != arriving_.end())
        port->second.emplace(at, std::move(datagram));
}

} // namespace weft::test
