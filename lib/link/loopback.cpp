// SPDX-License-Identifier: BSD-3-Clause
#include "link/driver.hpp"
#include "runtime/list.hpp"

#include <array>

namespace weft::link {
namespace {

constexpr std::size_t packet_bytes = std::size_t{32} << 10;

/// One buffer is written while the other is read.
class LoopChannel final : public Channel, public ListNode<> {
public:
    LoopChannel() : Channel(packet_bytes) { write_into(0); }

    Bytes take_packet()
    {
        const Bytes written(buffers_[writing_].data(), cursor_);
        if (!written.empty())
            write_into(1 - writing_);
        return written;
    }

    bool has_packet() const { return cursor_ != buffers_[writing_].data(); }

    bool open_packet(std::size_t length) override { return room().size() >= length; }
    void flush() override {}
    bool delivered() const override { return true; }
    void shut_down() override { List<LoopChannel>::exclude(*this); }
    void release() override
    {
        shut_down();
        delete this;
    }

private:
    void write_into(std::size_t buffer)
    {
        writing_ = buffer;
        cursor_ = buffers_[buffer].data();
        limit_ = cursor_ + packet_bytes;
    }

    std::size_t writing_ = 0;
    std::array<std::array<std::byte, packet_bytes>, 2> buffers_;
};

class LoopLink final : public Link {
public:
    std::optional<Ip> ip() const override { return std::nullopt; }
    Result<> listen(EndpointIndex) override { return {}; }
    void stop_listening(EndpointIndex) override {}
    void tick(Instant) override {}

    WakeDeadlines arm(Instant now) override
    {
        for (const LoopChannel &channel : channels_)
            if (channel.has_packet())
                return {.poll_by = now};
        return {};
    }

    Result<ChannelPtr> connect(EndpointIndex, const Address &) override
    {
        auto *channel = new LoopChannel;
        channels_.push_back(*channel);
        return ChannelPtr(channel);
    }

    std::size_t receive(std::span<Packet> burst) override
    {
        std::size_t count = 0;
        for (LoopChannel &channel : channels_) {
            if (const Bytes packet = channel.take_packet(); !packet.empty())
                burst[count++] = {&channel, packet};
            if (count == burst.size()) {
                // Those behind it go first next time.
                while (channels_.back() != &channel)
                    channels_.push_back(*channels_.pop_front());
                break;
            }
        }
        return count;
    }

private:
    List<LoopChannel> channels_;
};

class LoopDevice final : public Device {
public:
    Result<std::unique_ptr<Link>> open(const Setup &) override
    {
        return std::unique_ptr<Link>(std::make_unique<LoopLink>());
    }
};

} // namespace

const Driver loopback = {
    .name = "self",
    .by_default = Driver::Default::never,
    .rank = 0,
    .thresholds = {.eager_limit = 8 << 10, .rendezvous_from = 32 << 10, .grant_window = 1 << 20},
    .configure = [](Devargs &) -> std::unique_ptr<Device> {
        return std::make_unique<LoopDevice>();
    },
};

} // namespace weft::link
