// SPDX-License-Identifier: BSD-3-Clause
// A reliable connected channel's packets. rc_copies.cpp has its reads and writes.
#include "rdma/rc_channel.hpp"

namespace weft::rdma {

static_assert(SendQueue::depth <= 64, "RcChannel::signals_ has a bit for each");

Result<wire::QueueAddress> RcChannel::prepare()
{
    const Result<Lane *> lane = transport_.open_lane(Lane::Role::packets, *this);
    if (!lane)
        return lane.error();
    packets_ = *lane;
    return transport_.address_of(*packets_);
}

Result<> RcChannel::join(const wire::QueueAddress &peer)
{
    return transport_.connect(*packets_, peer);
}

bool RcChannel::probe()
{
    if (!transport_.has_room(*packets_))
        return false;
    post_empty_packet();
    return true;
}

void RcChannel::retire(Lane *&lane)
{
    if (lane)
        transport_.retire(*std::exchange(lane, nullptr));
}

void RcChannel::stop()
{
    while (Buffer *packet = staged_.pop_front())
        give_back(*packet);
    staged_count_ = 0;
    retire(packets_);
    retire(service_);
    if (copying_ && copying_->lane->outstanding != 0) {
        copying_->state = Copying::State::draining;
        transport_.flush(*copying_->lane);
    } else if (copying_) {
        retire(std::exchange(copying_, nullptr)->lane);
    }
}

inline void RcChannel::seal()
{
    const bool was_open = cursor_ != nullptr;
    if (Buffer *packet = end_packet()) {
        staged_.push_back(*packet);
        ++staged_count_;
    } else if (was_open) {
        transport_.vacate(*packets_, 1);
    }
}

bool RcChannel::open_packet(std::size_t length)
{
    if (!is_open() || length > packet_size_) [[unlikely]]
        return false;
    seal();
    if (staged_count_ == batch)
        post_packets();
    if (!transport_.has_room(*packets_) || !begin_packet(0)) [[unlikely]]
        return false;
    transport_.reserve(*packets_);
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
    std::array<Work, batch> works;
    const std::span burst = std::span(works).first(std::exchange(staged_count_, 0));
    for (Work &work : burst) {
        Buffer &packet = *staged_.pop_front();
        const std::uint64_t place = packet.number - completed_;
        work.kind = Work::Kind::send;
        work.signalled =
            (signals_ == 0 && staged_.empty()) || place + 1 >= std::bit_width(signals_) + batch;
        work.is_inline = packet.length <= packets_->queue->inline_limit;
        work.length = packet.length;
        work.local = reinterpret_cast<std::uintptr_t>(packet.data);
        work.local_key = packet.key;
        signals_ |= std::uint64_t{work.signalled} << place;
        // No one takes a buffer before the post below has copied it.
        if (work.is_inline)
            give_back(packet);
        else
            packets_->buffers.push_back(packet);
    }
    post(*packets_, burst);
}

/// Nothing else may be staged or open.
void RcChannel::post_empty_packet()
{
    Work work{};
    work.signalled = true;
    signals_ |= std::uint64_t{1} << (sealed_++ - completed_);
    transport_.reserve(*packets_);
    post(*packets_, {&work, 1});
}

void RcChannel::post(Lane &lane, std::span<const Work> works)
{
    if (lane.queue->post(works) != works.size()) [[unlikely]]
        on_broken("it takes no more work");
}

void RcChannel::on_work_done(Lane &lane, ibv_wc_status status)
{
    if (&lane != packets_)
        on_piece_done(status);
    else if (status != IBV_WC_SUCCESS) [[unlikely]]
        on_broken(ibv_wc_status_str(status));
    else if (signals_ != 0)
        on_packets_done();
}

void RcChannel::on_packets_done()
{
    const auto count = static_cast<std::uint32_t>(std::countr_zero(signals_) + 1);
    signals_ = signals_ >> (count - 1) >> 1;
    completed_ += count;
    transport_.vacate(*packets_, count);
    for (List<Buffer> &held = packets_->buffers;
         !held.empty() && held.front()->number < completed_;)
        give_back(*held.pop_front());
    on_confirmed(completed_);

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
