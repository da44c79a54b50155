// SPDX-License-Identifier: BSD-3-Clause
#include "sim/simulation.hpp"

#include "api/entry.hpp"
#include "net/link.hpp"
#include "support/fabric.hpp"

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>

namespace weft::sim {
namespace {

struct Device final : link::Device {
    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        return opener(setup);
    }
    std::function<Result<std::unique_ptr<link::Link>>(const link::Setup &)> opener;
};

const link::Registration registration({
    .name = "sim",
    .by_default = link::Driver::Default::never,
    .rank = 100,
    .thresholds = net::default_thresholds,
    .configure = [](Devargs &) -> std::unique_ptr<link::Device> {
        return std::make_unique<Device>();
    },
});

void print(const test::Datagram &datagram, Instant now)
{
    std::printf("%.6f %s > %s type %02x, %zu bytes",
                std::chrono::duration<double>(now.time_since_epoch()).count(),
                to_string(datagram.from).c_str(), to_string(datagram.to).c_str(),
                static_cast<unsigned>(datagram.type()), datagram.bytes.size());
    if (const auto greeting = wire::decode_greeting(datagram.bytes))
        std::printf(", to %" PRIx64 ", from %" PRIx64,
                    static_cast<std::uint64_t>(greeting->receiver),
                    static_cast<std::uint64_t>(greeting->sender));
    else if (const auto header = wire::decode_header(datagram.bytes))
        std::printf(", to %" PRIx64 ", path %u, number %u",
                    static_cast<std::uint64_t>(header->connection), header->path, header->number);
    std::puts("");
}

constexpr std::uint32_t further_links = 1 << 16;

unsigned link_of(const Ip &ip)
{
    return (ip.as_v4() & further_links) == 0 ? 0 : ip.as_v4() >> 8 & 0xff;
}

Ip ip_of(HostNumber host)
{
    constexpr std::uint32_t first = 198U << 24 | 18U << 16 | 1U;
    return Ip::v4(first + static_cast<std::uint32_t>(host));
}

} // namespace

class Simulation::Network final : public test::Fabric {
public:
    Network(Simulation &owner, std::uint64_t seed) : Fabric(seed), owner_(owner)
    {
        filter = [this](const test::Datagram &datagram) { return lets_pass(datagram); };
    }

    // Time passes only while a caller sleeps, so one that spins would never end.
    Instant now() const override
    {
        constexpr std::size_t most_looks = 10'000'000;
        if (++looks_ > most_looks) {
            std::fputs("\nA call spins, although only time can bring it work.\n", stderr);
            std::abort();
        }
        return now_;
    }

    Duration spin_time() const override { return {}; }
    void sleep(std::span<pollfd> /*descriptors*/, Instant until) const override
    {
        while (now_ < until)
            owner_.let_others_run();
    }

    // Strides grow with the silence: a timeout costs little, and a timer is a quarter late at most.
    void advance(Duration least)
    {
        looks_ = 0;
        const Duration stride = std::min<Duration>((now_ - last_activity_) / 4, 1ms);
        now_ += stride <= least ? least : std::clamp(next_arrival() - now_, least, stride);
        run_cross_traffic();
    }

    Result<std::unique_ptr<link::Link>> open_link(const link::Setup &setup,
                                                  const PortOptions &options)
    {
        const Address at{.host = {}, .ip = setup.address.ip, .port = setup.address.port};
        if (is_open(at))
            return Error{WEFT_ERR_ADDRESS_IN_USE, to_string(at) + " is taken"};
        return std::unique_ptr<link::Link>(
            net::make_link(open_port(at, options.mtu, corruption == 0), setup,
                           {.encrypts = options.encrypts,
                            .key_lifetime = options.key_lifetime,
                            .random = [this] { return random_(); },
                            .first_sequence = options.first_sequence}));
    }

    std::uint64_t draw() { return random_(); }

private:
    bool lets_pass(const test::Datagram &datagram)
    {
        owner_.trace(datagram.to.ip.as_v4());
        owner_.trace(std::hash<std::string_view>()(
            {reinterpret_cast<const char *>(datagram.bytes.data()), datagram.bytes.size()}));

        if (prints_)
            print(datagram, now_);

        const auto stops_it = [&](const Partition &cut) {
            return cut.from <= now_ && now_ < cut.until &&
                   ((cut.inbound && ip_of(cut.host) == datagram.to.ip) ||
                    (cut.outbound && ip_of(cut.host) == datagram.from.ip));
        };
        const auto is_out = [&](const Outage &out) {
            return out.from <= now_ && now_ < out.until && out.link == link_of(datagram.to.ip) &&
                   (datagram.from.ip < datagram.to.ip ? out.upwards : out.downwards);
        };
        if (std::ranges::any_of(owner_.partitions, stops_it) ||
            std::ranges::any_of(owner_.outages, is_out))
            return false;
        if (owner_.bounces && !is_open(datagram.to))
            bounce(datagram, net::Arrival::Kind::port_unreachable);
        if (happens(owner_.stragglers))
            inject(datagram, delay + 50us * static_cast<int>(random_() % 1000));
        return true;
    }

    Simulation &owner_;
    mutable std::size_t looks_ = 0; ///< At the clock, since it last moved.
    const bool prints_ = std::getenv("WEFT_SIM_PRINT") != nullptr;
};

Simulation::Simulation(std::uint64_t seed)
    : network_(std::make_unique<Network>(*this, seed)), conditions(*network_), fabric(*network_)
{
}

Simulation::~Simulation() = default;

Ip Simulation::address(HostNumber host, unsigned link)
{
    return Ip::v4(ip_of(host).as_v4() + (link == 0 ? 0 : further_links + (link << 8)));
}
std::string Simulation::ip(HostNumber host) { return to_string(ip_of(host)); }

void Simulation::adopt(weft_runtime *runtime, const PortOptions &options)
{
    core::Runtime &inside = core::unwrap(runtime);
    inside.clock = network_.get();
    inside.random = [this] { return network_->draw(); };
    // Thousands of pools would each take a whole hugepage.
    inside.settings.hugepages = false;
    dynamic_cast<Device &>(*inside.devices.front().device).opener =
        [this, options](const link::Setup &setup) { return network_->open_link(setup, options); };
}

Instant Simulation::now() const { return network_->now(); }

void Simulation::advance() { network_->advance(grain); }

void Simulation::trace(std::uint64_t event)
{
    for (const auto word : {event, static_cast<std::uint64_t>(now().time_since_epoch().count())})
        trace_hash_ = std::rotl(trace_hash_ ^ word, 29) * 0x9e3779b97f4a7c15;
}

void Simulation::wait_beside(const std::function<void()> &call, const std::function<void()> &poll)
{
    auto outer = std::exchange(poll_others_, poll);
    call();
    poll_others_ = std::move(outer);
    if (failure_beside_)
        std::rethrow_exception(std::exchange(failure_beside_, nullptr));
}

void Simulation::let_others_run()
{
    // A copy, since `poll` may begin another wait. A failed check must not unwind the C ABI.
    try {
        if (const auto poll = poll_others_; poll && !failure_beside_)
            poll();
    } catch (...) {
        failure_beside_ = std::current_exception();
    }
    advance();
}

} // namespace weft::sim
