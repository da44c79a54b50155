// SPDX-License-Identifier: BSD-3-Clause
#include "network.hpp"

#include "reliable/link.hpp"

namespace weft::fuzz {
namespace {

using reliable::Arrival;
using wire::PacketHeader;
using wire::PacketType;

Party other_than(Party party) { return party == victim ? liar : victim; }

Arrival arrival_from(Party party)
{
    return {{}, {Network::ip_of(party), Network::ip_of(other_than(party)), Network::port}};
}

void mend_checksum(MutableBytes datagram)
{
    if (datagram.size() >= sizeof(wire::DatagramHeader))
        wire::write_checksum(datagram);
}

} // namespace

class Network::MemoryPort final : public reliable::Port {
public:
    MemoryPort(Network &network, Party party, bool detects_corruption)
        : network_(network), party_(party), detects_corruption_(detects_corruption)
    {
    }

    Traits traits() const override { return {ip_of(party_), port, 256, detects_corruption_}; }
    Result<std::size_t> route(const Ip & /*remote*/) override { return network_.mtu_; }

    std::size_t receive(std::span<Arrival> burst) override
    {
        lent_.clear();
        for (std::deque<Datagram> &arriving = network_.ends_[party_].arriving;
             !arriving.empty() && lent_.size() < burst.size(); arriving.pop_front()) {
            Arrival &next = burst[lent_.size()] = arriving.front().arrival;
            next.bytes = lent_.emplace_back(arriving.front().bytes); // A copy has no spare room.
        }
        return lent_.size();
    }

    std::size_t send(const reliable::Path &path, std::span<const Bytes> datagrams) override
    {
        if (std::exchange(network_.ends_[party_].is_full, false))
            return 0;
        for (const Bytes datagram : datagrams) {
            EXPECT(datagram.size() <= network_.mtu_);
            if (path.remote == ip_of(other_than(party_)) && path.port == port)
                network_.carry(party_, {{datagram.begin(), datagram.end()}, arrival_from(party_)});
        }
        return datagrams.size();
    }

private:
    Network &network_;
    Party party_;
    bool detects_corruption_;
    std::vector<std::vector<std::byte>> lent_;
};

class Network::MemoryDevice final : public link::Device {
public:
    MemoryDevice(Network &network, const MemoryPort &model) : network_(network), port_(model) {}

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        network_.key_ = setup.settings.job_key;
        return std::unique_ptr<link::Link>(
            reliable::make_link(std::make_unique<MemoryPort>(port_), setup,
                                {.random = [this] { return network_.random_ += 0x100000001; }}));
    }

private:
    Network &network_;
    MemoryPort port_;
};

std::unique_ptr<link::Device> Network::device(Party party, bool detects_corruption)
{
    return std::make_unique<MemoryDevice>(*this, MemoryPort(*this, party, detects_corruption));
}

void Network::begin(unsigned choice)
{
    constexpr std::size_t mtus[] = {1472, reliable::min_datagram, 4000, reliable::max_datagram};
    mtu_ = mtus[choice % 4];
    random_ = (choice & 4) != 0 ? 0x7ffffff0fffffff0 : 1; // The former wraps soon.
    ends_ = {};
    offer_mask_ = {};
    was_tampered_with = false;
}

void Network::carry(Party from, Datagram datagram)
{
    End &sender = ends_[from];
    if (const auto header = wire::decode_header(datagram.bytes);
        header && header->type != PacketType::reset)
        sender.last_header = *header;
    if (offer_mask_ != decltype(offer_mask_){} && wire::is_greeting(datagram.bytes))
        prove_anew(from, datagram.bytes);
    if (const auto greeting = wire::decode_greeting(datagram.bytes); greeting && from == victim)
        sender.offer = greeting->offer;
    sender.last_sent = datagram;
    ends_[other_than(from)].arriving.push_back(std::move(datagram));
}

