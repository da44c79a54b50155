// SPDX-License-Identifier: BSD-3-Clause
// Which receive takes which message.
#include "conformance/node.hpp"

#include <list>
#include <random>

using namespace weft;
using namespace weft::test;

namespace {

void send_number(Node &from, Peer to, std::uint64_t number, SendOptions options)
{
    options.flags |= WEFT_INJECT | WEFT_QUIET;
    from.send(to, std::as_bytes(std::span(&number, 1)), options);
}

std::uint64_t recv_number(Node &node, const RecvOptions &options)
{
    std::uint64_t number = 0;
    node.recv(std::as_writable_bytes(std::span(&number, 1)), options);
    node.expect();
    return number;
}

/// Matching as the manual states it, with two plain lists.
struct Model {
    struct Message {
        std::uint64_t id;
        std::uint64_t tag;
        bool untagged;
        std::vector<std::byte> bytes;
    };
    struct Receive {
        RecvOptions options;
        Inbox inbox;
        const Message *due = nullptr;
    };

    static bool matches(const Receive &receive, const Message &message)
    {
        const RecvOptions &wants = receive.options;
        return (wants.flags == WEFT_UNTAGGED) == message.untagged &&
               (message.untagged || ((wants.tag ^ message.tag) & ~wants.ignore) == 0);
    }

    void add(const Message &message)
    {
        const auto found =
            std::ranges::find_if(posted, [&](auto *receive) { return matches(*receive, message); });
        if (found == posted.end()) {
            waiting.push_back(&message);
            return;
        }
        (*found)->due = &message;
        posted.erase(found);
    }

    void add(Receive &receive)
    {
        const auto found = std::ranges::find_if(
            waiting, [&](auto *message) { return matches(receive, *message); });
        if (found == waiting.end()) {
            posted.push_back(&receive);
            return;
        }
        receive.due = *found;
        waiting.erase(found);
    }

    std::list<Receive *> posted;
    std::list<const Message *> waiting;
};

} // namespace

