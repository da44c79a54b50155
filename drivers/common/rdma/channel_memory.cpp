// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/channel.hpp"

namespace weft::rdma {
namespace {

using link::Direction;

/// Below it, two copies of the bytes cost less than registering them for one use.
constexpr std::size_t worth_registering = std::size_t{64} << 10;

/// The worker has room for few, and one peer that has stopped must not take them all.
constexpr std::size_t max_copies = 32;

/// Below it, a further card's round trip and registration cost more than its share saves.
constexpr std::size_t worth_striping = std::size_t{512} << 10;

static_assert(worth_striping / max_rails - max_rails * 4096 > buffer_size,
              "a stripe must not take a bounce buffer, which only the first card knows");

constexpr Duration rail_avoidance = std::chrono::seconds(30);

/// Writes the extents that wire::Extent describes, the first rail's first.
class DescriptionWriter {
public:
    explicit DescriptionWriter(MutableBytes room) : start_(room.data()), out_(room.data()) {}

    void add(const wire::Extent &extent, std::size_t rail)
    {
        if (rail == 1)
            wire::Extent{}.write(out_);
        extent.write(out_);
    }
    Bytes written() const { return {start_, out_.position()}; }

private:
    const std::byte *start_;
    wire::Writer out_;
};

class RegionRegistration final : public link::MemoryRegistration {
public:
    /// It goes on until a card refuses, and so the description may be empty.
    RegionRegistration(std::deque<Rail> &rails, MutableBytes memory, unsigned access)
    {
        DescriptionWriter out(room_);
        const std::size_t count = memory.size() >= worth_striping ? rails.size() : 1;
        for (std::size_t rail = 0; rail < count; ++rail) {
            Registered &made = registered_[rail];
            made = rails[rail].registry.register_memory(memory, access);
            if (!made.handle)
                break;
            out.add({made.address, memory.size(), made.handle->rkey}, rail);
        }
        description_ = out.written();
    }

