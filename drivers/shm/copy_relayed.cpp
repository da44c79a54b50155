// SPDX-License-Identifier: BSD-3-Clause
// The part of a copy that goes through the relay. Either side may leave it for that of copy.cpp.
#include "shm/copy.hpp"

#include <bit>

namespace weft::shm {
namespace {

/// The next piece is worth about the wait that a system call would take.
constexpr Duration wait_for_piece = std::chrono::microseconds(3);
/// Other reads' pieces may go on for ever, and the sender may have missed this one's invitation.
constexpr unsigned max_polls_without_piece = 1024;
/// A receiver that takes nothing for so long has other work, which the copy can overlap with.
constexpr Duration wait_for_room = std::chrono::microseconds(500);

/// Pieces go from the back, and start at multiples of their size.
std::size_t start_of_last_piece(std::size_t length)
{
    return (length - 1) / sizeof(Piece) * sizeof(Piece);
}

bool takes_pieces(const Control &receiver, ReadId read)
{
    return read.slot < copy_slots && read.generation != 0 &&
           receiver.slots[read.slot].relayed.load(std::memory_order_relaxed) == read.generation;
}

} // namespace

Claims Copy::claims() const
{
    return std::bit_cast<Claims>(slot_->claims.load(std::memory_order_relaxed));
}

/// Whether any came, even for another read.
bool Copy::take_pieces()
{
    RelayReader &relay = copier_->incoming_;
    for (std::size_t taken = 0; taken < relay_pieces; ++taken, relay.pop()) {
        const std::optional<ReadId> owner = relay.front();
        if (!owner || (*owner != id_ && takes_pieces(copier_->ours_, *owner)))
            return owner || taken != 0;
        if (*owner == id_ && unrelayed_ != 0) {
            const std::size_t end = std::exchange(unrelayed_, start_of_last_piece(unrelayed_));
            relay.read(local_, unrelayed_, end - unrelayed_);
            polls_without_piece_ = 0;
        }
    }
    return true;
}

Copy::State Copy::read_relayed()
{
    failed_ |= copier_->aborted || copier_->damaged;
    const bool came = !failed_ && take_pieces();
    const std::size_t read = claimed_ * unit_size_;
    const bool is_whole = read >= unrelayed_;
    if (failed_ || is_whole || claims().back != units_) {
        if (is_whole)
            claim(length_);
        // Pairs with the acquire in needs_pieces().
        slot_->relayed.store(0, std::memory_order_release);
        part_ = Part::read;
        share_ = largest_claim;
        return read_some();
    }

    if (came ? ++polls_without_piece_ > max_polls_without_piece
             : stall_timer_.has_stalled_for(wait_for_piece, copier_->incoming_.emptied())) {
        const Claim units = claim(std::min(share_, unrelayed_ - read));
        failed_ = units.count != 0 && !copy(units);
        share_ = std::min(2 * share_, largest_claim);
    }
    return State::running;
}

Copy::State Copy::relay_some()
{
    for (std::size_t relayed = 0; relayed < relay_pieces; ++relayed) {
        if (copier_->aborted || !takes_pieces(copier_->theirs_, id_) ||
            claims().front * unit_size_ >= unrelayed_)
            return State::done;
        Piece *piece = copier_->outgoing_.next();
        if (!piece && !stall_timer_.has_stalled_for(wait_for_room, copier_->outgoing_.filled()))
            return State::running;
        if (!piece && !copier_->memory.allows(Direction::write))
            return State::waiting;
        if (!piece) {
            // What still lies in the relay is written again, and the rest only claimed.
            length_ = std::min(length_, unrelayed_ + relay_pieces * sizeof(Piece));
            part_ = Part::help;
            return State::running;
        }
        const std::size_t end = std::exchange(unrelayed_, start_of_last_piece(unrelayed_));
        gather(MutableBytes(*piece).first(end - unrelayed_), local_, unrelayed_);
        copier_->outgoing_.push(id_);
    }
    return unrelayed_ == 0 ? State::done : State::running;
}

bool Copier::needs_pieces() const
{
    // Pairs with the release in read_relayed().
    const auto is_relayed = [](const CopySlot &slot) {
        return slot.relayed.load(std::memory_order_acquire) != 0;
    };
    return std::ranges::any_of(sender_copies_, &Copy::in_use_) ||
           std::ranges::any_of(theirs_.slots, is_relayed);
}

} // namespace weft::shm
