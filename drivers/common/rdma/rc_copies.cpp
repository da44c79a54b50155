// SPDX-License-Identifier: BSD-3-Clause
// A reliable connected channel's reads and writes, and the queue pairs that they need.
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

void RcChannel::request_rma_qp()
try {
    auto copying = std::make_unique<Copying>();
    const Result<QueuePair *> pair = transport_.create_qp(QueuePair::Role::copies, *this);
    if (!pair)
        return give_up_copies();
    copying->pair = *pair;
    copying_ = std::move(copying);
    send_notice(wire::Notice::qp_request, transport_.address_of(**pair));
} catch (const std::bad_alloc &) {
    give_up_copies();
}

void RcChannel::accept_rma_qp(const wire::QueueAddress &peer)
try {
    retire(service_);
    if (const Result<QueuePair *> pair = transport_.create_qp(QueuePair::Role::service, *this))
        service_ = *pair;
    if (service_ && transport_.connect(*service_, peer) == 0)
        return send_notice(wire::Notice::qp_reply, transport_.address_of(*service_));
    retire(service_);
    send_notice(wire::Notice::qp_reply);
} catch (const std::bad_alloc &) {
    retire(service_);
    send_notice(wire::Notice::qp_reply);
}

void RcChannel::on_qp_notice(wire::Notice type, const std::optional<wire::QueueAddress> &peer)
{
    if (type == wire::Notice::qp_request)
        return peer ? accept_rma_qp(*peer) : send_notice(wire::Notice::qp_reply);
    if (!copying_ || copying_->state != Copying::State::requested)
        return;
    if (!peer || transport_.connect(*copying_->pair, *peer) != 0)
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
        retire(std::exchange(copying_, nullptr)->pair);
}

/// Those with a piece on the card fail, unless it is done already. The others wait for a new queue
/// pair.
void RcChannel::interrupt_copies()
{
    if (copying_ && copying_->pair->outstanding != 0) {
        copying_->state = Copying::State::interrupted;
        transport_.flush(*copying_->pair);
    } else if (copying_) {
        retire(std::exchange(copying_, nullptr)->pair);
    }
}

void RcChannel::post_pieces()
{
    link_context_.waiting.exclude(*this);
    if (copies_.empty() || !is_open() || phase_ != Phase::running)
        return;
    if (!copying_)
        return request_rma_qp();
    if (copying_->state != Copying::State::ready)
        return;

    QueuePair &pair = *copying_->pair;
    std::array<WorkRequest, SendQueue::depth> works;
    std::size_t count = 0;
    while (!copies_.empty() && transport_.has_room(pair)) {
        Copy &copy = *copies_.front();
        const Piece piece = copy.next_piece(longest_piece);
        const bool writes = copy.direction == link::Direction::write;
        works[count++] = {.kind = writes ? WorkRequest::Kind::write : WorkRequest::Kind::read,
                          .signalled = true,
                          .is_inline = writes && piece.length <= pair.queue->inline_limit,
                          .length = piece.length,
                          .local = piece.local,
                          .remote = piece.remote,
                          .local_key = piece.local_key,
                          .remote_key = piece.remote_key};
        copying_->pieces[(copying_->oldest + pair.outstanding) % SendQueue::depth] = &copy;
        transport_.reserve(pair);
    }
    if (!copies_.empty())
        link_context_.waiting.insert_after(nullptr, *this);
    if (count == 0)
        return;
    const std::size_t taken = pair.queue->post(std::span(works).first(count));
    for (std::size_t refused = taken; refused < count; ++refused) {
        transport_.vacate(pair, 1);
        copying_->pieces[(copying_->oldest + pair.outstanding) % SendQueue::depth]->on_piece(false);
    }
    if (taken < count)
        on_error("posting a work request failed");
}

void RcChannel::drop_pieces()
{
    const std::unique_ptr<Copying> copying = std::move(copying_);
    if (!copying)
        return;
    const std::uint32_t outstanding = copying->pair->outstanding;
    transport_.destroy(*copying->pair);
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
    QueuePair &pair = *copying_->pair;
    transport_.vacate(pair, 1);
    Copy &copy = *copying_->pieces[copying_->oldest++ % SendQueue::depth];
    if (copying_->state == interrupted)
        copy.assume_begun();
    on_piece(copy, status == IBV_WC_SUCCESS);
    if (copying_->state != ready && pair.outstanding == 0) {
        retire(std::exchange(copying_, nullptr)->pair);
        post_pieces();
    }
}

} // namespace weft::rdma
