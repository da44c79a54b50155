// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/channel.hpp"

namespace weft::rdma {
namespace {

using link::Direction;

/// Below it, two copies of the bytes cost less than registering them for one use.
constexpr std::size_t worth_registering = std::size_t{64} << 10;

/// The worker has room for few, and one peer that has stopped must not take them all.
constexpr std::size_t max_copies = 32;

class RegionRegistration final : public link::MemoryRegistration {
public:
    RegionRegistration(Registered registered, std::size_t length)
        : registered_(std::move(registered))
    {
        wire::Writer out(description_.data());
        wire::Extent{registered_.address, length, registered_.handle->rkey}.write(out);
    }

    Bytes description() const override { return description_; }
    void release() override { delete this; }

private:
    Registered registered_;
    std::array<std::byte, wire::Extent::size> description_;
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
    auto *lease = new (block) ExposedSendBuffer(ticket, link_context_.registry);
    if (const auto extents = lease->pins.take(source, total_length(source), Use::peers_source)) {
        leases_.push_back(*lease);
        return extents->write(description);
    }
    std::destroy_at(lease);
    link_context_.records.give_back(lease);
    return 0;
}

void Channel::withdraw(link::RendezvousId ticket)
{
    for (ExposedSendBuffer &lease : leases_) {
        if (lease.ticket < ticket)
            continue;
        if (lease.ticket > ticket)
            return;
        // The peer has not said that it is done, and must not read what the owner writes next.
        if (state_ == State::over)
            lease.pins.revoke();
        leases_.remove(lease);
        std::destroy_at(&lease);
        return link_context_.records.give_back(&lease);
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
    Registered registered = link_context_.registry.register_memory(memory, access);
    return registered.handle ? new (std::nothrow)
                                   RegionRegistration(std::move(registered), memory.size())
                             : nullptr;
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
    if (!remote || !is_open() || (abilities_ & ability_for(direction)) == 0)
        return {};
    void *block = link_context_.records.take();
    if (!block)
        return {};
    ++live_copies_;
    auto *copy = new (block) Copy(*this, link_context_.registry, direction, *remote, local, length);
    if (Buffer *bounce =
            length <= buffer_size ? link_context_.buffers.take(buffers_held_) : nullptr) {
        ++buffers_held_;
        copy->use_bounce_buffer(*bounce);
    } else if (length <= buffer_size || !copy->use_zero_copy()) {
        destroy(*copy);
        return {};
    }
    copies_.push_back(*copy);
    return {link::StartedCopy::Outcome::started, copy};
}

void Channel::destroy(Copy &copy)
{
    --live_copies_;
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
