// SPDX-License-Identifier: BSD-3-Clause
// Nodes on modelled cards of a test's own choosing.
#pragma once

#include "conformance/node.hpp"
#include "nic/nic.hpp"
#include "support/output.hpp"

#include <weft/telemetry.hpp>

namespace weft::test {

inline const nic::Card connectx{.kind = nic::Kind::mlx5, .name = "mlx5_0"};
inline const nic::Card efa{.kind = nic::Kind::efa, .name = "efa_0"};
inline const char *const all_drivers[] = {"verbs", "mlx5", "efa"};

/// The cards work only between the test's polls, so that it can catch them in the middle.
inline void plug_in(std::vector<nic::Card> cards = {connectx, efa}, nic::Faults faults = {})
{
    Bed::current();
    nic::install(std::move(cards));
    faults.seed = seed();
    faults.by_hand = true;
    nic::set(faults);
}

/// What the cards have done since it was made.
class NicCounts {
public:
    std::uint64_t operator()(std::uint64_t nic::Counts::*which) const
    {
        return nic::counts().*which - before_.*which;
    }

private:
    nic::Counts before_ = nic::counts();
};

inline NodeOptions on(const std::string &driver, const std::string &keys = "")
{
    return {.devices = {"weft_" + driver + "0" + keys}};
}

inline NodeOptions with_udp(NodeOptions options)
{
    options.devices.emplace_back("weft_udp0");
    return options;
}

/// Passes `read` the row of the node's link on a card.
inline auto of_card_link(Node &node, auto &&read)
{
    const Report report = must(Report::of(node.endpoint, WEFT_TOPIC_LINKS));
    const auto row = std::ranges::find_if(report, [](const Row &one) { return one.find("card"); });
    CHECK(row != report.end());
    return read(*row);
}

inline std::uint64_t link_value(Node &node, std::string_view name)
{
    return of_card_link(node, [&](const Row &row) { return row.value(name); });
}

inline void send_and_check(Node &from, Peer to, Node &receiver, std::span<const std::byte> message)
{
    std::vector<std::byte> in(message.size());
    receiver.recv(in);
    from.send(to, message);
    from.expect();
    CHECK(receiver.expect().length == message.size() && std::ranges::equal(in, message));
}

inline void exchange_in_every_protocol(Pair &pair)
{
    for (const std::size_t size : size_of_each_protocol) {
        send_and_check(pair.a, pair.to_b, pair.b, payload(size, size));
        send_and_check(pair.b, pair.to_a, pair.a, payload(size, size + 1));
    }
}

/// The message then fails on both sides, and later ones pass over UDP.
inline void fail_cards_during_copy(Pair &pair, std::size_t size)
{
    const std::vector<std::byte> out = payload(size, 1);
    Inbox in(size);
    pair.b.recv(in.room());
    pair.a.send(pair.to_b, out);
    poll_until([&] { return in.room()[0] == out[0]; });
    nic::set({.paused = true, .by_hand = true, .fatal = true});
    pair.a.expect(WEFT_ERR_PEER_GONE);
    pair.b.expect(WEFT_ERR_PEER_GONE);
    poll_for(std::chrono::milliseconds(5));
    exchange_in_every_protocol(pair);
    CHECK_CONTAINS(must(pair.a.endpoint.path(pair.to_b)).why, "has failed");
}

} // namespace weft::test
