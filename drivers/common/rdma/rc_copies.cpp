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

void RcChannel::destroy_lane(QueuePair *&pair)
{
    if (QueuePair *lane = std::exchange(pair, nullptr)) {
        WEFT_ASSERT(lane->outstanding == 0);
        transport_.rail(lane->rail).destroy(*lane);
    }
}

void RcChannel::request_lane(std::size_t rail)
{
    RcRail &card = transport_.rail(rail);
    std::unique_ptr<Copying> copying(new (std::nothrow) Copying);
    if (copying)
        copying->pair = card.create_qp(QueuePair::Role::copies, *this);
    if (!copying || !copying->pair)
        return give_up_copies(rail);
    send_notice(wire::Notice::qp_request, card.address_of(*copying->pair));
    lanes_[rail].copying = std::move(copying);
}

void RcChannel::accept_lane(const wire::QueueAddress &peer)
{
    RcRail &card = transport_.rail(peer.rail);
    QueuePair *&service = lanes_[peer.rail].service;
    destroy_lane(service);
    service = card.create_qp(QueuePair::Role::service, *this);
    if (service && card.connect(*service, peer) == 0)
        return send_notice(wire::Notice::qp_reply, card.address_of(*service));
    destroy_lane(service);
    wire::QueueAddress none{};
    none.rail = peer.rail;
    send_notice(wire::Notice::qp_reply, none);
}

bool RcChannel::on_lane_notice(wire::Notice type, const wire::QueueAddress &peer)
{
    if (!is_open() || peer.rail >= lanes_.size())
        return false;
    if (phase_ != Phase::running)
        return true; // This side's restart ends the peer's lanes.
    if (type == wire::Notice::qp_request) {
        accept_lane(peer);
        return true;
    }
    Copying *copying = lanes_[peer.rail].copying.get();
    if (!copying || copying->state != Copying::State::requested)
        return true;
    if (peer.queue == 0 || transport_.rail(peer.rail).connect(*copying->pair, peer) != 0) {
        give_up_copies(peer.rail);
        return true;
    }
    copying->state = Copying::State::ready;
    post_pieces();
    return true;
}

/// The engine then moves the bytes in packets.
void RcChannel::give_up_copies(std::size_t rail)
{
    avoid_rail(rail);
    for (Copy &copy : copies_)
        if (copy.rail == rail)
            copy.abandon();
    if (const std::unique_ptr<Copying> copying = std::move(lanes_[rail].copying))
        destroy_lane(copying->pair);
}

/// Those with a piece on the card fail, unless it is done already. The others wait for a new queue
/// pair.
void RcChannel::interrupt_copies()
{
    for (auto &[copying, service] : lanes_) {
        if (copying && copying->pair->outstanding != 0) {
            copying->state = Copying::State::interrupted;
            copying->pair->flush();
        } else if (copying) {
            destroy_lane(std::exchange(copying, nullptr)->pair);
        }
    }
}

bool RcChannel::has_pieces_on_card() const
{
    return std::ranges::any_of(lanes_, [](const Lanes &lanes) {
        return lanes.copying && lanes.copying->pair->outstanding != 0;
    });
}

bool RcChannel::is_serving() const
{
    return std::ranges::any_of(lanes_, [](const Lanes &lanes) { return lanes.service != nullptr; });
}

void RcChannel::stop_serving()
{
    for (Lanes &lanes : lanes_)
        destroy_lane(lanes.service);
}

void RcChannel::post_pieces()
{
    link_context_.waiting.exclude(*this);
    if (copies_.empty() || !is_open() || is_to_park_ || heard_rest_)
        return;
    if (phase_ == Phase::parked)
        return review_turn();
    unsigned rails = 0;
    for (const Copy &copy : copies_)
        rails |= 1U << copy.rail;
    for (; rails != 0 && phase_ == Phase::running; rails &= rails - 1)
        post_pieces(static_cast<std::size_t>(std::countr_zero(rails)));
}

void RcChannel::post_pieces(std::size_t rail)
{
    Copying *copying = lanes_[rail].copying.get();
    if (!copying)
        return request_lane(rail);
    if (copying->state != Copying::State::ready)
        return;

    RcRail &card = transport_.rail(rail);
    QueuePair &pair = *copying->pair;
    const auto next_place = [&]() -> Copy *& {
        return copying->pieces[(copying->oldest + pair.outstanding) % max_depth];
    };
    std::array<WorkRequest, max_depth> works;
    std::size_t count = 0;
    for (Copy &copy : copies_) {
        while (copy.rail == rail && copies_.is_listed(copy) && card.has_room(pair)) {
            const Piece piece = copy.next_piece(longest_piece);
            const bool writes = copy.direction == link::Direction::write;
            // Only a bounce buffer has the same address for the card as for the process.
            works[count++] = {.kind = writes ? WorkRequest::Kind::write : WorkRequest::Kind::read,
                              .signalled = true,
                              .is_inline =
                                  writes && copy.bounce && piece.length <= pair.inline_limit,
                              .length = piece.length,
                              .local = piece.local,
                              .remote = piece.remote,
                              .local_key = piece.local_key,
                              .remote_key = piece.remote_key};
            next_place() = &copy;
            card.reserve(pair);
        }
    }
    if (!card.has_room(pair) && !link_context_.waiting.is_listed(*this))
        link_context_.waiting.insert_after(nullptr, *this);
    if (count == 0)
        return;
    const std::size_t taken = pair.queue->post(std::span(works).first(count));
    for (std::size_t refused = taken; refused < count; ++refused) {
        card.vacate(pair, 1);
        next_place()->on_piece(false);
    }
    if (taken < count)
        on_error("posting a work request failed");
}

void RcChannel::drop_pieces()
{
    for (std::size_t rail = 0; rail < lanes_.size(); ++rail) {
        if (!link_context_.rails[rail].is_dead || !lanes_[rail].copying)
            continue;
        const std::unique_ptr<Copying> copying = std::move(lanes_[rail].copying);
        const std::uint32_t outstanding = copying->pair->outstanding;
        transport_.rail(rail).destroy(*copying->pair);
        for (std::uint32_t at = 0; at < outstanding; ++at) {
            Copy &copy = *copying->pieces[(copying->oldest + at) % max_depth];
            copy.assume_begun();
            on_piece(copy, false);
        }
        give_up_copies(rail);
    }
    continue_stopping();
}

void RcChannel::on_piece_done(std::size_t rail, ibv_wc_status status)
{
    using enum Copying::State;
    std::unique_ptr<Copying> &copying = lanes_[rail].copying;
    if (status != IBV_WC_SUCCESS && copying->state == ready) {
        copying->state = is_refusal(status) ? refused : interrupted;
        if (copying->state == interrupted && rail != 0)
            avoid_rail(rail);
        if (copying->state == interrupted)
            on_error(ibv_wc_status_str(status));
    }
    QueuePair &pair = *copying->pair;
    transport_.rail(rail).vacate(pair, 1);
    Copy &copy = *copying->pieces[copying->oldest++ % max_depth];
    if (copying->state == interrupted)
        copy.assume_begun();
    on_piece(copy, status == IBV_WC_SUCCESS);
    if (copying->state != ready && pair.outstanding == 0) {
        destroy_lane(std::exchange(copying, nullptr)->pair);
        post_pieces();
    }
    continue_stopping();
}

} // namespace weft::rdma
