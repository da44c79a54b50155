// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/port.hpp"

#include "ethdev/backlog.hpp"
#include "ethdev/kernel.hpp"
#include "ethdev/neighbours.hpp"
#include "ethdev/queue_io.hpp"
#include "runtime/log.hpp"

#include <bit>

namespace weft::ethdev {
namespace {

using net::Arrival;
using net::FourTuple;

const Log log("ethdev");

constexpr std::size_t longest_send = 64;
// The shortest receive ring among the drivers: net_af_packet's.
constexpr std::size_t queue_depth = 512;
constexpr unsigned icmp_per_tick = 4;
constexpr Duration review_period = std::chrono::milliseconds(100);

Received view_of(const rte_mbuf &packet)
{
    const std::uint64_t udp = packet.ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;
    return {.bytes = bytes_of(packet),
            .udp_verified =
                udp == RTE_MBUF_F_RX_L4_CKSUM_GOOD || udp == RTE_MBUF_F_RX_L4_CKSUM_NONE,
            .continues = packet.nb_segs > 1};
}

std::byte *start_of(rte_mbuf &packet) { return rte_pktmbuf_mtod(&packet, std::byte *); }

void set_length(rte_mbuf &packet, std::size_t length)
{
    packet.pkt_len = packet.data_len = static_cast<std::uint16_t>(length);
}

/// Frames that the port dropped. Corrupt and oversized datagrams go to the network transport's
/// counts.
struct Drops {
    std::uint64_t malformed = 0;
    std::uint64_t foreign = 0; ///< For another host, protocol or UDP port.
    std::uint64_t overrun = 0; ///< Handed to this worker faster than it polled.
};

class EthernetPort final : public net::Port {
public:
    EthernetPort(const Config &config, const link::Setup &setup, QueueIo queue_io,
                 Descriptor reservation)
        : queue_io_(std::move(queue_io)), facts_(queue_io_.pair().facts()),
          local_address_{facts_.mac, config.subnet, setup.address.port, facts_.mtu,
                         config.checksum || facts_.sees_unfinished_offloads},
          name_(config.port), attached_(config.attached), reservation_(std::move(reservation)),
          now_(setup.clock.now()), review_at_(now_ + review_period)
    {
    }

    ~EthernetPort() override
    {
        log.info("{} dropped {} malformed, {} foreign and {} overrunning frames", name_,
                 drops_.malformed, drops_.foreign, overruns());
        if (const WorkerQueue *worker_queue = queue_io_.worker_queue())
            log.info("{} queue {}{} flow rule, and got {} frames through its ring", name_,
                     facts_.queue, worker_queue->has_flow_rule() ? " had a" : " had no",
                     queue_io_.redirected_in);
    }

    Traits traits() const override
    {
        return {.ip = Ip::v4(local_address_.subnet.own),
                .port = local_address_.port,
                .queue_depth = queue_depth,
                .detects_corruption = !local_address_.relies_on_crc,
                .is_input_driven = attached_,
                .needs_single_datagrams = facts_.sees_unfinished_offloads,
                .driver = "ethdev"};
    }
    bool is_drained() const override { return backlog_.is_idle(); }

    Result<net::Route> route(const Ip &remote) override;
    std::size_t receive(std::span<Arrival> burst) override;
    std::size_t input(std::span<rte_mbuf *> packets) override;
    std::size_t send(const FourTuple &path, std::span<const net::Datagram> datagrams) override;
    void tick(Instant now) override;

    void report(StatsRow &row) const override
    {
        row.count("frames_malformed", drops_.malformed)
            .count("frames_foreign", drops_.foreign)
            .count("frames_overrun", overruns())
            .count("frames_redirected", queue_io_.redirected_in)
            .count("mbuf_shortages", mbuf_shortages_)
            .text("port", name_)
            .level("port_id", facts_.port_id)
            .level("queue", facts_.queue)
            .level("mtu", facts_.mtu);
    }

private:
    std::uint64_t overruns() const { return drops_.overrun + queue_io_.overruns; }
    void take_in(rte_mbuf &packet, Source source);
    Verdict examine(rte_mbuf &packet, Source source);
    void dispose_of(rte_mbuf &packet, Verdict verdict);
    void on_arp(const Arp &arp, Source source);
    bool ask_for(Ipv4 ip);
    void report_failure(const FourTuple &path, bool neighbour_is_silent);
    void note_lack_of_mbufs();
    std::size_t send_datagrams(const Mac &next_hop, const FourTuple &path,
                               std::span<const net::Datagram> datagrams);
    bool send_frame(auto &&write);
    bool is_other_worker(const FourTuple &path) const
    {
        return queue_io_.worker_queue() && path.remote.as_v4() == local_address_.subnet.own;
    }

    QueueIo queue_io_;
    QueuePair::Info facts_;
    LocalAddress local_address_;
    std::string name_;
    bool attached_;
    Descriptor reservation_;

    Instant now_; ///< As of the last tick.
    Instant review_at_;
    bool announced_ = false;
    bool doubts_link_ = false; ///< Something failed since the last review.
    bool link_was_down_ = false;
    bool lacks_mbufs_ = false; ///< Until the pool has some at a review.
    std::uint64_t mbuf_shortages_ = 0;
    unsigned icmp_allowance_ = icmp_per_tick;
    Drops drops_;

