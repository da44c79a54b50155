// SPDX-License-Identifier: BSD-3-Clause
// --vdev=weft_efa0: Amazon's Elastic Fabric Adapter.
#include "efa/transport.hpp"

#include "common/rdma/driver.hpp"
#include "efa/channel.hpp"
#include "efa/library.hpp"
#include "runtime/log.hpp"
#include "runtime/random.hpp"

namespace weft::efa {
namespace {

using wire::QueueAddress;

const Log efa_log("rdma");

constexpr std::size_t most_sends = 1024;

/// How soon a sleeper wakes to send its receipts. Sending them before each sleep would double the
/// packets of a ping-pong.
constexpr Duration receipt_delay = std::chrono::milliseconds(1);

bool is_efa(ibv_context *card)
{
    efadv_device_attr limits{};
    const Library library;
    return library.query_device && library.query_device(card, &limits, sizeof limits) == 0;
}

void read_efa_keys(Devargs &args, rdma::Config &config)
{
    if (const std::string direct = args.text("direct", "auto"); direct == "0" || direct == "1")
        config.direct = direct == "1";
    else if (direct != "auto")
        args.refuse("direct", "auto, 0 or 1");
    if (config.traffic_class != 0)
        args.refuse("tclass", "0, because EFA has no traffic classes");
    if (config.devices.size() > 1)
        args.refuse("device", "one card's name, and open a worker for each card");
}

constexpr rdma::Kind efa_kind{
    .cards = {"EFA", is_efa}, .open = Transport::open, .read_own_keys = read_efa_keys};

const link::Registration registration(rdma::driver<efa_kind>("efa", 41));

} // namespace

Result<std::unique_ptr<rdma::Transport>> Transport::open(rdma::LinkContext &link_context)
{
    Limits limits = WEFT_TRY(Limits::of(link_context.card));
    limits.sends = std::min(limits.sends, most_sends);
    limits.receives = std::min(limits.receives, link_context.config.receives);
    limits.longest_packet = std::min<std::uint32_t>(limits.longest_packet, rdma::buffer_size);
    auto transport = std::make_unique<Transport>(link_context, limits);
    WEFT_TRY(transport->start());
    return std::unique_ptr<rdma::Transport>(std::move(transport));
}

Transport::Transport(rdma::LinkContext &link_context, const Limits &limits)
    : spare_buffers(link_context.setup.placement), link_context_(link_context), limits_(limits),
      room_(limits.sends), drain_counter_(link_context, limits.sends + limits.receives)
{
}

Result<> Transport::start()
{
    buffers_ = WEFT_TRY(
        rdma::Slab::open(link_context_.card, limits_.receives, link_context_.setup.placement));
    WEFT_TRY(open_queues());
    for (std::uint32_t buffer = 0; buffer < limits_.receives; ++buffer)
        refill({&buffer, 1});
    return {};
}

Result<> Transport::open_queues()
{
    const std::optional<bool> direct = link_context_.config.direct;
    const rdma::Card &card = link_context_.card;
    Result<> usable = direct == false ? Error{WEFT_ERR_INVALID, "direct=0 was given"}
                                      : check_direct_queues_exist(card);
    // First, because a card has few queue pairs, and the test takes one.
    if (usable && !direct)
        usable = test_direct_queues(card, limits_);
    pair_ = WEFT_TRY(QueuePair::open(card, limits_));
    Result<std::unique_ptr<Queues>> opened =
        usable ? direct_queues(pair_, limits_) : usable.error();
    if (opened) {
        queues_ = std::move(*opened);
        return {};
    }
    why_not_direct_ = opened.error().message;
    if (direct == true)
        return make_error(WEFT_ERR_INVALID, "{}, or leave out direct=1", why_not_direct_);
    if (opened.error().status == WEFT_ERR_INVALID)
        efa_log.info("{} is driven through libefa: {}", quote(card.name), why_not_direct_);
    else
        efa_log.warning("{} is driven through libefa: {}; direct=0 in --vdev=weft_efa0 skips that "
                        "test",
                        quote(card.name), why_not_direct_);
    queues_ = library_queues(pair_, limits_);
    return {};
}

void Transport::report(StatsRow &row) const
{
    row.text("queues", why_not_direct_.empty() ? "direct" : "libefa")
        .text("why_not_direct", why_not_direct_);
}

std::unique_ptr<rdma::Channel> Transport::make_channel(link::ChannelPtr bootstrap)
{
    return std::make_unique<Channel>(link_context_, *this, std::move(bootstrap));
}

// Queue numbers are used again at once. The key and the id tell a peer's run from its last.
QueueAddress Transport::add_channel(Channel &channel)
{
    QueueAddress address = pair_.address;
    address.packet_size = limits_.longest_packet - std::uint32_t{sizeof(wire::SrdHeader)};
    while (address.connection == 0 || !channels_.try_emplace(address.connection, &channel).second)
        address.connection = static_cast<std::uint32_t>(random_id()) & ~wire::SrdHeader::is_receipt;
    return address;
}

// The peer's reads work only once we have a route to it.
Result<Destination> Transport::create_destination(const QueueAddress &peer)
{
    auto found = routes_.find(peer.gid);
    if (found == routes_.end()) {
        Route route = WEFT_TRY(Route::open(link_context_.card, peer));
        found = routes_.emplace(peer.gid, std::move(route)).first;
    }
    return Destination{&found->second, peer.queue, peer.secret};
}

void Transport::add(const Destination &to, rdma::Buffer &packet)
{
    ++added_;
    --room_;
    const auto bytes = reinterpret_cast<std::uintptr_t>(packet.data);
    queues_->add(to, Operation::send, {bytes, 0, packet.key, 0, packet.length},
                 id_of(Kind::packet, reinterpret_cast<std::uintptr_t>(&packet)));
}

void Transport::add(const Destination &to, rdma::Copy &copy, const rdma::Piece &piece)
{
    ++added_;
    --room_;
    queues_->add(to, copy.direction == link::Direction::read ? Operation::read : Operation::write,
                 piece, id_of(Kind::piece, reinterpret_cast<std::uintptr_t>(&copy)));
}

bool Transport::end_batch()
{
    const bool posted = queues_->end_batch();
    room_ += posted ? 0 : added_;
    added_ = 0;
    return posted;
}

void Transport::tick(Instant)
{
    for (Channel &channel : owe_receipts)
        if (channel.send_receipt())
            owe_receipts.exclude(channel); // A post that fails may have stopped it.
}

void Transport::on_event(const ibv_async_event &)
{
    if (!link_context_.is_dead())
        return;
    // The card has no buffer after this, and none of its completions is read.
    queues_.reset();
    pair_.handle.reset();
    room_ = 0;
}

void Transport::refill(std::span<const std::uint32_t> buffers)
{
    if (!buffers.empty() && queues_)
        queues_->refill(buffers, buffers_);
}

bool Transport::on_received(const ibv_wc &done, std::uint32_t buffer)
{
    if (done.status != IBV_WC_SUCCESS)
        return true;
    wire::Reader in({buffers_.buffer(buffer), done.byte_len});
    const auto header = in.get<wire::SrdHeader>();
    const auto found = channels_.find(header.connection & ~wire::SrdHeader::is_receipt);
    if (found == channels_.end())
        return true;
    if ((header.connection & wire::SrdHeader::is_receipt) != 0) [[unlikely]]
        found->second->on_receipt(in.get<std::uint32_t>());
    return found->second->on_packet(header.sequence, in.rest());
}

std::size_t Transport::receive(std::span<link::Packet> burst)
{
    refill(batch_.take_used());
    inbox.begin(burst);
    const std::size_t asked = std::min(inbox.room(), rdma::max_burst);
    if (asked == 0)
        return inbox.filled();
    const auto polled = queues_ ? batch_.poll(*queues_, asked) : std::span<const ibv_wc>();

    for (const ibv_wc &done : polled) {
        const std::uint64_t value = subject_of(done);
        const Kind kind = kind_of(done);
        room_ += kind == Kind::receive ? 0 : 1;
        if (kind == Kind::receive) {
            const auto buffer = static_cast<std::uint32_t>(value);
            if (!on_received(done, buffer)) [[unlikely]] {
                // The card then runs out of buffers, and so holds the senders back.
                batch_.put_back({&done, polled.data() + polled.size()});
                return inbox.filled();
            }
            batch_.note_used(buffer);
        } else if (kind == Kind::piece) {
            auto &copy = *reinterpret_cast<rdma::Copy *>(value);
            static_cast<Channel &>(copy.channel).on_piece_done(copy, done);
        } else if (auto &packet = *reinterpret_cast<rdma::Buffer *>(value); packet.channel) {
            static_cast<Channel *>(packet.channel)->on_packet_done(packet, done);
        } else {
            link_context_.buffers.give_back(packet);
        }
    }
    // A drain is over only when its packets have all gone to the engine.
    drain_counter_.polled(polled.size(), asked, inbox.is_drained());
    return inbox.filled();
}

Instant Transport::arm(Instant now)
{
    refill(batch_.take_used());
    if (queues_ && descriptor() >= 0)
        batch_.arm(*queues_);
    if ((queues_ && batch_.has_entry()) || !inbox.is_drained())
        return now;
    Instant poll_by = Instant::max();
    for (const Channel &channel : owe_receipts)
        if (!channel.is_window_full())
            poll_by = now + receipt_delay;
    for (const rdma::Channel &channel : link_context_.waiting)
        poll_by = std::min(poll_by, static_cast<const Channel &>(channel).resumes_at());
    return poll_by;
}

} // namespace weft::efa
