// SPDX-License-Identifier: BSD-3-Clause
// A reliable connected channel's packets. rc_copies.cpp has its reads and writes,
// rc_restart.cpp its recovery from errors, and rc_parking.cpp its turns on the card.
#include "common/rdma/rc_channel.hpp"

namespace weft::rdma {

static_assert(max_depth <= 64, "RcChannel::signals_ has a bit for each");

namespace {

void describe_send(WorkRequest &work, const Buffer &packet, const QueuePair &pair)
{
    work.kind = WorkRequest::Kind::send;
    work.is_inline = packet.length <= pair.inline_limit;
    work.length = packet.length;
    work.local = reinterpret_cast<std::uintptr_t>(packet.data);
    work.local_key = packet.key;
}

} // namespace

Result<wire::QueueAddress> RcChannel::prepare()
{
    packets_ = &first_rail().add_qp(QueuePair::Role::packets, *this);
    phase_ = Phase::parked;
    if (QpBudget &budget = transport_.budget(); budget.take_spare(*this)) {
        const Result<> made = first_rail().unpark(*packets_);
        if (made)
            phase_ = Phase::reset;
        else
            budget.release(*this);
        if (!made && !budget.on_card_full() && link_context_.setup.falls_back)
            return made.error();
    }
    return first_rail().address_of(*packets_);
}

// If either side is parked, the trial packet has them connect as after any other parking.
Result<> RcChannel::join(const wire::QueueAddress &peer)
{
    peer_ = peer;
    if (phase_ == Phase::parked || peer.queue == 0) {
        peer_phase_ = peer.queue == 0 ? Phase::parked : Phase::reset;
        return {};
    }
    phase_ = Phase::running;
    if (const int code = first_rail().connect(*packets_, peer))
        return link_context_.card.error("create an address handle for the peer's card", code);
    return {};
}

bool RcChannel::probe()
{
    if (!first_rail().has_room(*packets_))
        return false;
    post_empty_packet();
    return true;
}

void RcChannel::stop()
{
    while (Buffer *packet = staged_.pop_front())
        give_back(*packet);
    staged_count_ = 0;
    if (QueuePair *pair = std::exchange(packets_, nullptr))
        transport_.retire(*pair);
    transport_.budget().release(*this);
    stop_serving();
    interrupt_copies();
}

inline void RcChannel::seal()
{
    const bool was_open = cursor_ != nullptr;
    if (Buffer *packet = end_packet()) {
        staged_.push_back(*packet);
        ++staged_count_;
    } else if (was_open) {
        first_rail().vacate(*packets_, 1);
    }
}

bool RcChannel::open_packet(std::size_t length)
{
    if (!is_open() || length > packet_size_) [[unlikely]]
        return false;
    // Packets would hold buffers that the active peers need.
    if (phase_ == Phase::parked) [[unlikely]] {
        if (!std::exchange(wants_room_, true))
            review_turn();
        return false;
    }
    seal();
    if (staged_count_ == batch)
        post_packets();
    if (!first_rail().has_room(*packets_) || !begin_packet(0)) [[unlikely]]
        return false;
    first_rail().reserve(*packets_);
    return true;
}

void RcChannel::flush()
{
    if (!is_open()) [[unlikely]]
        return;
    seal();
    if (staged_count_ != 0)
        post_packets();
    if (!copies_.empty())
        post_pieces();
}

// While anything is outstanding, so is a signal. That frees the queue, and wakes a sleeper.
void RcChannel::post_packets()
{
    std::array<WorkRequest, batch> works;
    const std::span burst = std::span(works).first(std::exchange(staged_count_, 0));
    for (WorkRequest &work : burst) {
        Buffer &packet = *staged_.pop_front();
        const std::uint64_t place = packet.number - completed_;
        describe_send(work, packet, *packets_);
        work.signalled =
            (signals_ == 0 && staged_.empty()) || place + 1 >= std::bit_width(signals_) + batch;
        signals_ |= std::uint64_t{work.signalled} << place;
        packets_->buffers.push_back(packet); // An inline one too: it may have to go again.
    }
    post(burst);
}

/// Nothing else may be staged or open.
void RcChannel::post_empty_packet()
{
    WorkRequest work{};
    work.signalled = true;
    signals_ |= std::uint64_t{1} << (sealed_++ - completed_);
    first_rail().reserve(*packets_);
    post({&work, 1});
}

void RcChannel::post_packets_again()
{
    signals_ = 0;
    std::array<WorkRequest, max_depth> works{}; // An empty packet has no buffer.
    const std::span burst = std::span(works).first(posted() - completed_);
    if (burst.empty())
        return end_outage();
    for (const Buffer &packet : packets_->buffers)
        describe_send(burst[packet.number - completed_], packet, *packets_);
    burst.back().signalled = true;
    signals_ = std::uint64_t{1} << (burst.size() - 1);
    post(burst);
}

// During a restart they wait for post_packets_again().
void RcChannel::post(std::span<const WorkRequest> works)
{
    if (phase_ != Phase::running) [[unlikely]]
        review_turn();
    else if (packets_->queue->post(works) != works.size()) [[unlikely]]
        on_error("posting a work request failed");
}

void RcChannel::on_work_done(QueuePair &pair, ibv_wc_status status)
{
    if (&pair != packets_)
        on_piece_done(pair.rail, status);
    else if (status != IBV_WC_SUCCESS) [[unlikely]]
        on_error(ibv_wc_status_str(status));
    else if (signals_ != 0 && phase_ == Phase::running) // Else the peer's count replaces it.
        on_packets_done();
}

void RcChannel::complete_packets(std::uint32_t count)
{
    completed_ += count;
    first_rail().vacate(*packets_, count);
    for (List<Buffer> &held = packets_->buffers;
         !held.empty() && held.front()->number < completed_;)
        give_back(*held.pop_front());
    on_confirmed(completed_);
}

void RcChannel::on_packets_done()
{
    const auto count = static_cast<std::uint32_t>(std::countr_zero(signals_) + 1);
    signals_ = signals_ >> (count - 1) >> 1;
    complete_packets(count);

    if (signals_ != 0 || completed_ == sealed_ || !is_open())
        return;
    // Those that are left were sent without a signal, and only a later one can speak for them.
    seal();
    if (staged_count_ != 0)
        post_packets();
    else
        post_empty_packet();
}

} // namespace weft::rdma
