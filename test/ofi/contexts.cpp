// SPDX-License-Identifier: BSD-3-Clause
// Scalable endpoints and shared contexts.
#include "ofi/side.hpp"

#include <rdma/fi_endpoint.h>

#include <deque>
#include <thread>

using namespace weft::test;

namespace {

constexpr int context_bits = 8;
constexpr std::size_t lanes = 3;
constexpr std::size_t lane_sizes[lanes] = {100, 20'000, 1 << 20};

Owned<fid_cq> open_tagged_queue(const Side &side)
{
    fi_cq_attr attributes{};
    attributes.format = FI_CQ_FORMAT_TAGGED;
    attributes.wait_obj = FI_WAIT_FD;
    return must_open(fi_cq_open, side.domain.get(), &attributes);
}

fi_cq_tagged_entry next_entry(fid_cq *queue, fi_addr_t *source = nullptr)
{
    fi_cq_tagged_entry entry{};
    CHECK_EQ(fi_cq_sreadfrom(queue, &entry, 1, source, nullptr, patience_ms), 1);
    return entry;
}

/// One way of one index, with a queue of its own.
struct Lane {
    Owned<fid_cq> queue;
    Owned<fid_ep> context;
};

/// On a side's domain, whose own endpoint is left alone.
struct Scalable {
    explicit Scalable(const Side &on) : side(on)
    {
        fi_av_attr attributes{};
        attributes.rx_ctx_bits = context_bits;
        av = must_open(fi_av_open, side.domain.get(), &attributes);
        side.info->ep_attr->tx_ctx_cnt = side.info->ep_attr->rx_ctx_cnt = lanes;
        endpoint = must_open(fi_scalable_ep, side.domain.get(), side.info.get());
        CHECK_EQ(fi_scalable_ep_bind(endpoint.get(), &av->fid, 0), 0);
        CHECK_EQ(fi_enable(endpoint.get()), 0);
    }

    ~Scalable()
    {
        for (std::deque<Lane> *way : {&tx, &rx})
            for (Lane &lane : *way)
                lane.context.reset();
    }

    fid_ep *add(std::deque<Lane> &way, std::uint64_t binding = 0)
    {
        const auto index = static_cast<int>(way.size());
        fid_ep *context = nullptr;
        CHECK_EQ(&way == &tx ? fi_tx_context(endpoint.get(), index, nullptr, &context, nullptr)
                             : fi_rx_context(endpoint.get(), index, nullptr, &context, nullptr),
                 0);
        way.push_back({open_tagged_queue(side), Owned<fid_ep>(context)});
        binding |= &way == &tx ? FI_TRANSMIT : FI_RECV;
        CHECK_EQ(fi_ep_bind(context, &way.back().queue->fid, binding), 0);
        return context;
    }

    /// Index 0 has both contexts before either is enabled. The others get one after the other.
    void start()
    {
        for (fid_ep *context : {add(tx), add(rx)})
            CHECK_EQ(fi_enable(context), 0);
        for (std::deque<Lane> *way : {&tx, &rx, &rx, &tx})
            CHECK_EQ(fi_enable(add(*way)), 0);
    }

    fi_addr_t insert(fid_ep *peer) const
    {
        const Name name = name_of(peer);
        fi_addr_t index = FI_ADDR_NOTAVAIL;
        CHECK_EQ(fi_av_insert(av.get(), name.data(), 1, &index, 0, nullptr), 1);
        return index;
    }

    const Side &side;
    Owned<fid_av> av;
    Owned<fid_ep> endpoint;
    std::deque<Lane> tx;
    std::deque<Lane> rx;
};

fi_addr_t on_lane(fi_addr_t index, std::size_t lane)
{
    return fi_rx_addr(index, static_cast<int>(lane), context_bits);
}

} // namespace

TEST(each_context_of_a_scalable_endpoint_reaches_each_of_another)
{
    const Side side_a({.enabled = false});
    const Side side_b; // There an ordinary endpoint has number 0.
    Scalable a(side_a);
    Scalable b(side_b);
    b.insert(side_b.ep);
    const fi_addr_t to_b = a.insert(b.endpoint.get());
    const fi_addr_t to_a = b.insert(a.endpoint.get());
    CHECK_EQ(fi_enable(side_a.ep), 0); // It must not take the number of one that is yet to open.
    a.start();
    b.start();

    for (std::size_t from = 0; from < lanes; ++from) {
        for (std::size_t to = 0; to < lanes; ++to) {
            const std::size_t size = lane_sizes[(from + to) % lanes];
            const std::vector<std::byte> out = payload(size, from * lanes + to);
            Inbox in(size);
            const fi_addr_t source = to == 0 ? FI_ADDR_UNSPEC : on_lane(to_a, from);
            POST(fi_trecv(b.rx[to].context.get(), in.room().data(), size, nullptr, source, 7, 0,
                          &in));
            POST(fi_tsend(a.tx[from].context.get(), out.data(), size, nullptr, on_lane(to_b, to), 7,
                          context(from)));
            fi_addr_t sender = FI_ADDR_NOTAVAIL;
            CHECK(next_entry(b.rx[to].queue.get(), &sender).op_context == &in);
            CHECK(sender == to_a && in.has(size, from * lanes + to));
            CHECK(next_entry(a.tx[from].queue.get()).op_context == context(from));
        }
    }
    CHECK(side_a.is_quiet() && side_b.is_quiet());

    std::vector<std::byte> memory(100);
    const Owned<fid_mr> region = side_b.expose(memory, 5);
    const std::vector<std::byte> out = payload(memory.size(), 9);
    POST(fi_writedata(a.tx[1].context.get(), out.data(), out.size(), nullptr, 42, on_lane(to_b, 2),
                      0, 5, nullptr));
    CHECK(next_entry(b.rx[2].queue.get()).data == 42 && memory == out);
    next_entry(a.tx[1].queue.get());

    fi_addr_t removed = to_b;
    CHECK_EQ(fi_av_remove(a.av.get(), &removed, 1, 0), 0);
    CHECK_EQ(fi_tinject(a.tx[0].context.get(), nullptr, 0, on_lane(to_b, 1), 0), -FI_EINVAL);
}

TEST(a_context_whose_partner_is_not_enabled_heeds_its_flags_from_the_first_post)
{
    const Side side;
    Scalable scalable(side);
    fid_ep *sender = scalable.add(scalable.tx, FI_SELECTIVE_COMPLETION);
    scalable.add(scalable.rx);
    CHECK_EQ(fi_enable(sender), 0);
    const fi_addr_t to = scalable.insert(side.ep);
    POST(fi_tsend(sender, nullptr, 0, nullptr, to, 1, context(1)));
    const fi_msg_tagged reported = {nullptr, nullptr, 0, to, 1, 0, context(2), 0};
    POST(fi_tsendmsg(sender, &reported, FI_COMPLETION));
    CHECK(next_entry(scalable.tx[0].queue.get()).op_context == context(2));
}

TEST(threads_use_a_context_each)
{
    constexpr std::uint64_t rounds = 200;
    const Side side({.threading = FI_THREAD_SAFE, .enabled = false});
    Scalable both(side);
    const fi_addr_t self = both.insert(both.endpoint.get());
    both.start();
    std::array<std::uint64_t, lanes> sound{};
    const auto pass_round = [&](std::size_t lane) {
        for (std::uint64_t &round = sound[lane]; round < rounds; ++round) {
            const std::size_t size = lane_sizes[round % 16 == 0 ? 2 : round % 2];
            const std::vector<std::byte> out = payload(size, round);
            Inbox in(size);
            fi_cq_tagged_entry entry{};
            if (fi_trecv(both.rx[lane].context.get(), in.room().data(), size, nullptr,
                         FI_ADDR_UNSPEC, round, 0, nullptr) != 0 ||
                fi_tsend(both.tx[lane].context.get(), out.data(), size, nullptr,
                         on_lane(self, (lane + 1) % lanes), round, nullptr) != 0 ||
                fi_cq_sread(both.rx[lane].queue.get(), &entry, 1, nullptr, patience_ms) != 1 ||
                fi_cq_sread(both.tx[lane].queue.get(), &entry, 1, nullptr, patience_ms) != 1 ||
                !in.has(size, round))
                return;
        }
    };
    {
        const std::jthread threads[] = {std::jthread(pass_round, 0), std::jthread(pass_round, 1),
                                        std::jthread(pass_round, 2)};
    }
    CHECK(std::ranges::count(sound, rounds) == lanes);
}

TEST(contexts_are_counted_and_close_before_their_endpoint)
{
    const Side side({.enabled = false});
    Scalable scalable(side);
    const fi_addr_t self = scalable.insert(scalable.endpoint.get());
    scalable.start();
    fid_ep *unopened = nullptr;
    for (const int index : {-1, int{lanes}})
        CHECK_EQ(fi_tx_context(scalable.endpoint.get(), index, nullptr, &unopened, nullptr),
                 -FI_EINVAL);
    CHECK_EQ(fi_rx_context(scalable.endpoint.get(), 0, nullptr, &unopened, nullptr), -FI_EBUSY);
    CHECK_EQ(fi_close(&scalable.endpoint->fid), -FI_EBUSY);
    CHECK_EQ(fi_tinject(scalable.endpoint.get(), nullptr, 0, self, 0), -FI_EOPBADSTATE);
    CHECK_EQ(fi_tinject(scalable.tx[0].context.get(), nullptr, 0, on_lane(self, 200), 0),
             -FI_EINVAL);
}

TEST(a_receive_context_keeps_its_receives_and_messages_when_its_partner_closes)
{
    const Side side({.enabled = false});
    Scalable scalable(side);
    const fi_addr_t self = scalable.insert(scalable.endpoint.get());

    scalable.start();
    fid_ep *receiver = scalable.rx[0].context.get();
    fid_ep *sender = scalable.tx[2].context.get();
    const std::vector<std::byte> out = payload(100, 1);
    Inbox early(out.size());
    Inbox late(out.size());
    POST(fi_trecv(receiver, early.room().data(), out.size(), nullptr, FI_ADDR_UNSPEC, 1, 0,
                  context(1)));
    POST(fi_trecv(receiver, nullptr, 0, nullptr, FI_ADDR_UNSPEC, 3, 0, context(3)));
    POST(fi_tinject(sender, out.data(), out.size(), on_lane(self, 0), 2));
    POST(fi_tinject(sender, nullptr, 0, on_lane(self, 0), 3));
    CHECK(next_entry(scalable.rx[0].queue.get()).op_context == context(3));

    POST(fi_tinject(scalable.tx[0].context.get(), out.data(), out.size(), on_lane(self, 0), 1));
    scalable.tx[0].context.reset();
    CHECK_EQ(fi_close(&scalable.tx[0].queue.release()->fid), 0);
    CHECK(next_entry(scalable.rx[0].queue.get()).op_context == context(1) &&
          early.has(out.size(), 1));
    POST(fi_trecv(receiver, late.room().data(), out.size(), nullptr, FI_ADDR_UNSPEC, 2, 0,
                  context(2)));
    CHECK(next_entry(scalable.rx[0].queue.get()).op_context == context(2) &&
          late.has(out.size(), 1));
}

TEST(a_receive_context_is_written_to_after_its_partner_has_closed)
{
    const Side side({.enabled = false});
    Scalable scalable(side);
    const fi_addr_t self = scalable.insert(scalable.endpoint.get());
    scalable.start();
    scalable.tx[0].context.reset();
    std::vector<std::byte> memory(100);
    const Owned<fid_mr> region = side.expose(memory, 5);
    const std::vector<std::byte> out = payload(memory.size(), 9);
    POST(fi_writedata(scalable.tx[2].context.get(), out.data(), out.size(), nullptr, 42,
                      on_lane(self, 0), 0, 5, nullptr));
    CHECK(next_entry(scalable.rx[0].queue.get()).data == 42 && memory == out);
}

TEST(endpoints_share_a_transmit_and_a_receive_context)
{
    const Side sender;
    Side side({.enabled = false});
    side.endpoint.reset();
    Owned<fid_cq> queues[] = {open_tagged_queue(side), open_tagged_queue(side)};
    const Owned<fid_stx> transmit =
        must_open(fi_stx_context, side.domain.get(), side.info->tx_attr);
    const Owned<fid_ep> receive = must_open(fi_srx_context, side.domain.get(), side.info->rx_attr);
    side.info->ep_attr->tx_ctx_cnt = side.info->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    std::array<Owned<fid_ep>, 2> members;
    for (std::size_t at = 0; at < members.size(); ++at) {
        members[at] = must_open(fi_endpoint, side.domain.get(), side.info.get());
        for (fid *shared : {&side.av->fid, &transmit->fid, &receive->fid})
            CHECK_EQ(fi_ep_bind(members[at].get(), shared, 0), 0);
        CHECK_EQ(fi_ep_bind(members[at].get(), &queues[at]->fid, FI_TRANSMIT | FI_RECV), 0);
        CHECK_EQ(fi_enable(members[at].get()), 0);
        CHECK_EQ(sender.insert(name_of(members[at].get())), at);
    }
    const fi_addr_t to_sender = side.insert(name_of(sender.ep));
    CHECK(fi_close(&transmit->fid) == -FI_EBUSY && fi_close(&receive->fid) == -FI_EBUSY);
    CHECK_EQ(fi_recv(members[0].get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, nullptr), -FI_EINVAL);

    for (const std::size_t size : lane_sizes) {
        for (std::size_t at = 0; at < members.size(); ++at) {
            const std::vector<std::byte> out = payload(size, at);
            Inbox in(size);
            POST(fi_recv(receive.get(), in.room().data(), size, nullptr,
                         at == 0 ? to_sender : FI_ADDR_UNSPEC, &in));
            POST(fi_send(sender.ep, out.data(), size, nullptr, at, context(0)));
            CHECK(next_entry(queues[at].get()).op_context == &in && in.has(size, at));
            CHECK_EQ(sender.next().err, 0);

            POST(fi_send(members[at].get(), nullptr, 0, nullptr, to_sender, context(1)));
            POST(fi_recv(sender.ep, nullptr, 0, nullptr, at, context(2)));
            CHECK(next_entry(queues[at].get()).op_context == context(1) &&
                  sender.next().op_context == context(2));
        }
    }

    // A buffer's release comes after its messages, although the provider has looked at them all.
    Inbox in(200);
    const iovec room = {in.room().data(), in.room().size()};
    const fi_msg many = {&room, nullptr, 1, FI_ADDR_UNSPEC, &in, 0};
    POST(fi_recvmsg(receive.get(), &many, FI_MULTI_RECV));
    for (std::size_t at = 0; at < members.size(); ++at) {
        POST(fi_inject(sender.ep, payload(100, at).data(), 100, at));
        await([&] { return fi_cq_read(queues[at].get(), nullptr, 0) == 0; });
    }
    CHECK_EQ(next_entry(queues[1].get()).flags, std::uint64_t{FI_MSG | FI_RECV});
    fi_cq_tagged_entry early;
    CHECK_EQ(fi_cq_read(queues[1].get(), &early, 1), -FI_EAGAIN);
    CHECK_EQ(next_entry(queues[0].get()).flags, std::uint64_t{FI_MSG | FI_RECV});
    CHECK_EQ(next_entry(queues[0].get()).flags, std::uint64_t{FI_MULTI_RECV});

    // It lets go of the queue of an endpoint that closes, and reports to the next one's.
    POST(fi_recv(receive.get(), nullptr, 0, nullptr, FI_ADDR_UNSPEC, context(3)));
    members[0].reset();
    CHECK_EQ(fi_close(&queues[0].release()->fid), 0);
    CHECK_EQ(fi_cancel(&receive->fid, context(3)), 0);
    fi_cq_err_entry canceled{};
    CHECK(fi_cq_readerr(queues[1].get(), &canceled, 0) == 1 && canceled.op_context == context(3));
    members[1].reset();
    CHECK(fi_close(&queues[1].release()->fid) == 0 && fi_close(&side.av.release()->fid) == 0);
}

TEST(a_shared_transmit_context_has_no_options_and_nothing_to_cancel)
{
    const Side side;
    const Owned<fid_stx> shared = must_open(fi_stx_context, side.domain.get(), side.info->tx_attr);
    std::size_t value = 0;
    std::size_t length = sizeof value;
    CHECK_EQ(fi_getopt(&shared->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, &length),
             -FI_ENOPROTOOPT);
    CHECK_EQ(fi_setopt(&shared->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &value, length),
             -FI_ENOPROTOOPT);
    CHECK_EQ(fi_cancel(&shared->fid, context(1)), -FI_ENOSYS);
}

TEST(a_shared_receive_context_heeds_selective_completion_from_the_first_post)
{
    for (const bool has_own_queue : {true, false}) {
        const Side sender;
        const Side side({.enabled = false});
        const Owned<fid_ep> shared =
            must_open(fi_srx_context, side.domain.get(), side.info->rx_attr);
        const auto open_member = [&](std::uint64_t binding) {
            Owned<fid_ep> member = side.open_endpoint(binding);
            CHECK(fi_ep_bind(member.get(), &shared->fid, 0) == 0 && fi_enable(member.get()) == 0);
            return member;
        };
        Owned<fid_ep> member;
        if (has_own_queue) {
            CHECK_EQ(fi_ep_bind(shared.get(), &side.cq->fid, FI_RECV | FI_SELECTIVE_COMPLETION), 0);
        } else {
            const Owned<fid_ep> oldest = open_member(0);
            member = open_member(FI_SELECTIVE_COMPLETION);
        }
        Inbox in(8);
        const fi_msg reported = {nullptr, nullptr, 0, FI_ADDR_UNSPEC, context(2), 0};
        POST(fi_recv(shared.get(), in.room().data(), 8, nullptr, FI_ADDR_UNSPEC, context(1)));
        POST(fi_recvmsg(shared.get(), &reported, FI_COMPLETION));
        if (!member)
            member = open_member(0);
        const fi_addr_t to = sender.insert(name_of(member.get()));
        POST(fi_inject(sender.ep, payload(8, 1).data(), 8, to));
        POST(fi_inject(sender.ep, nullptr, 0, to));
        side.expect(context(2), FI_MSG | FI_RECV);
        CHECK(in.has(8, 1));
    }
}
