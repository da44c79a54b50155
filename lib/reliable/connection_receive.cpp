// SPDX-License-Identifier: BSD-3-Clause
#include "reliable/connection.hpp"
#include "runtime/text.hpp"

namespace weft::reliable {

using wire::PacketHeader;
using wire::PacketType;

void Connection::on_packet(const PacketHeader &header, Bytes payload, Instant now)
{
    if (header_flags_ & ~header.flags & PacketHeader::checksummed) [[unlikely]] {
        count_drop(&Counters::Drops::corrupt);
        return;
    }
    if (state_ != State::established) [[unlikely]]
        return on_untimely_packet(header);
    if (!send_.is_plausible(header.receipt)) [[unlikely]] {
        count_drop(&Counters::Drops::stale);
        return;
    }
    silence_.reset();
    heard_at_ = now;
    suspicion_ = {};
    hub_.due.include(*this);
    on_receipt(header, payload, now);

    if (header.type == PacketType::data) [[likely]] {
        on_data(header, payload, now);
    } else if (header.type == PacketType::probe) {
        echo_ = header.receipt.serial;
        longest_probe_ =
            std::max(longest_probe_, static_cast<std::uint32_t>(header_size + payload.size()));
        ack_now_ = true;
    } else if (header.type == PacketType::close) {
        peers_word_ = header.number;
        fail(make_error(WEFT_ERR_PEER_GONE, "it closed its endpoint"));
    }
}

void Connection::on_receipt(const PacketHeader &header, Bytes payload, Instant now)
{
    const bool is_ack = header.type == PacketType::ack;
    if (is_ack && header.number >= min_datagram) [[unlikely]] {
        mtu_.on_passed(header.number);
        adopt_mtu();
    }
    if (!send_.on_receipt(header, is_ack ? payload : Bytes{}, now))
        return;
    mtu_.on_arrived(send_.arrived());
    adopt_mtu();
    if (marked_ && send_.is_acked(*marked_))
        marked_.reset();
    retries_ = 0;
    detect_losses(now);
    if (send_.in_flight() > 0)
        await_ack(now);
    else
        retry_at_ = Instant::max();
}

void Connection::detect_losses(Instant now)
{
    loss_at_ = send_.detect_losses(now);
    if (loss_at_ != Instant::max()) [[unlikely]]
        set_deadline(loss_at_, loss_at_);
    if (send_.take_suspicion()) [[unlikely]]
        mtu_.doubt();
}

void Connection::on_data(const PacketHeader &header, Bytes payload, Instant now)
{
    using enum ReceiveWindow::Verdict;
    const ReceiveWindow::Verdict verdict = receive_.accept(header, payload);
    switch (verdict) {
    case in_order:
    case out_of_order:
        data_came_at_ = now;
        break;
    case duplicate:
        count_drop(&Counters::Drops::duplicate);
        break;
    case no_buffer:
        count_drop(&Counters::Drops::no_buffer);
        break;
    case stale:
        count_drop(&Counters::Drops::stale);
        return;
    case malformed:
        count_drop(&Counters::Drops::malformed);
        return;
    }
    echo_ = header.receipt.serial;
    if (++unacknowledged_ >= ack_every || verdict != in_order ||
        (header.flags & PacketHeader::ack_now))
        ack_now_ = true;
    else if (unacknowledged_ == 1)
        set_deadline(ack_at_, now + ack_delay);
}

void Connection::serve(Instant now)
{
    port_full_ = had_turn_ = false;
    // A receipt that overtook the answer to a probe would say that the probe was lost.
    if (longest_probe_ != 0) [[unlikely]]
        send_ack();
    if (flush_owed_ || send_.has_waiting())
        transmit(now);
    if (ack_now_)
        send_ack();
}

void Connection::send_ack()
{
    PacketHeader header = make_header(PacketType::ack);
    header.number = longest_probe_;
    ReceiveWindow::MoreBitmap more;
    std::size_t length = 0;
    if (header.flags & PacketHeader::bitmap_cut) {
        header.flags ^= PacketHeader::bitmap_cut;
        length = receive_.continue_bitmap(more);
    }
    if (!hub_.gateway.send(path_, header, Bytes(more).first(length))) [[unlikely]] {
        port_full_ = true;
        return hub_.due.include(*this);
    }
    ++hub_.counters.pure_acks;
    note_ack_sent();
}

void Connection::note_ack_sent()
{
    unacknowledged_ = 0;
    longest_probe_ = 0;
    ack_now_ = false;
    ack_at_ = Instant::max();
}

} // namespace weft::reliable
