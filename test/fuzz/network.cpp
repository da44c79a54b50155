// SPDX-License-Identifier: BSD-3-Clause
#include "network.hpp"

#include "net/link.hpp"
#include "wire/frame.hpp"

namespace weft::fuzz {
namespace {

using net::Arrival;
using wire::PacketHeader;
using wire::PacketType;

Party other_than(Party party) { return party == victim ? liar : victim; }

Arrival arrival_from(Party party)
{
    return {{}, {Network::ip_of(party), Network::ip_of(other_than(party)), Network::port}};
}

/// The shortest that a user may choose, so that short inputs meet key updates.
constexpr std::uint32_t packets_per_key = 16;

/// Often of a length, or with a frame, that some parser looks for.
std::vector<std::byte> make_up_payload(Input &input)
{
    const unsigned choice = input.get();
    const std::size_t lengths[] = {0, wire::ack_bits / 8, wire::piece_size,
                                   input.number() % (net::max_datagram + 1)};
    std::vector payload(lengths[choice % 4], input.get<std::byte>());
    if ((choice & 4) == 0)
        return payload;
    const wire::Data data{wire::TransferId{input.number()}, input.number()};
    const std::size_t tail = payload.size();
    payload.insert(payload.begin(), wire::head_size<wire::Data>(), {});
    if ((choice & 8) != 0)
        wire::write_header(payload.data(), nullptr, wire::Placed{data.id, data.offset}, tail);
    else
        wire::write_header(payload.data(), nullptr, data, tail);
    return payload;
}

} // namespace

class Network::MemoryPort final : public net::Port {
public:
    MemoryPort(Network &network, Party party, bool detects_corruption)
        : network_(network), party_(party), detects_corruption_(detects_corruption)
    {
    }

    Traits traits() const override { return {ip_of(party_), port, 256, detects_corruption_}; }
    Result<net::Route> route(const Ip & /*remote*/) override { return net::Route{network_.mtu_}; }

    std::size_t receive(std::span<Arrival> burst) override
    {
        lent_.clear();
        for (End &end = network_.ends_[party_];
             !end.arriving.empty() && lent_.size() < burst.size(); end.arriving.pop_front()) {
            const Datagram &datagram =
                end.received.emplace_back(std::move(network_.seal(end.arriving.front())));
            Arrival &next = burst[lent_.size()] = datagram.arrival;
            next.bytes = lent_.emplace_back(datagram.bytes); // A copy has no spare room.
        }
        return lent_.size();
    }

