// SPDX-License-Identifier: BSD-3-Clause
// A reliable connected channel's reads and writes, and the lanes that they need.
#include "common/rdma/rc_channel.hpp"

namespace weft::rdma {
namespace {

/// Short enough to leave no doubt about a card's limit, long enough to cost nothing.
constexpr std::size_t longest_piece = std::size_t{1} << 20;

/// The peer's card did none of it, and all that was posted after it is flushed undone.
bool is_refusal(ibv_wc_status status)
{
    return status == IBV_WC_REM_ACCESS_ERR || status == IBV_WC_REM_INV_REQ_ERR ||
           status == IBV_WC_REM_OP_ERR;
}

} // namespace

void RcChannel::request_lane()
try {
    auto copying = std::make_unique<Copying>();
    const Result<Lane *> lane = transport_.open_lane(Lane::Role::copies, *this);
    if (!lane)
        return give_up_copies();
    copying->lane = *lane;
    copying_ = std::move(copying);
    say(wire::Notice::lane_request, transport_.address_of(**lane));
} catch (const std::bad_alloc &) {
    give_up_copies();
}

void RcChannel::serve_lane(const wire::QueueAddress &peer)
try {
    retire(service_);
    if (const Result<Lane *> lane = transport_.open_lane(Lane::Role::service, *this))
        service_ = *lane;
    if (service_ && transport_.connect(*service_, peer) == 0)
        return say(wire::Notice::lane_answer, transport_.address_of(*service_));
    retire(service_);
    say(wire::Notice::lane_answer);
} catch (const std::bad_alloc &) {
    retire(service_);
    say(wire::Notice::lane_answer);
}

void RcChannel::on_lane_notice(wire::Notice type, const std::optional<wire::QueueAddress> &peer)
{
    if (type == wire::Notice::lane_request)
        return peer ? serve_lane(*peer) : say(wire::Notice::lane_answer);
    if (!copying_ || copying_->state != Copying::State::requested)
        return;
    if (!peer || transport_.connect(*copying_->lane, *peer) != 0)
        return give_up_copies();
    copying_->state = Copying::State::ready;
    post_pieces();
}

/// The engine then moves the bytes in packets.
void RcChannel::give_up_copies()
{
    abilities_ = 0;
    abandon_copies();
    if (copying_)
        retire(std::exchange(copying_, nullptr)->lane);
}

/// Those with a piece on the card fail, unless it is done already. The others wait for a new lane.
void RcChannel::interrupt_copies()
{
    if (copying_ && copying_->lane->outstanding != 0) {
        copying_->state = Copying::State::interrupted;
        transport_.flush(*copying_->lane);
    } else if (copying_) {
        retire(std::exchange(copying_, nullptr)->lane);
    }
}

void RcChannel::post_pieces()
{
    link_context_.waiting.exclude(*this);
    if (copies_.empty() || !is_open() || phase_ != Phase::running)
        return;
    if (!copying_)
        return request_lane();
    if (copying_->state != Copying::State::ready)
        return;

    Lane &lane = *copying_->lane;
    std::array<Work, SendQueue::depth> works;
    std::size_t count = 0;
    while (!copies_.empty() && transport_.has_room(lane)) {
        Copy &copy = *copies_.front();
        const Piece piece = copy.next_piece(longest_piece);
        const bool writes = copy.direction == link::Direction::write;
        works[count++] = {.kind = writes ? Work::Kind::write : Work::Kind::read,
                          .signalled = true,
                          .is_inline = writes && piece.length <= lane.queue->inline_limit,
                          .length = piece.length,
                          .local = piece.local,
                          .remote = piece.remote,
                          .local_key = piece.local_key,
                          .remote_key = piece.remote_key};
        copying_->pieces[(copying_->oldest + lane.outstanding) % SendQueue::depth] = &copy;
        transport_.reserve(lane);
    }
    if (!copies_.empty())
        link_context_.waiting.insert_after(nullptr, *this);
    if (count == 0)
        return;
    const std::size_t taken = lane.queue->post(std::span(works).first(count));
    for (std::size_t refused = taken; refused < count; ++refused) {
        transport_.vacate(lane, 1);
        copying_->pieces[(copying_->oldest + lane.outstanding) % SendQueue::depth]->on_piece(false);
    }
    if (taken < count)
        on_error("it takes no more work");
}

void RcChannel::drop_pieces()
{
    const std::unique_ptr<Copying> copying = std::move(copying_);
    if (!copying)
        return;
    const std::uint32_t outstanding = copying->lane->outstanding;
    transport_.destroy(*copying->lane);
    for (std::uint32_t at = 0; at < outstanding; ++at)
        on_piece(*copying->pieces[(copying->oldest + at) % SendQueue::depth], false);
}

void RcChannel::on_piece_done(ibv_wc_status status)
{
    using enum Copying::State;
    if (status != IBV_WC_SUCCESS && copying_->state == ready) {
        copying_->state = is_refusal(status) ? refused : interrupted;
        if (copying_->state == interrupted)
            on_error(ibv_wc_status_str(status));
    }
    Lane &lane = *copying_->lane;
    transport_.vacate(lane, 1);
    Copy &copy = *copying_->pieces[copying_->oldest++ % SendQueue::depth];
    if (copying_->state == interrupted)
        copy.assume_begun();
    on_piece(copy, status == IBV_WC_SUCCESS);
    if (copying_->state != ready && lane.outstanding == 0) {
        retire(std::exchange(copying_, nullptr)->lane);
        post_pieces();
    }
}

} // namespace weft::rdma