TEST(the_ignore_mask_hides_bits_of_the_tag)
{
    Pair pair;
    send_number(pair.a, pair.to_b, 1, {.tag = 0x1'0000'0000'00ab});
    send_number(pair.a, pair.to_b, 2, {.tag = 0x2'0000'0000'00cd});
    send_number(pair.a, pair.to_b, 3, {.tag = 0x2'0000'0000'00ef});
    CHECK_EQ(recv_number(pair.b, {.tag = 0x2'0000'0000'0011, .ignore = 0xff}), 2U);
    CHECK_EQ(recv_number(pair.b, {.tag = 0x2'0000'0000'00ef}), 3U);
    CHECK_EQ(recv_number(pair.b, {.ignore = ~std::uint64_t{0}}), 1U);
}

TEST(tagged_and_untagged_never_mix)
{
    Pair pair;
    send_number(pair.a, pair.to_b, 1, {.tag = 9, .flags = WEFT_UNTAGGED});
    send_number(pair.a, pair.to_b, 2, {});
    send_number(pair.a, pair.to_b, 3, {.flags = WEFT_UNTAGGED});
    CHECK_EQ(recv_number(pair.b, {.ignore = ~std::uint64_t{0}}), 2U);
    CHECK_EQ(recv_number(pair.b, {.tag = 4, .flags = WEFT_UNTAGGED}), 1U);
    CHECK_EQ(recv_number(pair.b, {.flags = WEFT_UNTAGGED}), 3U);
}

TEST(a_directed_receive_takes_only_its_peers_messages)
{
    Pair pair;
    const Peer self = pair.b.add(pair.b);
    send_number(pair.a, pair.to_b, 1, {});
    pair.settle();
    send_number(pair.b, self, 2, {});
    send_number(pair.b, self, 3, {});
    CHECK_EQ(recv_number(pair.b, {.from = self}), 2U);
    CHECK_EQ(recv_number(pair.b, {}), 1U);
    send_number(pair.a, pair.to_b, 4, {});
    CHECK_EQ(recv_number(pair.b, {.from = pair.to_a}), 4U);
}

TEST(a_sender_need_not_have_been_added)
{
    Node client(0);
    Node server(1);
    const Peer to_server = client.add(server);
    send_number(client, to_server, 1, {.tag = 1});
    send_number(client, to_server, 2, {.tag = 2});
    std::uint64_t number = 0;
    server.recv(std::as_writable_bytes(std::span(&number, 1)), {.tag = 2});
    const Peer sender = server.expect().other();
    CHECK_EQ(to_string(must(server.runtime.address_of(sender))), client.text());

    send_number(server, sender, 3, {});
    CHECK_EQ(recv_number(client, {.from = to_server}), 3U);
    CHECK_EQ(must(server.runtime.add_peer(client.text())), sender);
    CHECK_EQ(recv_number(server, {.from = sender, .tag = 1}), 1U);
}

TEST(random_traffic_matches_as_a_list_model_does)
{
    // With one sender, the pairing does not depend on when messages arrive.
    Pair pair({.engine = ",budget=256K", .link = small_thresholds.link});
    std::mt19937_64 random(seed());
    constexpr std::size_t largest = 40'000;
    Model model;
    std::list<Model::Message> messages;
    std::list<Model::Receive> receives;
    const auto post_receive = [&](RecvOptions options) {
        Model::Receive &receive = receives.emplace_back(Model::Receive{options, Inbox(largest)});
        options.context = &receive;
        model.add(receive);
        pair.b.recv(receive.inbox.room(), options);
    };

    for (std::uint64_t step = 0; step < 3000; ++step) {
        const std::uint32_t kind = random() % 8 == 0 ? WEFT_UNTAGGED : 0;
        // The lead changes sides, so that both queues get long.
        if (random() % 10 < (step / 500 % 2 == 0 ? 7U : 3U)) {
            const std::size_t size = random() % 4 == 0 ? random() % largest : random() % 300;
            model.add(messages.emplace_back(
                Model::Message{step, random() % 32, kind != 0, payload(size, step)}));
            pair.a.send(pair.to_b, messages.back().bytes,
                        {.tag = messages.back().tag, .flags = kind});
        } else {
            post_receive({.from = random() % 2 == 0 ? pair.to_a : Peer::any,
                          .tag = random() % 32,
                          .ignore = random() % 2 == 0 ? random() % 16 : 0,
                          .flags = kind});
        }
        poll_until([left = random() % 3]() mutable { return left-- == 0; });
    }
    while (!model.waiting.empty())
        post_receive({.tag = model.waiting.back()->tag,
                      .flags = model.waiting.back()->untagged ? WEFT_UNTAGGED : 0U});

    pair.a.expect_many(messages.size());
    for (std::size_t left = messages.size(); left > 0; --left) {
        const Completion done = pair.b.expect();
        const auto &receive = *static_cast<Model::Receive *>(done.context);
        CHECK(receive.due && done.length == receive.due->bytes.size());
        CHECK(receive.inbox.has(done.length, receive.due->id));
    }
}

TEST(a_hundred_thousand_receives_or_messages_may_wait)
{
    // In reverse order: with lists this would take minutes.
    constexpr std::uint64_t count = 100'000;
    Pair pair;
    for (const bool receives_first : {true, false}) {
        std::vector<std::uint64_t> in(count);
        const auto post_receives = [&] {
            for (std::uint64_t tag = count; tag-- > 0;)
                CHECK(pair.b.endpoint.recv(std::span(&in[tag], 1), {.tag = tag}));
        };
        if (receives_first)
            post_receives();
        for (std::uint64_t tag = 0; tag < count; ++tag)
            send_number(pair.a, pair.to_b, ~tag, {.tag = tag});
        if (!receives_first) {
            pair.settle();
            post_receives();
        }
        pair.b.expect_many(count);
        for (std::uint64_t tag = 0; tag < count; ++tag)
            CHECK(in[tag] == ~tag);
    }
}