    RxBacklog backlog_;
    Neighbours neighbours_;
    HeldDatagrams held_;
};

Result<net::Route> EthernetPort::route(const Ip &remote)
{
    const Subnet &subnet = local_address_.subnet;
    if (!remote.is_v4() || !subnet.names_a_host(remote.as_v4()) ||
        (remote.as_v4() == subnet.own && !queue_io_.worker_queue()))
        return make_error(WEFT_ERR_UNREACHABLE,
                          "port {} reaches only other IPv4 hosts; give such an address, or add "
                          "--vdev=weft_shm0 or --vdev=weft_udp0",
                          name_);
    if (!subnet.next_hop(remote.as_v4()))
        return make_error(
            WEFT_ERR_UNREACHABLE, "it is outside the subnet {}/{} of port {}; give gateway=IP",
            to_string(Ip::v4(subnet.own & subnet.mask)), std::popcount(subnet.mask), name_);
    link_was_down_ = !queue_io_.pair().link_is_up();
    return net::Route{local_address_.longest_datagram()};
}

std::size_t EthernetPort::receive(std::span<Arrival> burst)
{
    backlog_.free_delivered();
    if (!attached_ && backlog_.size() < QueueIo::burst_size)
        queue_io_.receive([this](rte_mbuf &packet, Source source) { take_in(packet, source); });
    return backlog_.lend(burst);
}

void EthernetPort::take_in(rte_mbuf &packet, Source source)
{
    const Verdict verdict = examine(packet, source);
    if (verdict == Verdict::arrival) [[likely]]
        return;
    if (verdict == Verdict::arp && queue_io_.worker_queue() && source == Source::port)
        queue_io_.worker_queue()->broadcast_to_workers(packet);
    dispose_of(packet, verdict);
}

std::size_t EthernetPort::input(std::span<rte_mbuf *> packets)
{
    if (!attached_)
        return packets.size();
    std::size_t left = 0;
    for (rte_mbuf *packet : packets)
        if (examine(*packet, Source::port) != Verdict::arrival)
            packets[left++] = packet;
    return left;
}

/// Takes the packet if it is an arrival. ARP is only read: others on the port need it too.
Verdict EthernetPort::examine(rte_mbuf &packet, Source source)
{
    const Received frame = view_of(packet);
    Arrival arrival;
    const Verdict verdict = classify(frame, local_address_, arrival);
    if (verdict == Verdict::arp) [[unlikely]] {
        on_arp(read_arp(frame.bytes), source);
    } else if (verdict == Verdict::arrival && !backlog_.push(arrival, &packet)) [[unlikely]] {
        ++drops_.overrun;
        rte_pktmbuf_free(&packet);
    }
    return verdict;
}

void EthernetPort::dispose_of(rte_mbuf &packet, Verdict verdict)
{
    drops_.malformed += verdict == Verdict::malformed ? 1 : 0;
    drops_.foreign += verdict == Verdict::foreign || verdict == Verdict::closed_port ? 1 : 0;
    const bool wants_answer = verdict == Verdict::ping || verdict == Verdict::closed_port;
    // A kernel that shares the address answers these itself, and has ports of its own.
    if (wants_answer && !reservation_ && icmp_allowance_ > 0) {
        --icmp_allowance_;
        const auto write = verdict == Verdict::ping ? write_echo_reply : write_port_unreachable;
        send_frame([&](std::byte *out) { return write(out, local_address_, bytes_of(packet)); });
    }
    rte_pktmbuf_free(&packet);
}

void EthernetPort::on_arp(const Arp &arp, Source source)
{
    const Ipv4 own = local_address_.subnet.own;
    if (source == Source::port && arp.is_request && arp.target == own &&
        arp.sender_mac != local_address_.mac)
        send_frame([&](std::byte *out) {
            return write_arp(out, {false, local_address_.mac, own, arp.sender_mac, arp.sender});
        });
    if (!local_address_.subnet.is_neighbour(arp.sender))
        return;
    neighbours_.learn(arp.sender, arp.sender_mac, arp.target == own, now_);
    held_.release(arp.sender, now_, [&](const FourTuple &path, const net::Datagram &datagram) {
        send_datagrams(arp.sender_mac, path, {&datagram, 1});
    });
}

bool EthernetPort::ask_for(Ipv4 ip)
{
    return send_frame([&](std::byte *out) {
        return write_arp(out, {true, local_address_.mac, local_address_.subnet.own, {}, ip});
    });
}

std::size_t EthernetPort::send(const FourTuple &path, std::span<const net::Datagram> datagrams)
{
    const std::optional<Ipv4> next_hop = local_address_.subnet.next_hop(path.remote.as_v4());
    if (!next_hop || datagrams.empty()) [[unlikely]]
        return datagrams.size();
    if (is_other_worker(path)) [[unlikely]]
        return send_datagrams(local_address_.mac, path, datagrams);
    const Neighbours::Lookup neighbour = neighbours_.look_up(*next_hop, now_);
    if (neighbour.ask) [[unlikely]]
        ask_for(*next_hop);
    if (!neighbour.mac) [[unlikely]] {
        held_.hold(*next_hop, path, datagrams.back(), now_);
        report_failure(path, neighbour.silent);
        return datagrams.size();
    }
    const std::size_t taken = send_datagrams(*neighbour.mac, path, datagrams);
    if (taken == 0 || neighbour.silent) [[unlikely]]
        report_failure(path, neighbour.silent);
    return taken;
}

void EthernetPort::report_failure(const FourTuple &path, bool neighbour_is_silent)
{
    using enum Arrival::Kind;
    doubts_link_ = true;
    // Without mbufs nothing is asked or heard, so every neighbour seems silent.
    const Arrival::Kind cause = lacks_mbufs_ ? no_mbufs : host_unreachable;
    if (link_was_down_ || lacks_mbufs_ || neighbour_is_silent)
        backlog_.push({.bytes = {}, .path = path, .kind = link_was_down_ ? link_down : cause},
                      nullptr);
}

void EthernetPort::note_lack_of_mbufs()
{
    lacks_mbufs_ = true;
    ++mbuf_shortages_;
}

std::size_t EthernetPort::send_datagrams(const Mac &next_hop, const FourTuple &path,
                                         std::span<const net::Datagram> datagrams)
{
    const auto too_long = [this](const net::Datagram &one) {
        return one.size() > local_address_.longest_datagram();
    };
    if (too_long(datagrams.front())) [[unlikely]]
        return 1;
    datagrams = datagrams.first(std::min(datagrams.size(), longest_send));
    datagrams = {datagrams.begin(), std::ranges::find_if(datagrams, too_long)};

    std::array<rte_mbuf *, longest_send> packets;
    const auto count = static_cast<unsigned>(datagrams.size());
    if (rte_pktmbuf_alloc_bulk(facts_.pool, packets.data(), count) != 0) [[unlikely]] {
        note_lack_of_mbufs();
        return 0;
    }
    const bool stays_here = is_other_worker(path);
    const Checksums checksums = path.single_datagrams ? Checksums::ip_only
                                : stays_here          ? Checksums::software
                                                      : facts_.checksums;
    for (unsigned i = 0; i < count; ++i) {
        rte_mbuf &packet = *packets[i];
        set_length(packet, write_datagram(start_of(packet), local_address_, next_hop, path,
                                          datagrams[i], checksums));
        if (checksums == Checksums::offloaded) {
            packet.ol_flags = RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM | RTE_MBUF_F_TX_UDP_CKSUM;
            packet.l2_len = ethernet_header_size;
            packet.l3_len = ip_header_size;
        }
    }
    const std::span built = std::span(packets).first(count);
    if (!stays_here)
        return queue_io_.transmit(built);
    queue_io_.pass_to_worker(path.port, built);
    return count;
}

bool EthernetPort::send_frame(auto &&write)
{
    rte_mbuf *packet = rte_pktmbuf_alloc(facts_.pool);
    if (!packet) {
        note_lack_of_mbufs();
        return false;
    }
    set_length(*packet, write(start_of(*packet)));
    if (packet->data_len != 0)
        return queue_io_.transmit({&packet, 1}) == 1;
    rte_pktmbuf_free(packet);
    return false;
}

void EthernetPort::tick(Instant now)
{
    now_ = now;
    icmp_allowance_ = icmp_per_tick;
    if (WorkerQueue *worker_queue = queue_io_.worker_queue())
        worker_queue->tick(now);
    // Neighbours may have cached the MAC address of this address's last run (RFC 5227).
    if (!announced_)
        announced_ = ask_for(local_address_.subnet.own);
    if (now < review_at_)
        return;
    review_at_ = now + review_period;
    lacks_mbufs_ = lacks_mbufs_ && rte_mempool_avail_count(facts_.pool) < longest_send;
    queue_io_.pair().redial_if_down();
    if (std::exchange(doubts_link_, false) || link_was_down_)
        link_was_down_ = !queue_io_.pair().link_is_up();
}

} // namespace

Result<std::unique_ptr<net::Port>> open_port(const Config &config, const link::Setup &setup)
{
    const Ip own = Ip::v4(config.subnet.own);
    if (!setup.address.ip.is_any() && setup.address.ip != own)
        return make_error(WEFT_ERR_INVALID,
                          "cannot listen on {}: port {} has the address {}; use that, or 0.0.0.0",
                          to_string(setup.address.ip), config.port, to_string(own));
    Result<QueueIo> queue_io = QueueIo::open(config, setup);
    if (!queue_io)
        return queue_io.error();
    Result<Descriptor> reservation = queue_io->pair().facts().kernel_interface != 0
                                         ? reserve_udp_port(config.subnet.own, setup.address.port)
                                         : Descriptor();
    if (!reservation)
        return reservation.error();
    return std::unique_ptr<net::Port>(std::make_unique<EthernetPort>(
        config, setup, std::move(*queue_io), std::move(*reservation)));
}

} // namespace weft::ethdev