    Bytes description() const override { return description_; }
    void release() override { delete this; }

private:
    std::array<Registered, max_rails> registered_;
    std::array<std::byte, link::max_description> room_;
    Bytes description_;
};

std::uint8_t ability_for(Direction direction)
{
    return direction == Direction::read ? wire::QueueAddress::reads : wire::QueueAddress::writes;
}

} // namespace

std::size_t Channel::pack_buffer(link::RendezvousId ticket, Segments source,
                                 MutableBytes description)
{
    void *block =
        (abilities_ & wire::QueueAddress::reads) != 0 ? link_context_.records.take() : nullptr;
    if (!block)
        return 0;
    auto *buffer = new (block) ExposedSendBuffer(ticket);
    DescriptionWriter out(description);
    const auto offer_on = [&](std::size_t rail, Bytes segment) {
        const std::optional<wire::Extent> extent = buffer->add(link_context_.rails[rail], segment);
        if (extent)
            out.add(*extent, rail);
        return extent.has_value();
    };
    const std::size_t length = total_length(source);
    bool is_whole = true;
    for_each_piece(source, 0, length, [&](Bytes segment) {
        is_whole = is_whole && offer_on(0, segment);
        const bool stripes = is_whole && segment.size() == length && length >= worth_striping;
        for (std::size_t rail = 1; stripes && rail < rails_ && offer_on(rail, segment);)
            ++rail;
    });
    if (is_whole) {
        exposed_.push_back(*buffer);
        return out.written().size();
    }
    std::destroy_at(buffer);
    link_context_.records.give_back(buffer);
    return 0;
}

void Channel::withdraw(link::RendezvousId ticket)
{
    for (ExposedSendBuffer &buffer : exposed_) {
        if (buffer.ticket < ticket)
            continue;
        if (buffer.ticket > ticket)
            return;
        // The peer has not said that it is done, and must not read what the owner writes next.
        if (state_ == State::over)
            buffer.revoke();
        exposed_.remove(buffer);
        std::destroy_at(&buffer);
        return link_context_.records.give_back(&buffer);
    }
}

link::StartedCopy Channel::read(Bytes description, Segments target, std::size_t length)
{
    return start_copy(description, 0, target, length, Direction::read);
}

link::MemoryRegistration *Channel::register_region(MutableBytes memory, std::uint32_t rights)
{
    unsigned access = 0;
    if ((rights & WEFT_READ) != 0)
        access |= IBV_ACCESS_REMOTE_READ;
    if ((rights & WEFT_WRITE) != 0)
        access |= IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE;
    // A card that cannot write refuses to register for it.
    if ((offered_.capabilities & wire::QueueAddress::writes) == 0)
        access &= IBV_ACCESS_REMOTE_READ;
    if (access == 0 || memory.empty())
        return nullptr;
    std::unique_ptr<RegionRegistration> made(
        new (std::nothrow) RegionRegistration(link_context_.rails, memory, access));
    return made && !made->description().empty() ? made.release() : nullptr;
}

link::StartedCopy Channel::start_rma(Bytes description, std::uint64_t offset, Segments local,
                                     Direction direction)
{
    const std::size_t length = total_length(local);
    const Bytes first(static_cast<const std::byte *>(local.front().base), local.front().length);
    if (length > buffer_size && length < worth_registering &&
        !link_context_.registry.would_keep(first))
        return {};
    return start_copy(description, offset, local, length, direction);
}

link::StartedCopy Channel::start_copy(Bytes description, std::uint64_t offset, Segments local,
                                      std::size_t length, Direction direction)
{
    if (live_copies_ == max_copies)
        return {.outcome = link::StartedCopy::Outcome::busy};
    const std::optional<Extents> remote = Extents::read(description, offset, length);
    if (!remote || !is_open() || (avoided_rails_ & 1) != 0 ||
        (abilities_ & ability_for(direction)) == 0)
        return {};
    const bool stripes = rails_ > 1 && length >= worth_striping && local.front().length >= length;
    link::Transfer *transfer =
        stripes ? add_stripes(description, offset, {local.front().base, length}, direction)
                : nullptr;
    if (!transfer)
        transfer = add_copy(0, *remote, local, length, direction);
    if (!transfer)
        return {};
    ++live_copies_;
    return {link::StartedCopy::Outcome::started, transfer};
}

Copy *Channel::add_copy(std::size_t rail, const Extents &remote, Segments local, std::size_t length,
                        Direction direction)
{
    void *block = link_context_.records.take();
    if (!block)
        return nullptr;
    auto *copy = new (block)
        Copy(*this, rail, link_context_.rails[rail].registry, direction, remote, length);
    if (Buffer *bounce =
            length <= buffer_size ? link_context_.buffers.take(buffers_held_) : nullptr) {
        ++buffers_held_;
        copy->use_bounce_buffer(*bounce, local);
    } else if (length <= buffer_size || !copy->use_zero_copy(local)) {
        destroy(*copy);
        return nullptr;
    }
    copies_.push_back(*copy);
    return copy;
}

StripedCopy *Channel::add_stripes(Bytes description, std::uint64_t offset,
                                  const weft_segment &local, Direction direction)
{
    // A description that names a further rail has a single extent for each.
    std::array<std::pair<std::size_t, wire::Extent>, max_rails> usable{};
    std::size_t count = 0;
    for (std::size_t rail = 0; rail < rails_; ++rail)
        if (const auto whole = Extents::read(description, rail, offset, local.length);
            whole && (avoided_rails_ >> rail & 1) == 0 && !link_context_.rails[rail].is_dead)
            usable[count++] = {rail, whole->front()};
    void *block = count > 1 ? link_context_.records.take() : nullptr;
    if (!block)
        return nullptr;

    auto *striped = new (block) StripedCopy;
    constexpr std::size_t page = 4096;
    const std::size_t share = round_up(local.length / count + 1, page);
    for (std::size_t at = 0; at < count; ++at) {
        const std::size_t start = at * share;
        const weft_segment part{static_cast<std::byte *>(local.base) + start,
                                std::min(share, local.length - start)};
        const auto &[rail, whole] = usable[at];
        Extents remote;
        remote.add({whole.address + start, part.length, whole.key});
        Copy *stripe = add_copy(rail, remote, {&part, 1}, part.length, direction);
        if (!stripe) {
            for (Copy *earlier : striped->stripes())
                copies_.remove(*earlier);
            destroy(*striped);
            return nullptr;
        }
        striped->add(*stripe);
    }
    return striped;
}

void Channel::avoid_rail(std::size_t rail)
{
    avoided_rails_ |= static_cast<std::uint8_t>(1U << rail);
    avoid_rails_for_ = rail_avoidance;
}

void Channel::destroy(StripedCopy &copy)
{
    for (Copy *stripe : copy.stripes())
        destroy(*stripe);
    std::destroy_at(&copy);
    link_context_.records.give_back(&copy);
}

void Channel::destroy(Copy &copy)
{
    if (copy.bounce)
        give_back(*copy.bounce);
    std::destroy_at(&copy);
    link_context_.records.give_back(&copy);
}

void Channel::abandon_copies()
{
    while (Copy *copy = copies_.front())
        copy->abandon();
}

} // namespace weft::rdma
