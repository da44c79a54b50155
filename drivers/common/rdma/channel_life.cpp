// SPDX-License-Identifier: BSD-3-Clause
#include "common/rdma/channel.hpp"
#include "runtime/log.hpp"
#include "runtime/text.hpp"

namespace weft::rdma {
namespace {

using wire::Notice;

const Log channel_log("rdma");

constexpr std::size_t longest_reason = 400;
/// An honest peer asks for one thing at a time.
constexpr std::size_t max_notice_backlog = 4096;
/// Room for all that an open channel has to say at once about one card, so that it needs no more
/// memory.
constexpr std::size_t reserved_notice_backlog = 256;

std::string_view name_of(wire::Fabric fabric)
{
    switch (fabric) {
    case wire::Fabric::infiniband:
        return "InfiniBand";
    case wire::Fabric::roce:
        return "RoCE";
    case wire::Fabric::efa:
        return "EFA";
    }
    return "a fabric that this release does not know";
}

std::string_view as_text(Bytes bytes)
{
    return {reinterpret_cast<const char *>(bytes.data()), bytes.size()};
}

} // namespace

Channel::Channel(LinkContext &link_context, link::ChannelPtr control)
    : link::Channel(link::min_packet_size), bootstrap(std::move(control)),
      link_context_(link_context)
{
    link_context.with_notices.push_back(*this);
    link_context.expects_notice = true;
}

Channel::~Channel()
{
    link_context_.with_notices.exclude(*this);
    link_context_.waiting.exclude(*this);
    link_context_.released.exclude(*this);
}

void Channel::send_notice(Notice type, Bytes body) noexcept
try {
    if (state_ >= State::failing)
        return;
    const wire::NoticeHeader header{type, 0, static_cast<std::uint16_t>(body.size())};
    const std::size_t at = notice_backlog_.size();
    notice_backlog_.resize(at + sizeof header + body.size());
    wire::Writer(&notice_backlog_[at]).put(header).put_bytes(body);
    link_context_.with_notices.include(*this);
    link_context_.expects_notice = true;
} catch (const std::bad_alloc &) {
    run_out_of_memory();
}

void Channel::flush_notices() noexcept
try {
    if (state_ == State::dialling && bootstrap->open_packet(link::min_packet_size))
        offer();
    if (state_ == State::probing && sealed_ == 0)
        probe();
    write_notice_backlog();
    if (notice_backlog_.empty() && state_ != State::dialling && state_ != State::declined &&
        (state_ != State::probing || sealed_ != 0))
        link_context_.with_notices.exclude(*this);
} catch (const std::bad_alloc &) {
    run_out_of_memory();
}

void Channel::write_notice_backlog()
{
    Bytes left = notice_backlog_;
    while (!left.empty()) {
        const std::size_t size =
            sizeof(wire::NoticeHeader) + wire::load_once<wire::NoticeHeader>(left.data()).length;
        if (bootstrap->room().size() < size && !bootstrap->open_packet(size))
            break;
        copy_bytes(bootstrap->room().data(), left.data(), size);
        bootstrap->commit(size);
        left = left.subspan(size);
    }
    bootstrap->flush();
    notice_backlog_.erase(notice_backlog_.begin(), notice_backlog_.end() - std::ssize(left));
}

void Channel::offer()
{
    if (!bootstrap->peer_negotiates()) {
        state_ = State::declined;
        peer_declined_ = true;
        outcome_.message = "the peer has no RDMA link";
        return;
    }
    state_ = State::offered;
    notice_backlog_.reserve(reserved_notice_backlog * link_context_.rails.size());
    if (link_context_.is_dead())
        return decline(
            fmt::format("{} has failed; see the kernel's log", quote(link_context_.card.name)));
    const Result<wire::QueueAddress> own = prepare();
    if (!own)
        return decline(own.error().message);
    offered_ = *own;
    offered_.packet_size = std::min(offered_.packet_size, link_context_.config.packet_size);
    offered_.rail = static_cast<std::uint8_t>(link_context_.rails.size() - 1);
    send_notice(Notice::offer, offered_);
}

Bytes Channel::on_bootstrap_packet(Bytes packet) noexcept
try {
    link_context_.expects_notice = true;
    if (state_ == State::dialling)
        offer();
    wire::Reader in(packet);
    while (!in.rest().empty() && !peer_declined_ && state_ != State::over) {
        const auto header = in.get<wire::NoticeHeader>();
        const wire::Reader body(in.take(header.length));
        if (!in.ok() || !on_notice(header.type, body) ||
            notice_backlog_.size() > max_notice_backlog) {
            fail(WEFT_ERR_PROTOCOL, "it sent a malformed or unexpected RDMA notice; "
                                    "check that process for memory corruption");
            return {};
        }
    }
    return in.rest();
} catch (const std::bad_alloc &) {
    run_out_of_memory();
    return {};
}

bool Channel::on_notice(Notice type, wire::Reader body)
{
    if (type == Notice::declined && state_ <= State::declined && !is_open()) {
        peer_declined_ = true;
        decline(fmt::format("the peer says {}", quote(as_text(body.rest()), longest_reason)));
        return true;
    }
    if (state_ >= State::declined)
        return true; // It crossed with this side's end.

    switch (type) {
    case Notice::offer: {
        const auto peer = body.get<wire::QueueAddress>();
        if (!body.ok() || state_ != State::offered || peer.packet_size < link::min_packet_size)
            return false;
        on_offer(peer);
        return true;
    }
    case Notice::joined:
        if (state_ != State::joined)
            return false;
        state_ = State::probing;
        link_context_.with_notices.include(*this);
        return true;
    case Notice::passed:
        if (state_ == State::passed)
            state_ = State::open;
        return state_ >= State::probing && !std::exchange(peer_passed_, true);
    case Notice::qp_request:
    case Notice::qp_reply:
    case Notice::restart:
    case Notice::rejoined:
    case Notice::rest:
        return state_ >= State::probing && on_qp_notice(type, body);
    default:
        return type != Notice::declined;
    }
}

void Channel::on_offer(const wire::QueueAddress &peer)
{
    if (peer.fabric != offered_.fabric)
        return decline(
            fmt::format("this side is on {} and the other on {}; choose devices of one fabric",
                        name_of(offered_.fabric), name_of(peer.fabric)));
    if (const Result<> joined = join(peer); !joined)
        return decline(joined.error().message);
    packet_size_ = std::min(offered_.packet_size, peer.packet_size);
    abilities_ = offered_.capabilities & peer.capabilities;
    rails_ = static_cast<std::uint8_t>(std::min(offered_.rail, peer.rail) + 1);
    state_ = State::joined;
    send_notice(Notice::joined);
}

void Channel::on_probe_passed()
{
    state_ = peer_passed_ ? State::open : State::passed;
    supports_rma = abilities_ != 0;
    send_notice(Notice::passed);
}

void Channel::on_broken(std::string_view what) noexcept
try {
    if (state_ < State::passed)
        return decline(fmt::format("no packet gets from {} to the peer's card ({}); check that "
                                   "they are on one fabric, or set gid=",
                                   quote(link_context_.card.name), what));
    if (state_ >= State::declined)
        return;
    is_broken_ = true;
    fail(WEFT_ERR_PEER_GONE,
         fmt::format("{} reports: {}; the process has exited, or a card has failed",
                     quote(link_context_.card.name), what));
} catch (const std::bad_alloc &) {
    run_out_of_memory();
}

Duration Channel::outage_limit() const
{
    const Settings &settings = link_context_.setup.settings;
    if (state_ >= State::passed)
        return settings.network_timeout();
    // Cards that have never reached each other are likelier to be on different fabrics.
    return state_ == State::probing && !link_context_.setup.falls_back ? settings.connect_timeout
                                                                       : Duration{};
}

// Only a new error ends the channel: while a restart waits for the peer, the bootstrap link times
// that.
bool Channel::on_unreachable(std::string_view what) noexcept
try {
    if (state_ >= State::declined)
        return false;
    if (std::exchange(confirmed_at_outage_, confirmed_) != confirmed_)
        outage_ = {};
    if (outage_ < outage_limit())
        return true;
    if (state_ < State::passed) {
        on_broken(what);
        return false;
    }
    is_broken_ = true;
    fail(WEFT_ERR_PEER_GONE,
         fmt::format("no packet has got from {} to its card for {} ({}); check the fabric, or "
                     "raise peer_timeout in --vdev=weft_engine0",
                     quote(link_context_.card.name), to_string(outage_limit()), what));
    return false;
} catch (const std::bad_alloc &) {
    run_out_of_memory();
    return false;
}

void Channel::decline(std::string why)
{
    if (state_ == State::declined)
        return;
    // The peer must not fall back alone, or the bootstrap link would take what no one reads.
    if (!link_context_.setup.falls_back) {
        is_broken_ = true;
        return fail(WEFT_ERR_UNREACHABLE, why + "; or add --vdev=weft_udp0 to fall back to it");
    }
    halt();
    state_ = State::declined;
    outcome_.message = std::move(why);
    const Bytes text = std::as_bytes(std::span(outcome_.message));
    send_notice(Notice::declined, text.first(std::min(text.size(), longest_reason)));
}

void Channel::fail(Status status, std::string_view why) noexcept
{
    if (state_ >= State::failing)
        return;
    state_ = State::failing;
    is_broken_ |= status == WEFT_ERR_RESOURCE;
    // The peer is told to look here, and nothing may be pending on this side.
    if (is_broken_ && status != WEFT_ERR_PEER_GONE)
        channel_log.warning("a connection has failed: {}", why);
    outcome_ = make_error(status, "{}", why);
    // One drain may be under way; the bootstrap link needs two polls to tell of a close.
    fails_at_drain_ = link_context_.cq_drains + 3;
    link_context_.failing.push_back(*this);
    link_context_.with_notices.exclude(*this);
    link_context_.expects_notice = true;
}

void Channel::on_bootstrap_failure(const Error &error) noexcept
{
    const auto close_status = std::bit_cast<wire::CloseStatus>(bootstrap->peer_close_code());
    const std::uint64_t missing = (sealed_ - close_status.received) & wire::CloseStatus::count_mask;
    if (close_status.is_given && missing <= sealed_)
        received_by_peer_ = sealed_ - missing;
    confirmed_ = std::max(confirmed_, received_by_peer_);

    const std::string_view why =
        close_status.broken
            ? "its RDMA queue to this side failed; see its log, and check the fabric"
            : std::string_view(error.message);
    if (state_ == State::failing && outcome_.status == WEFT_ERR_PEER_GONE)
        outcome_ = make_error(error.status, "{}", why);
    fail(error.status, why);
}

void Channel::review(Duration polled)
{
    // What the card brings from a peer breaks its silence, although the bootstrap link hears
    // nothing.
    const std::uint64_t brought = received_ + pieces_done_;
    bootstrap->awaited = std::exchange(brought_at_review_, brought) == brought &&
                         (awaited || !is_open() || !delivered_to_mark());
    if (is_in_outage())
        outage_ += polled;
    avoid_rails_for_ -= std::min(avoid_rails_for_, polled);
    if (avoid_rails_for_ == Duration{})
        avoided_rails_ = 0;
    continue_restart();
}

Duration Channel::silent_for() const
{
    return std::max(bootstrap ? bootstrap->silent_for() : Duration{},
                    is_in_outage() ? outage_ : Duration{});
}

void Channel::halt()
{
    if (Buffer *packet = end_packet())
        give_back(*packet);
    abandon_copies();
    link_context_.waiting.exclude(*this);
    stop();
}

void Channel::shut_down()
{
    if (state_ == State::over)
        return;
    state_ = State::over;
    halt();
    link_context_.failing.exclude(*this);
    if (bootstrap) {
        // The card's own acknowledgement may never be asked for, or come too late.
        const auto received = static_cast<std::uint32_t>(received_);
        bootstrap->set_close_code(std::bit_cast<std::uint32_t>(
            wire::CloseStatus{received & wire::CloseStatus::count_mask, is_broken_, true}));
        bootstrap->shut_down();
    }
    link_context_.expects_notice = true;
    link_context_.with_notices.exclude(*this);
}

void Channel::release()
{
    shut_down();
    link_context_.released.push_back(*this);
}

void Channel::report(StatsRow &row) const
{
    row.count("packets_sent", sealed_)
        .count("packets_received", received_)
        .count("card_copies", pieces_done_)
        .level("in_flight", sealed_ - std::min(sealed_, confirmed_))
        .level("packet_size", packet_size_)
        .level("cards", rails_ - static_cast<unsigned>(std::popcount(avoided_rails_)));
}

link::BlockReason Channel::block_reason() const
{
    if (state_ == State::dialling && bootstrap)
        return {true, bootstrap->block_reason().waits_for, {}};
    if (!is_open())
        return {true, "the peer to poll, and a first packet to pass between the cards", {}};
    if (is_in_outage())
        return {false, "the fabric to carry packets again, and the peer to poll", {}};
    return {false, "the card to deliver earlier packets, for which the peer has to poll", {}};
}

} // namespace weft::rdma
