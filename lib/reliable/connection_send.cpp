// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/connection.hpp"
#include "runtime/text.hpp"

namespace weft::reliable {
namespace {

using wire::PacketHeader;
using wire::PacketType;

// Data sent this soon after the peer's is taken for a reply, which the peer will answer in turn.
constexpr Duration reply_time = std::chrono::milliseconds(1);
// Later tail probes carry no data: the peer may be busy, or the packet too long for the path.
constexpr unsigned probes_with_data = 2;
// Traffic resumes this soon after an outage.
constexpr Duration longest_probe_interval = std::chrono::milliseconds(250);

static_assert(min_datagram == sizeof(PacketHeader) + link::min_packet_size);
static_assert(min_datagram == sizeof(PacketHeader) + wire::piece_size);

} // namespace

bool Connection::open_packet(std::size_t length)
{
    if (state_ != State::established || length > max_datagram - header_size) [[unlikely]]
        return false;
    seal();
    if (send_.never_sent() >= batch_size && !make_way())
        return false;
    if (send_.never_sent() + send_.in_flight() >= Congestion::least_window &&
        hub_.buffers.over_budget()) [[unlikely]]
        return false;

    const std::size_t capacity = header_size + std::max(length, packet_size_);
    open_ = hub_.buffers.take(capacity);
    if (!open_) [[unlikely]] {
        lacks_buffer_since_ = std::min(lacks_buffer_since_, hub_.clock.now());
        return false;
    }
    lacks_buffer_since_ = Instant::max();
    cursor_ = open_->data() + header_size;
    limit_ = open_->data() + capacity;
    return true;
}

// Sends the batch that has built up. Only once a poll: other peers get their turn, and acks free
// buffers while those are still in the cache.
bool Connection::make_way()
{
    if (had_turn_ || send_.is_closed())
        return false;
    had_turn_ = true;
    hub_.due.include(*this);
    transmit(hub_.clock.now());
    return send_.never_sent() < batch_size;
}

void Connection::flush()
{
    flush_owed_ = open_ != nullptr;
    if (flush_owed_ || send_.has_waiting())
        transmit(hub_.clock.now());
}

void Connection::mark()
{
    if (delivered())
        return;
    marked_ = send_.next_sequence() - (open_length() == 0 ? 1 : 0);
}

void Connection::seal()
{
    if (!open_)
        return;
    if (const std::size_t length = open_length(); length == 0) {
        hub_.buffers.give_back(*open_);
    } else {
        open_->length = static_cast<std::uint16_t>(header_size + length);
        send_.push(*open_);
    }
    open_ = nullptr;
    cursor_ = limit_ = nullptr;
    flush_owed_ = false;
}

void Connection::transmit(Instant now)
{
    if (now < send_.resting_until()) [[unlikely]]
        return set_deadline(resume_at_, send_.resting_until());
    std::array<Buffer *, batch_size> batch;
    for (;;) {
        if (flush_owed_ && send_.has_room() && !port_full_)
            seal();
        const std::size_t count = send_.select(batch);
        if (count == 0)
            return;
        if (mtu_.wanted_probe() != 0) [[unlikely]]
            send_mtu_probe();
        const std::size_t sent = send_batch(std::span(batch).first(count), now);
        if (sent > 0)
            await_ack(now);
        port_full_ = sent == 0;
        if (port_full_) [[unlikely]]
            return hub_.due.include(*this);
    }
}

// Returns how many went, and moves `now` past them.
std::size_t Connection::send_batch(std::span<Buffer *> batch, Instant &now)
{
    const auto too_long = [this](const Buffer *packet) { return packet->length > mtu_.size(); };
    if (too_long(batch.front())) [[unlikely]]
        return send_alone(*batch.front(), now) ? 1 : 0;
    batch = {batch.begin(), std::ranges::find_if(batch, too_long)};

    const bool prompt = wants_prompt_ack(batch.size(), now);
    PacketHeader header = make_header(PacketType::data);
    std::array<Bytes, batch_size> datagrams;
    for (std::size_t i = 0; i < batch.size(); ++i, ++header.receipt.serial) {
        Buffer &packet = *batch[i];
        header.number = packet.sequence;
        if (prompt && i + 1 == batch.size())
            header.flags |= PacketHeader::ack_now;
        wire::Writer(packet.data()).put(header);
        if (header.flags & PacketHeader::checksummed)
            wire::write_checksum(packet.bytes());
        datagrams[i] = packet.bytes();
    }

    const std::size_t sent = hub_.gateway.send(path_, std::span(datagrams).first(batch.size()));
    // A kernel may carry a batch all the way within the call, which is no queue on the path.
    if (sent > 1)
        now = hub_.clock.now();
    for (Buffer *packet : batch.first(sent))
        note_sent(*packet, now);
    if (sent > 0 && !(header.flags & PacketHeader::bitmap_cut) && longest_probe_ == 0)
        note_ack_sent();
    return sent;
}

// A peer that stops polling also stops its ack timer, so whatever is not a reply, and not followed
// by more, asks for its ack at once. So does a window too small to reach ack_every.
bool Connection::wants_prompt_ack(std::size_t batch, Instant now) const
{
    if (send_.in_flight() + batch > send_.window() / 2 && send_.window() < 2 * ack_every)
        return true;
    const bool more_follows = send_.never_sent() > batch || open_ != nullptr;
    return !more_follows && now > data_came_at_ + reply_time;
}

// Cuts the packet if the path has narrowed since it was built.
bool Connection::send_alone(Buffer &packet, Instant now)
{
    const Bytes payload = packet.bytes().subspan(header_size);
    const std::size_t step = packet.length > mtu_.size() ? wire::piece_size : payload.size();
    PacketHeader header = make_header(PacketType::data);
    header.flags |= PacketHeader::ack_now;
    header.number = packet.sequence;
    if (step < payload.size())
        header.pieces = static_cast<std::uint8_t>((payload.size() + step - 1) / step);

    for (std::size_t at = 0; at < payload.size(); at += step, ++header.piece) {
        const Bytes piece = payload.subspan(at, std::min(step, payload.size() - at));
        if (!hub_.gateway.send(path_, header, piece) && at == 0)
            return false;
    }
    note_sent(packet, now);
    return true;
}

void Connection::note_sent(Buffer &packet, Instant now)
{
    if (packet.first.serial != 0) [[unlikely]] {
        ++retransmitted_;
        ++hub_.counters.retransmitted;
    }
    send_.on_sent(packet, now);
}

void Connection::send_probe(std::size_t length)
{
    hub_.gateway.send_padded(path_, make_header(PacketType::probe), length);
    send_.on_probe_sent();
}

void Connection::send_mtu_probe()
{
    const std::size_t length = mtu_.wanted_probe();
    mtu_.on_probe_sent(send_.next_serial());
    send_probe(length);
}

void Connection::send_tail_probe(Instant now)
{
    if (Buffer *newest = send_.newest(); newest && retries_ < probes_with_data)
        send_alone(*newest, now);
    else
        send_probe(header_size);
    ++retries_;
    await_ack(now);
}

void Connection::await_ack(Instant now)
{
    const Duration most = std::min(longest_probe_interval, hub_.settings.network_timeout() / 8);
    set_deadline(retry_at_, now + backed_off(send_.round_trip().probe_timeout(), retries_, most));
}

PacketHeader Connection::make_header(PacketType type) const
{
    PacketHeader header{.type = type, .flags = header_flags_, .connection = peer_.connection};
    header.receipt.echo = echo_;
    header.receipt.serial = static_cast<std::uint16_t>(send_.next_serial());
    receive_.describe(header);
    if (type == PacketType::close)
        header.number = own_word_;
    return header;
}

} // namespace weft::reliable
