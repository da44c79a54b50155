// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/sender.hpp"

#include "runtime/unwinding.hpp"

namespace weft::ethdev {
namespace {

/// A shorter tail is cheaper to copy than to give an mbuf of its own.
constexpr std::size_t shortest_loan = 1024;
/// A ring of jumbo frames leaves within this, even at 1 Gb/s.
constexpr auto longest_flush = std::chrono::milliseconds(100);

Offloads checksums_of(const SharedPort &port, bool is_v4)
{
    // ena offers it if its device has it for either family, and then refuses IPv6 packets.
    return {.ip = is_v4 && port.plan.has(RTE_ETH_TX_OFFLOAD_IPV4_CKSUM),
            .udp = port.plan.has(RTE_ETH_TX_OFFLOAD_UDP_CKSUM) &&
                   (is_v4 || port.nic.driver() != "net_ena")};
}

std::uint64_t flags_for(Offloads offloads, bool is_v4)
{
    if (!offloads.ip && !offloads.udp)
        return 0;
    return (is_v4 ? RTE_MBUF_F_TX_IPV4 : RTE_MBUF_F_TX_IPV6) |
           (offloads.ip ? RTE_MBUF_F_TX_IP_CKSUM : 0) |
           (offloads.udp ? RTE_MBUF_F_TX_UDP_CKSUM : 0);
}

std::size_t longest_train_of(const SharedPort &port, Offloads offloads, bool is_v4)
{
    if (!port.plan.has(RTE_ETH_TX_OFFLOAD_UDP_TSO) ||
        !port.plan.has(RTE_ETH_TX_OFFLOAD_MULTI_SEGS) || !offloads.udp || (is_v4 && !offloads.ip))
        return 1;
    // Each datagram may take two mbufs, and drivers that state no limit have one all the same.
    constexpr std::size_t most_segments = 30;
    return std::clamp<std::size_t>(port.nic.info.tx_desc_lim.nb_seg_max, 2, most_segments) / 2;
}

std::unique_ptr<Loans> loans_for(const QueueClaim &claim, const SharedPool &pool)
{
    const SharedPort &port = claim.port();
    if (!port.plan.has(RTE_ETH_TX_OFFLOAD_MULTI_SEGS))
        return nullptr;
    if (port.plan.can_map_memory)
        return std::make_unique<Loans>(pool, DmaMap::of(pool, port.plan.is_isolated
                                                                  ? claim.monitor()->device()
                                                                  : DmaDevice::vfio()));
    return port.nic.copies_at_once() ? std::make_unique<Loans>(pool, nullptr) : nullptr;
}

} // namespace

Sender::Sender(const QueueClaim &claim, QueueIo &queue_io, const SharedPool &pool)
    : claim_(claim), queue_io_(queue_io), local_(claim.address()), pool_(claim.queue().pool),
      headers_size_(static_cast<std::uint16_t>(local_.headers_size())),
      offloads_(checksums_of(claim.port(), local_.is_v4())),
      offload_flags_(flags_for(offloads_, local_.is_v4())),
      longest_train_(longest_train_of(claim.port(), offloads_, local_.is_v4())),
      loans_(loans_for(claim, pool))
{
}

Sender::~Sender()
{
    rte_pktmbuf_free_bulk(stock_.data(), static_cast<unsigned>(stocked_));
    // A driver that keeps mbufs even through a restart would free them into this later.
    if (!release_tails(true))
        std::ignore = loans_.release();
}

bool Sender::note_lack_of_mbufs()
{
    lacks_mbufs = true;
    ++mbuf_shortages;
    return false;
}

bool Sender::stock(std::size_t count)
{
    if (stocked_ >= count)
        return true;
    if (rte_pktmbuf_alloc_bulk(pool_, &stock_[stocked_], static_cast<unsigned>(count - stocked_)) !=
        0) [[unlikely]]
        return note_lack_of_mbufs();
    for (; stocked_ < count; ++stocked_)
        rooms_[stocked_] = {rte_pktmbuf_mtod_offset(stock_[stocked_], std::byte *, headers_size_),
                            local_.longest_datagram()};
    return true;
}

std::span<const MutableBytes> Sender::rooms(std::size_t count)
{
    count = std::min(count, batch_size);
    return std::span(rooms_).first(stock(count) ? count : 0);
}

std::size_t Sender::train_length(std::span<const net::Datagram> datagrams) const
{
    const std::size_t size = datagrams[0].size();
    if (size < net::min_datagram)
        return 1;
    const std::size_t most = std::min(
        {datagrams.size(), longest_train_, (std::size_t{UINT16_MAX} - headers_size_) / size});
    // Only the last may be shorter.
    std::size_t count = 1;
    while (count < most && datagrams[count - 1].size() == size && datagrams[count].size() <= size)
        ++count;
    return count;
}

rte_mbuf &Sender::fill(std::size_t at, const net::Datagram &datagram, bool may_lend)
{
    rte_mbuf &packet = *stock_[at];
    std::byte *room = rooms_[at].data();
    if (datagram.head.data() != room)
        copy_bytes(room, datagram.head.data(), datagram.head.size());
    packet.pkt_len = packet.data_len = static_cast<std::uint16_t>(headers_size_ + datagram.size());
    if (datagram.tail.empty())
        return packet;
    if (may_lend && loans_ && datagram.is_tail_lent && datagram.tail.size() >= shortest_loan) {
        rte_mbuf *tail = rte_pktmbuf_alloc(pool_);
        if (tail && loans_->attach(*tail, datagram.tail)) {
            bytes_not_copied += datagram.tail.size();
            packet.data_len = static_cast<std::uint16_t>(headers_size_ + datagram.head.size());
            packet.nb_segs = 2;
            return *(packet.next = tail);
        }
        rte_pktmbuf_free(tail);
    }
    copy_bytes(room + datagram.head.size(), datagram.tail.data(), datagram.tail.size());
    return packet;
}

std::size_t Sender::fill_train(std::size_t first, std::span<const net::Datagram> train)
{
    rte_mbuf &frame = *stock_[first];
    rte_mbuf *last = &fill(first, train[0], true);
    for (std::size_t at = 1; at < train.size(); ++at) {
        rte_mbuf &next = *stock_[first + at];
        last->next = &next;
        last = &fill(first + at, train[at], true);
        rte_pktmbuf_adj(&next, headers_size_);
        frame.pkt_len += next.pkt_len;
        frame.nb_segs = static_cast<std::uint16_t>(frame.nb_segs + std::exchange(next.nb_segs, 1));
    }
    frame.ol_flags = RTE_MBUF_F_TX_UDP_SEG;
    frame.tso_segsz = train[0].size() & UINT16_MAX;
    segmented += train.size();
    return frame.pkt_len - headers_size_;
}

std::size_t Sender::send(const Mac *next_hop, const net::FourTuple &path,
                         std::span<const net::Datagram> datagrams)
{
    const std::size_t count = std::min(datagrams.size(), batch_size);
    if (!stock(count)) [[unlikely]]
        return 0;
    // A driver that has refused one would refuse them all.
    const bool offloads =
        offload_flags_ != 0 && queue_io_.refused == 0 && next_hop && !path.single_datagrams;
    std::array<rte_mbuf *, batch_size> frames;
    std::array<std::uint8_t, batch_size + 1> firsts; // The datagram that each frame begins with.
    std::size_t built = 0;
    for (std::size_t at = 0; at < count; ++built) {
        const std::size_t train =
            offloads && longest_train_ > 1 ? train_length(datagrams.subspan(at, count - at)) : 1;
        std::size_t length = datagrams[at].size();
        if (train == 1)
            fill(at, datagrams[at], next_hop != nullptr);
        else
            length = fill_train(at, datagrams.subspan(at, train));
        rte_mbuf &frame = *stock_[at];
        write_headers(rte_pktmbuf_mtod(&frame, std::byte *), local_,
                      next_hop ? *next_hop : local_.mac, path, length, datagrams[at],
                      offloads ? offloads_ : Offloads{});
        if (offloads) {
            frame.ol_flags |= offload_flags_;
            frame.tx_offload |= rte_mbuf_tx_offload(local_.ethernet_size(), local_.ip_size(),
                                                    sizeof(UdpHeader), 0, 0, 0, 0);
        }
        frames[built] = &frame;
        firsts[built] = static_cast<std::uint8_t>(at);
        at += train;
    }
    firsts[built] = static_cast<std::uint8_t>(count);
    if (stocked_ -= count; stocked_ != 0) {
        std::copy_n(&stock_[count], stocked_, stock_.begin());
        std::copy_n(&rooms_[count], stocked_, rooms_.begin());
    }

    if (!next_hop) [[unlikely]] {
        queue_io_.pass_to_worker(path.port, {frames.data(), built});
        return count;
    }
    const std::size_t taken = firsts[queue_io_.transmit({frames.data(), built}, offloads)];
    stock(1); // The next packet then need not wait for its mbuf.
    return taken;
}

// Drivers free what they have sent only when more follows, and few can be asked to. So frames
// follow that are addressed to this port, which a switch drops.
bool Sender::release_tails(bool is_forced)
{
    if (!loans_ || !loans_->are_outstanding())
        return true;
    const auto write_filler = [this](std::byte *out) {
        constexpr std::size_t shortest_frame = RTE_ETHER_MIN_LEN - RTE_ETHER_CRC_LEN;
        std::memset(out, 0, shortest_frame);
        wire::Writer(out).put(EthernetHeader{local_.mac, local_.mac, ETHERTYPE_LOOPBACK});
        return shortest_frame;
    };
    const auto end = std::chrono::steady_clock::now() + longest_flush;
    while (loans_->are_outstanding() && claim_.port().state() == SharedPort::State::up &&
           std::chrono::steady_clock::now() < end)
        send_frame(write_filler);
    if (is_forced && loans_->are_outstanding())
        if_memory_allows([this] { claim_.monitor()->restart(); });
    return !loans_->are_outstanding();
}

void Sender::tick()
{
    lacks_mbufs = lacks_mbufs && rte_mempool_avail_count(pool_) < batch_size;
    if (loans_)
        loans_->tick();
}

} // namespace weft::ethdev
