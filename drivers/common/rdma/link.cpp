// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/link.hpp"

#include "link/silence.hpp"
#include "runtime/log.hpp"

#include <ctime>
#include <unordered_map>

namespace weft::rdma {
namespace {

const Log link_log("rdma");

/// How long after a notice the bootstrap link is read at each poll. Otherwise it is once a tick.
constexpr Duration bootstrap_busy_poll_time = std::chrono::milliseconds(2);

/// A program that polls rarely after it has spun goes without a tick for many polls, and its peers
/// would take it for dead. So the bootstrap link is also read after this long, which is more than
/// any step of the coarse clock.
constexpr Duration max_bootstrap_poll_gap = std::chrono::milliseconds(12);

Duration coarse_time()
{
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

class CardLink final : public link::Link, private link::Events {
public:
    CardLink(std::vector<Card> cards, const Config &config, const link::Setup &setup)
        : link_context_(std::move(cards), config, setup),
          bootstrap_setup_(setup_for_bootstrap(setup)), review_(setup.settings, setup.clock.now())
    {
    }

    Result<> open(OpenTransport open_transport);

    std::optional<Ip> ip() const override { return bootstrap_->ip(); }
    std::vector<Ip> ips() override { return bootstrap_->ips(); }
    Result<> listen(EndpointIndex context) override { return bootstrap_->listen(context); }
    void stop_listening(EndpointIndex context) override { bootstrap_->stop_listening(context); }
    std::vector<int> descriptors() const override;
    link::DatagramPort *datagrams() override { return bootstrap_->datagrams(); }
    bool is_quiescent() const override { return bootstrap_->is_quiescent(); }

    Result<link::ChannelPtr> connect(EndpointIndex local, const Address &remote) override
    {
        Result<link::ChannelPtr> carried = bootstrap_->connect(local, remote);
        return carried ? adopt(std::move(*carried)) : std::move(carried);
    }

    std::size_t receive(std::span<link::Packet> burst) override;
    void tick(Instant now) override;
    link::WakeDeadlines arm(Instant now) override;

    const link::Link *bootstrap() const override { return bootstrap_.get(); }
    void report(StatsRow &row) const override
    {
        const Windows *windows = link_context_.rails.front().windows.get();
        row.count("packets_received", packets_)
            .text("card", link_context_.card.name)
            .level("card_port", link_context_.card.port_number)
            .text("send_keys", windows && windows->can_bind(1) ? "windows" : "registrations")
            .level("cards", link_context_.rails.size())
            .text("problem", link_context_.is_dead() ? "the card has failed" : "");
        transport_->report(row);
    }

private:
    void accepted(link::ChannelPtr carried, EndpointIndex local, const Address &remote) override
    {
        link_context_.setup.events.accepted(adopt(std::move(carried)), local, remote);
    }
    void failed(link::Channel &carried, const Error &error) override;
    void identified(link::Channel &carried, WorkerId worker) override
    {
        link_context_.setup.events.identified(owner_of(carried), worker);
    }
    void claimed(EndpointIndex local, const Address &other_name) override
    {
        link_context_.setup.events.claimed(local, other_name);
    }
    void paused(link::Channel &carried, bool is_paused) override
    {
        link_context_.setup.events.paused(owner_of(carried), is_paused);
    }
    void merged(link::Channel &duplicate, link::Channel &kept) override
    {
        link_context_.setup.events.merged(owner_of(duplicate), owner_of(kept));
    }

    /// The channel that the worker knows.
    link::Channel &owner_of(link::Channel &carried) const
    {
        const auto found = channels_.find(&carried);
        return found == channels_.end() ? carried : *found->second;
    }

    link::Setup setup_for_bootstrap(const link::Setup &setup);
    link::ChannelPtr adopt(link::ChannelPtr carried);
    std::size_t poll_bootstrap(std::span<link::Packet> burst);
    void reap_channels();
    bool fall_back_if_ready(Channel &channel);
    void read_events(Rail &rail);

    LinkContext link_context_;
    link::Setup bootstrap_setup_;
    std::unique_ptr<link::Link> bootstrap_;
    std::unique_ptr<Transport> transport_;
    /// By the bootstrap channel, or by its own address once it has given that up.
    std::unordered_map<link::Channel *, std::unique_ptr<Channel>> channels_;

    link::SilenceTimer review_;
    Backoff naps_;
    std::uint64_t packets_ = 0;
    Instant busy_poll_until_{};
    Duration bootstrap_polled_at_{};
    bool busy_polling_bootstrap_ = false;
    bool bootstrap_is_due_ = false;
};

link::Setup CardLink::setup_for_bootstrap(const link::Setup &setup)
{
    return {.events = *this,
            .address = setup.address,
            .outbound_only = setup.outbound_only,
            .settings = setup.settings,
            .clock = setup.clock,
            .placement = setup.placement,
            .shared_pool = setup.shared_pool,
            .falls_back = setup.falls_back,
            .negotiates = true,
            .partners = setup.partners,
            .is_any_port = setup.is_any_port};
}

Result<> CardLink::open(OpenTransport open_transport)
{
    bootstrap_ = WEFT_TRY(link_context_.setup.bootstrap->open(bootstrap_setup_));
    WEFT_TRY(link_context_.buffers.grow());
    transport_ = WEFT_TRY(open_transport(link_context_));

    for (const Rail &rail : link_context_.rails)
        link_log.info("using {}", rail.card.describe());
    return {};
}

std::vector<int> CardLink::descriptors() const
{
    std::vector<int> all = bootstrap_->descriptors();
    if (transport_->descriptor() >= 0)
        all.push_back(transport_->descriptor());
    return all;
}

link::ChannelPtr CardLink::adopt(link::ChannelPtr carried)
{
    link::Channel *key = carried.get();
    std::unique_ptr<Channel> channel = transport_->make_channel(std::move(carried));
    return link::ChannelPtr(channels_.emplace(key, std::move(channel)).first->second.get());
}

void CardLink::failed(link::Channel &carried, const Error &error)
{
    if (const auto found = channels_.find(&carried); found != channels_.end())
        found->second->on_bootstrap_failure(error);
    else
        link_context_.setup.events.failed(carried, error);
}

std::size_t CardLink::receive(std::span<link::Packet> burst)
{
    std::size_t count = 0;
    if (bootstrap_is_due_ || link_context_.expects_notice ||
        (!channels_.empty() && coarse_time() - bootstrap_polled_at_ > max_bootstrap_poll_gap))
        [[unlikely]]
        count = poll_bootstrap(burst.first(burst.size() / 2));
    count += transport_->receive(burst.subspan(count));
    if (!link_context_.waiting.empty()) [[unlikely]]
        for (Channel &channel : link_context_.waiting)
            channel.resume();
    packets_ += count;
    return count;
}

/// Returns the packets of the peers that the bootstrap link serves by itself.
std::size_t CardLink::poll_bootstrap(std::span<link::Packet> burst)
{
    bootstrap_polled_at_ = coarse_time();
    reap_channels();
    std::size_t kept = 0;
    for (link::Packet packet : burst.first(bootstrap_->receive(burst))) {
        if (const auto found = channels_.find(packet.channel); found != channels_.end()) {
            Channel &channel = *found->second;
            packet.bytes = channel.on_bootstrap_packet(packet.bytes);
            if (!fall_back_if_ready(channel))
                continue;
        }
        if (!packet.bytes.empty())
            burst[kept++] = packet;
    }
    for (Channel &channel : link_context_.with_notices) {
        channel.flush_notices();
        fall_back_if_ready(channel);
    }

    if (std::exchange(link_context_.expects_notice, false)) {
        busy_polling_bootstrap_ = true;
        busy_poll_until_ = link_context_.setup.clock.now() + bootstrap_busy_poll_time;
    }
    bootstrap_is_due_ = busy_polling_bootstrap_ || !link_context_.failing.empty() ||
                        !link_context_.released.empty() ||
                        bootstrap_->channels() > channels_.size();
    return kept;
}

void CardLink::reap_channels()
{
    while (!link_context_.failing.empty() && link_context_.failing.front()->is_ready_to_fail()) {
        Channel &channel = *link_context_.failing.pop_front();
        link_context_.setup.events.failed(channel, channel.outcome());
    }
    while (Channel *channel = link_context_.released.pop_front())
        channels_.erase(channel->bootstrap ? channel->bootstrap.get() : channel);
}

bool CardLink::fall_back_if_ready(Channel &channel)
{
    if (!channel.can_fall_back())
        return false;
    auto entry = channels_.extract(channel.bootstrap.get());
    entry.key() = &channel;
    channels_.insert(std::move(entry));
    channel.bootstrap->awaited = channel.awaited;
    link_context_.setup.events.replaced(channel, std::move(channel.bootstrap),
                                        channel.outcome().message);
    return true;
}

void CardLink::read_events(Rail &rail)
{
    const bool is_first = &rail.card == &link_context_.card;
    ibv_async_event event;
    while (ibv_get_async_event(rail.card.context.get(), &event) == 0) {
        ibv_ack_async_event(&event);
        rail.is_dead |= event.event_type == IBV_EVENT_DEVICE_FATAL ||
                        event.event_type == IBV_EVENT_CQ_ERR ||
                        event.event_type == IBV_EVENT_SRQ_ERR;
        if (is_first)
            transport_->on_event(event);
        if (!rail.is_dead)
            continue;
        for (const auto &[key, channel] : channels_) {
            if (is_first && channel->state() != Channel::State::dialling)
                channel->on_broken(ibv_event_type_str(event.event_type));
            channel->drop_pieces();
        }
    }
}

void CardLink::tick(Instant now)
{
    bootstrap_is_due_ = true;
    busy_polling_bootstrap_ = now < busy_poll_until_;
    if (const std::optional<Duration> polled = review_.due(now)) {
        for (const auto &[key, channel] : channels_)
            if (channel->state() < Channel::State::failing)
                channel->review(*polled);
        link_context_.buffers.try_again();
    }
    bootstrap_->tick(now);
    for (Rail &rail : link_context_.rails) {
        read_events(rail);
        rail.registry.catch_up();
    }
    transport_->tick(now);
}

link::WakeDeadlines CardLink::arm(Instant now)
{
    bootstrap_is_due_ = true;
    if (link_context_.expects_notice || !link_context_.failing.empty())
        return {.poll_by = now};
    link::WakeDeadlines rest = bootstrap_->arm(now);
    rest.poll_by = std::min(rest.poll_by, transport_->arm(now));
    if (transport_->descriptor() < 0)
        rest.poll_by = std::min(rest.poll_by, naps_.next(now, packets_));
    return rest;
}

} // namespace

Result<std::unique_ptr<link::Link>> open_link(std::vector<Card> cards, const Config &config,
                                              const link::Setup &setup,
                                              OpenTransport open_transport)
{
    auto link = std::make_unique<CardLink>(std::move(cards), config, setup);
    WEFT_TRY(link->open(open_transport));
    return std::unique_ptr<link::Link>(std::move(link));
}

} // namespace weft::rdma