void Network::prove_anew(Party from, MutableBytes datagram)
{
    auto greeting = wire::decode_greeting(datagram).value();
    if (from == liar) {
        ends_[liar].offer = greeting.offer;
        const MutableBytes offer = std::as_writable_bytes(std::span(&greeting.offer, 1));
        std::ranges::transform(offer, offer_mask_, offer.begin(), std::bit_xor());
    }
    if (greeting.type == PacketType::join)
        greeting.proof = key_.prove(join_statement(greeting.offer, greeting.cookie));
    if (greeting.type == PacketType::welcome)
        greeting.proof =
            key_.prove(welcome_statement(greeting.offer, ends_[other_than(from)].offer));
    wire::Writer(datagram.data()).put(greeting);
    mend_checksum(datagram);
}

Network::Datagram &Network::choose(Input &input)
{
    was_tampered_with = true;
    std::deque<Datagram> &arriving = ends_[victim].arriving;
    if (arriving.empty())
        arriving.push_back({ends_[liar].last_sent.bytes, arrival_from(liar)});
    return arriving[input.get() % arriving.size()];
}

void Network::damage(Input &input)
{
    const MutableBytes datagram = choose(input).bytes;
    input.damage(datagram);
    if (input.get() != 255)
        mend_checksum(datagram);
}

void Network::forge(Input &input)
{
    was_tampered_with = true;
    PacketHeader header = ends_[liar].last_header;
    const unsigned choice = input.get();
    header.type = PacketType(unsigned(PacketType::data) + choice / 8 % 5);
    header.flags ^= static_cast<std::uint8_t>(choice % 8);
    header.piece = input.get();
    header.pieces = input.get();
    for (std::uint32_t *field : {&header.number, &header.receipt.next, &header.receipt.bitmap})
        *field += static_cast<std::uint32_t>(input.number());
    for (std::uint16_t *field : {&header.receipt.echo, &header.receipt.serial})
        *field += static_cast<std::uint16_t>(input.number());

    const std::size_t length = input.number() % (reliable::max_datagram + 1);
    std::vector datagram(sizeof header + length, input.get<std::byte>());
    wire::Writer(datagram.data()).put(header);
    mend_checksum(datagram);
    ends_[victim].arriving.push_back({std::move(datagram), arrival_from(liar)});
}

void Network::mishandle(Input &input)
{
    std::deque<Datagram> &arriving = ends_[victim].arriving;
    switch (input.get() % 8) {
    case 0:
        choose(input) = {{}, {.bytes = {}, .path = {}, .kind = Arrival::Kind::corrupt}};
        break;
    case 1:
        arriving.push_back(choose(input));
        break;
    case 2: {
        Datagram &chosen = choose(input);
        std::swap(chosen, arriving.front());
        break;
    }
    case 3: {
        std::vector<std::byte> &bytes = choose(input).bytes;
        bytes.resize(input.number() % (reliable::max_datagram + 2));
        mend_checksum(bytes);
        break;
    }
    case 4: {
        Datagram &chosen = choose(input);
        input.damage(std::as_writable_bytes(std::span(&chosen.arrival.path, 1)));
        break;
    }
    case 5:
        ends_[victim].is_full = true;
        break;
    default:
        std::deque<Datagram> &lost = ends_[input.get() % 2].arriving;
        lost.erase(lost.begin(), lost.begin() + std::min<long>(std::ssize(lost), input.get()));
    }
}

void Network::bounce(Input &input)
{
    Datagram quoted = {ends_[victim].last_sent.bytes, arrival_from(liar)};
    quoted.arrival.kind = Arrival::Kind(input.get() % (unsigned(Arrival::Kind::too_big) + 1));
    quoted.arrival.fits = static_cast<std::uint16_t>(input.number());
    quoted.bytes.resize(std::min(quoted.bytes.size(), input.number()));
    ends_[victim].arriving.push_back(std::move(quoted));
}

void Network::falsify_offer(Input &input)
{
    was_tampered_with = true;
    input.damage(offer_mask_);
}

} // namespace weft::fuzz
