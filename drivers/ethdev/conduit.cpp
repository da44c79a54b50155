// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/conduit.hpp"

namespace weft::ethdev {

Result<Conduit> Conduit::open(const Config &config, const link::Setup &setup)
{
    Result<std::unique_ptr<QueuePair>> pair =
        QueuePair::claim(config, setup.placement, setup.launch_nodes);
    if (!pair)
        return pair.error();
    const QueuePair::Facts &facts = (*pair)->facts();
    Result<std::unique_ptr<Seat>> seat =
        facts.switchboard
            ? Seat::take(*facts.switchboard, facts.queue, config.subnet.own, setup.address.port)
            : std::unique_ptr<Seat>();
    if (!seat)
        return seat.error();
    return Conduit(std::move(*pair), std::move(*seat), setup.address.port);
}

bool Conduit::pass_on(rte_mbuf &packet)
{
    const std::uint16_t addressee = addressee_of(bytes_of(packet));
    if (addressee == udp_port_)
        return false;
    const Seat::Passing passing = seat_->pass_on(addressee, packet);
    if (passing == Seat::Passing::no_room) {
        ++overruns;
        rte_pktmbuf_free(&packet);
    }
    return passing != Seat::Passing::no_worker;
}

std::size_t Conduit::transmit(std::span<rte_mbuf *> packets)
{
    const QueuePair::Facts &facts = pair_->facts();
    const auto count = static_cast<std::uint16_t>(packets.size());
    std::size_t sent = 0;
    if (seat_)
        sent = seat_->transmit(packets);
    else if (pair_->started())
        sent = rte_eth_tx_burst(facts.port_id, facts.queue, packets.data(), count);
    for (rte_mbuf *packet : packets.subspan(sent))
        rte_pktmbuf_free(packet);
    return sent;
}

void Conduit::pass_to_worker(std::uint16_t udp_port, std::span<rte_mbuf *> packets)
{
    for (rte_mbuf *packet : packets)
        if (seat_->pass_on(udp_port, *packet) != Seat::Passing::done)
            rte_pktmbuf_free(packet);
}

} // namespace weft::ethdev
