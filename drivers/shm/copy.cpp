// SPDX-License-Identifier: BSD-3-Clause
#include "shm/copy.hpp"

#include <bit>
#include <limits>

namespace weft::shm {
namespace {

constexpr std::size_t smallest_unit = 4096;
constexpr std::size_t shortest_piece = std::size_t{16} << 10;

/// Below this, inviting the sender takes longer than copying alone.
constexpr std::size_t shared_from = std::size_t{32} << 10;

/// A read beside the relay starts with this, so that a sender that comes back has work left.
constexpr std::size_t first_claim = std::size_t{64} << 10;

} // namespace

Copy::Claim Copy::claim(std::size_t most_bytes)
{
    const bool reading = part_ != Part::help;
    // Relaxed: the word hands out work, and orders no data.
    std::uint64_t word = slot_->claims.load(std::memory_order_relaxed);
    for (;;) {
        const auto seen = std::bit_cast<Claims>(word);
        const bool sound = seen.generation == id_.generation && seen.front <= seen.back &&
                           (reading ? seen.front == claimed_ && seen.back <= units_
                                    : seen.back == units_ - claimed_);
        // A helping sender sees another generation when the receiver has finished and moved on.
        if (!sound && reading)
            copier_->damaged = true;
        if (!sound || seen.front == seen.back)
            return {};

        const auto count = static_cast<std::uint16_t>(
            std::min<std::size_t>(seen.back - seen.front, (most_bytes - 1) / unit_size_ + 1));
        Claims next = seen;
        if (reading)
            next.front += count;
        else
            next.back -= count;
        if (slot_->claims.compare_exchange_weak(word, std::bit_cast<std::uint64_t>(next),
                                                std::memory_order_relaxed)) {
            claimed_ += count;
            return {reading ? seen.front : next.back, count};
        }
    }
}

bool Copy::copy(const Claim &units)
{
    const std::size_t offset = units.first * unit_size_;
    return offset >= length_ ||
           copier_->memory.copy(part_ == Part::help ? Direction::write : Direction::read, local_,
                                remote_, offset,
                                std::min(units.count * unit_size_, length_ - offset));
}

Copy::State Copy::advance()
{
    switch (part_) {
    case Part::read:
        return read_some();
    case Part::help:
        return sender_copy_step();
    case Part::read_relayed:
        return read_relayed();
    case Part::relay:
        return relay_some();
    case Part::consume_mapped:
        return consume_mapped();
    case Part::consume_relayed:
        return consume_relayed();
    }
    return State::failed;
}

void Copy::release()
{
    WEFT_ASSERT(in_use_);
    in_use_ = false;
    copier_->memory.unmap();
    if (std::exchange(is_timed_, false))
        copier_->selector_.end_read(std::chrono::steady_clock::now());
}

Copy::State Copy::read_some()
{
    failed_ |= copier_->aborted;
    // After a failure, claiming all that is left is what revokes the sender's grant.
    if (const Claim units = claim(failed_ ? length_ : share_); units.count != 0) {
        failed_ = failed_ || !copy(units);
        return State::running;
    }

    // Pairs with the release in sender_copy_step(). Leaving is read first: what it finished before
    // that still counts.
    const bool peer_left = copier_->peer_left;
    const bool sender_done =
        !copier_->damaged && slot_->sender_units_done.load(std::memory_order_acquire) ==
                                 std::uint32_t{units_} - claimed_;
    if (!sender_done)
        return peer_left ? State::failed : State::waiting;

    return failed_ || is_revoked() || slot_->sender_failed.load(std::memory_order_relaxed) != 0
               ? State::failed
               : State::done;
}

bool Copy::is_revoked() const
{
    // Pairs with the store in RingChannel::shut_down(): if our copies read anything that the sender
    // wrote after closing, we see that it closed.
    std::atomic_thread_fence(std::memory_order_acquire);
    return copier_->theirs_.closed.load(std::memory_order_relaxed) != 0;
}

Copy::State Copy::consume_mapped()
{
    if (copier_->aborted)
        return State::failed;
    const std::size_t offset = claimed_ * unit_size_;
    claimed_ += static_cast<std::uint16_t>(
        std::min<std::size_t>(units_ - claimed_, (largest_claim - 1) / unit_size_ + 1));
    const std::size_t end = std::min(claimed_ * unit_size_, length_);
    consumer_->consume(offset, {remote_.parts[0].mapped + offset, end - offset});
    if (claimed_ != units_)
        return State::running;
    return is_revoked() ? State::failed : State::done;
}

Copy::State Copy::sender_copy_step()
{
    const Claim units = copier_->aborted ? Claim{} : claim(share_);
    if (units.count == 0)
        return State::done;
    const bool copied = copy(units);
    if (!copied)
        slot_->sender_failed.store(1, std::memory_order_relaxed);
    // Pairs with the acquire in read_some().
    slot_->sender_units_done.store(claimed_, std::memory_order_release);
    return copied ? State::running : State::failed;
}

void Copier::prepare(Copy &copy, Copy::Part part, Segments local, const RemoteBuffer &remote,
                     std::size_t length)
{
    constexpr std::size_t most_units = std::numeric_limits<std::uint16_t>::max();
    copy.in_use_ = true;
    copy.failed_ = false;
    copy.copier_ = this;
    copy.part_ = part;
    copy.unit_size_ = round_up(length / most_units + 1, smallest_unit);
    copy.units_ = static_cast<std::uint16_t>((length - 1) / copy.unit_size_ + 1);
    copy.claimed_ = 0;
    copy.share_ = length < shared_from ? length : std::min(length / 2, Copy::largest_claim);
    if (part == Copy::Part::read_relayed)
        copy.share_ = first_claim;
    // Each copy into the relay ends with a wait for the other core, so pieces should be long. But
    // the receiver waits for the first.
    copy.piece_size_ =
        std::clamp(std::bit_floor(length / relay_pieces), shortest_piece, sizeof(Piece));
    copy.consumer_ = nullptr;
    copy.producer_ = nullptr;
    copy.length_ = copy.unrelayed_ = length;
    copy.consumed_ = 0;
    copy.polls_without_piece_ = 0;
    copy.stall_timer_ = {};
    copy.local_ = local;
    copy.remote_ = remote;
}

link::StartedCopy Copier::read(Bytes description, Segments target, std::size_t length)
{
    Copy *copy = std::ranges::find(reads_, false, &Copy::in_use_);
    if (copy == reads_.end())
        return {.outcome = link::StartedCopy::Outcome::busy};
    wire::Reader in(description);
    std::optional<RemoteBuffer> source = RemoteBuffer::read(in, length);
    if (!source || !(memory.allows(Direction::read) || source->is_in_pool()) ||
        !memory.map(*source))
        return {.outcome = link::StartedCopy::Outcome::unable};

    const bool loads = source->is_in_pool();
    const bool stores = own_pool_.holds(
        {static_cast<const std::byte *>(target.front().base), target.front().length});
    const bool needs_kernel = !loads && !stores;
    const bool is_timed = needs_kernel && !method_;
    const std::optional<CopyMethod> method =
        is_timed ? selector_.begin_read(length, std::chrono::steady_clock::now()) : method_;
    const bool relayed = needs_kernel && method == CopyMethod::relay;
    prepare(*copy, relayed ? Copy::Part::read_relayed : Copy::Part::read, target, *source, length);
    copy->is_timed_ = is_timed;
    const Bytes invitation = invite(*copy, target);
    // A half through the kernel takes longer than the whole by loads and stores.
    const bool is_quicker_alone = !relayed && (length < shared_from || (loads && !stores));
    return {link::StartedCopy::Outcome::started, copy, is_quicker_alone ? Bytes() : invitation};
}

link::StartedCopy Copier::read_for(Bytes description, ByteConsumer &consumer, std::size_t length)
{
    Copy *copy = std::ranges::find(reads_, false, &Copy::in_use_);
    if (copy == reads_.end())
        return {.outcome = link::StartedCopy::Outcome::busy};
    wire::Reader in(description);
    std::optional<RemoteBuffer> source = RemoteBuffer::read(in, description.empty() ? 0 : length);
    if (!source || !memory.map(*source))
        return {.outcome = link::StartedCopy::Outcome::unable};

    const bool is_mapped = source->count == 1 && source->is_in_pool();
    prepare(*copy, is_mapped ? Copy::Part::consume_mapped : Copy::Part::consume_relayed, {},
            *source, length);
    copy->consumer_ = &consumer;
    copy->begun_at_ = copy->stepped_at_ = std::chrono::steady_clock::now();
    return {link::StartedCopy::Outcome::started, copy, is_mapped ? Bytes() : invite(*copy, {})};
}

Bytes Copier::invite(Copy &copy, Segments target)
{
    const auto slot = static_cast<std::uint32_t>(&copy - reads_.data());
    generation_ = std::max(generation_ + 1, 1U);
    copy.slot_ = &ours_.slots[slot];
    copy.id_ = {slot, generation_};
    // Relaxed: the ring that carries the invitation publishes these.
    copy.slot_->relayed.store(copy.part_ != Copy::Part::read ? generation_ : 0,
                              std::memory_order_relaxed);
    copy.slot_->sender_units_done.store(0, std::memory_order_relaxed);
    copy.slot_->sender_failed.store(0, std::memory_order_relaxed);
    copy.slot_->claims.store(std::bit_cast<std::uint64_t>(Claims{generation_, 0, copy.units_}),
                             std::memory_order_relaxed);
    wire::Writer out(invitation_.data());
    RemoteBuffer::write(out.put(slot, generation_, std::uint64_t{copy.length_}), target, own_pool_);
    return {invitation_.data(), out.position()};
}

link::Transfer *Copier::assist(Bytes invitation, Segments source, std::size_t size,
                               ByteProducer *producer)
{
    wire::Reader in(invitation);
    const auto slot = in.get<std::uint32_t>();
    const auto generation = in.get<std::uint32_t>();
    const auto length = in.get<std::uint64_t>();
    const bool has_target = !in.rest().empty();
    std::optional<RemoteBuffer> target = RemoteBuffer::read(in, has_target ? length : 0);
    Copy *copy = std::ranges::find(sender_copies_, false, &Copy::in_use_);
    if (!target || slot >= copy_slots || length == 0 || length > size || (producer && has_target) ||
        copy == sender_copies_.end())
        return nullptr;
    const bool relayed = theirs_.slots[slot].relayed.load(std::memory_order_relaxed) == generation;
    const bool can_write = has_target && (memory.allows(Direction::write) || target->is_in_pool());
    if (!(relayed || can_write) || !memory.map(*target))
        return nullptr;

    prepare(*copy, relayed ? Copy::Part::relay : Copy::Part::help, source, *target, length);
    copy->producer_ = producer;
    copy->slot_ = &theirs_.slots[slot];
    copy->id_ = {slot, generation};
    return copy;
}

} // namespace weft::shm