    std::size_t send(const net::FourTuple &path, std::span<const net::Datagram> datagrams) override
    {
        if (std::exchange(network_.ends_[party_].is_full, false))
            return 0;
        for (const net::Datagram &datagram : datagrams) {
            EXPECT(datagram.size() <= network_.mtu_);
            std::vector<std::byte> bytes(datagram.size());
            wire::Writer(bytes.data()).put_bytes(datagram.head).put_bytes(datagram.tail);
            if (path.remote == ip_of(other_than(party_)) && path.port == port)
                network_.carry(party_, {std::move(bytes), arrival_from(party_)});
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
    MemoryDevice(Network &network, const MemoryPort &model, bool encrypts)
        : port_(model),
          options_{.encrypts = encrypts, .key_lifetime = packets_per_key, .random = [&network] {
                       return network.random_ += 0x100000001;
                   }}
    {
    }

    Result<std::unique_ptr<link::Link>> open(const link::Setup &setup) override
    {
        return std::unique_ptr<link::Link>(
            net::make_link(std::make_unique<MemoryPort>(port_), setup, options_));
    }

private:
    MemoryPort port_;
    net::Options options_;
};

std::unique_ptr<link::Device> Network::device(Party party, bool encrypts, bool detects_corruption)
{
    return std::make_unique<MemoryDevice>(*this, MemoryPort(*this, party, detects_corruption),
                                          encrypts);
}

void Network::begin(unsigned choice)
{
    constexpr std::size_t mtus[] = {1472, net::min_datagram, 4000, net::max_datagram};
    mtu_ = mtus[choice % 4];
    random_ = (choice & 4) != 0 ? 0x7ffffff0fffffff0 : 1; // The former wraps soon.
    ends_ = {};
    liars_mask_ = {};
    interceptor_.begin();
    was_tampered_with = false;
}

void Network::carry(Party from, Datagram datagram)
{
    if (!interceptor_.open(datagram.bytes, from == liar ? liars_mask_ : GreetingMask{}))
        return;
    End &sender = ends_[from];
    if (const auto header = wire::decode_header(datagram.bytes);
        header && header->type != PacketType::reset) {
        sender.last_header = *header;
        sender.last_control =
            wire::load_once<wire::Control>(&datagram.bytes[control_offset(*header)]);
    }
    sender.last_sent = datagram;
    ends_[other_than(from)].arriving.push_back(std::move(datagram));
}

Network::Datagram &Network::seal(Datagram &datagram)
{
    if (!std::exchange(datagram.is_sealed, true))
        interceptor_.seal(datagram.bytes);
    return datagram;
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
    Datagram &chosen = choose(input);
    input.damage(chosen.bytes);
    if (input.get() == 255)
        input.damage(seal(chosen).bytes);
}

void Network::forge(Input &input)
{
    was_tampered_with = true;
    PacketHeader header = ends_[liar].last_header;
    const unsigned choice = input.get();
    header.type = PacketType(unsigned(PacketType::data) + choice % 8 % 5);
    header.flags ^= input.get();
    header.epoch = static_cast<std::uint8_t>(header.epoch +
                                             choice / 8 % 4 * (choice / 32 % 2 == 0 ? 1U : 255U));
    header.path = static_cast<std::uint8_t>(header.path + choice / 64);
    ++header.number;
    if (header.type == PacketType::reset)
        header.connection = ends_[victim].last_header.connection;

    wire::Control control = ends_[liar].last_control;
    control.value = header.type == PacketType::data ? ends_[victim].last_control.next : 0;
    control.piece = input.get();
    control.pieces = input.get();
    control.marks += static_cast<std::uint16_t>(input.number());
    for (std::uint32_t *field : {&header.number, &control.value, &control.next, &control.largest})
        *field += static_cast<std::uint32_t>(input.number());

    const std::vector<std::byte> payload = make_up_payload(input);
    Datagram forged{
        std::vector<std::byte>(control_offset(header) + sizeof control + payload.size()),
        arrival_from(liar)};
    wire::Writer(forged.bytes.data()).put(header);
    wire::Writer(&forged.bytes[control_offset(header)]).put(control).put_bytes(payload);
    ends_[victim].arriving.push_front(std::move(forged));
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
        bytes.resize(input.number() % (net::max_datagram + 2));
        break;
    }
    case 4: {
        Datagram &chosen = choose(input);
        input.damage(std::as_writable_bytes(std::span(&chosen.arrival.path, 1)));
        break;
    }
    case 5:
        ends_[victim].is_full = true;
        for (Datagram &datagram : arriving)
            datagram.arrival.is_marked = true;
        break;
    default:
        std::deque<Datagram> &lost = ends_[input.get() % 2].arriving;
        lost.erase(lost.begin(), lost.begin() + std::min<long>(std::ssize(lost), input.get()));
    }
}

void Network::bounce(Input &input)
{
    Datagram quoted = {ends_[victim].last_sent.bytes, arrival_from(liar)};
    seal(quoted);
    quoted.arrival.kind = Arrival::Kind(input.get() % (unsigned(Arrival::Kind::too_big) + 1));
    quoted.arrival.fits = static_cast<std::uint16_t>(input.number());
    quoted.bytes.resize(std::min(quoted.bytes.size(), input.number()));
    ends_[victim].arriving.push_back(std::move(quoted));
}

void Network::falsify_offer(Input &input)
{
    was_tampered_with = true;
    input.damage(std::as_writable_bytes(std::span(&liars_mask_, 1)));
}

void Network::damage_sealed(Input &input)
{
    End &end = ends_[victim];
    const unsigned choice = input.get();
    const std::size_t index = input.get();
    const bool is_replay = (choice & 1) != 0 || end.arriving.empty();
    if (is_replay && end.received.empty())
        return;
    Datagram &original = is_replay ? end.received[index % end.received.size()]
                                   : end.arriving[index % end.arriving.size()];
    Datagram changed = seal(original);
    input.damage(changed.bytes);
    if ((choice & 2) != 0)
        changed.bytes.resize(input.number() % (net::max_datagram + 2));
    mend_greeting_checksum(changed.bytes);
    if (is_replay || (choice & 4) != 0)
        end.arriving.insert(end.arriving.begin() +
                                std::min<long>(choice / 8, std::ssize(end.arriving)),
                            std::move(changed));
    else
        original = std::move(changed);
}

} // namespace weft::fuzz
