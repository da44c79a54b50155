// SPDX-License-Identifier: BSD-3-Clause
// Counters against known traffic, and what is said to wait. test/progress has other threads.
#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"

#include <weft/collective.hpp>
#include <weft/telemetry.hpp>

#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <thread>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Each field as text. Empty if there is no such row.
using Fields = std::map<std::string, std::string>;

Fields first_row(Node &node, Topic topic, const char *name = "", std::string_view wanted = "")
{
    Fields fields;
    for (const Row &row : must(Report::of(node.endpoint, topic))) {
        if (row.text(name) != wanted)
            continue;
        for (const Field &field : row.fields())
            CHECK(fields
                      .emplace(field.name, field.kind == WEFT_FIELD_TEXT
                                               ? field.text
                                               : std::to_string(field.value))
                      .second);
        break;
    }
    return fields;
}

std::uint64_t peers_number(Node &node, const char *name)
{
    return std::stoull(first_row(node, WEFT_TOPIC_PEERS).at(name));
}

void expect_fields(Fields row, const Fields &expected,
                   std::source_location where = std::source_location::current())
{
    for (const auto &[name, value] : expected)
        require_equal(row[name], value, name, where);
}

/// Polls until there is such a row.
Fields awaited_row(Node &node, std::string_view what,
                   std::source_location where = std::source_location::current())
{
    Fields row;
    const auto is_there = [&] {
        row = first_row(node, WEFT_TOPIC_WAITS, "what", what);
        return !row.empty();
    };
    poll_until(is_there, where);
    return row;
}

} // namespace

TEST(reports_count_messages_by_protocol_and_keep_those_of_ended_connections)
{
    Pair pair(small_thresholds);
    CHECK(first_row(pair.a, WEFT_TOPIC_PEERS).empty());
    std::size_t repeats = 3;
    for (const std::size_t size : size_of_each_protocol) {
        for (std::size_t sent = 0; sent < repeats; ++sent) {
            Inbox in(size);
            const std::vector<std::byte> out = payload(size, 1);
            pair.b.recv(in.room());
            pair.a.send(pair.to_b, out);
            CHECK(pair.a.expect().is_send() && pair.b.expect().is_recv() && in.has(size, 1));
        }
        --repeats;
    }

    const Path path = must(pair.a.endpoint.path(pair.to_b));
    const Fields sent = {
        {"sent", "6"},           {"sent_eager", "3"},
        {"sent_segmented", "2"}, {Bed::current().reads() ? "sent_read" : "sent_granted", "1"},
        {"received", "0"},       {"credit_stalls", "0"}};
    expect_fields(first_row(pair.a, WEFT_TOPIC_PEERS), sent);
    expect_fields(first_row(pair.a, WEFT_TOPIC_PEERS),
                  {{"peer", pair.b.text()}, {"driver", path.driver}, {"state", "open"}});
    CHECK(path.eager_limit == 256 && path.rendezvous_from == 16384);
    expect_fields(first_row(pair.a, WEFT_TOPIC_PEERS),
                  {{"eager_limit", "256"}, {"rendezvous_from", "16384"}});
    expect_fields(first_row(pair.b, WEFT_TOPIC_PEERS), {{"received", "6"},
                                                        {"received_eager", "3"},
                                                        {"received_segmented", "2"},
                                                        {"received_rendezvous", "1"},
                                                        {"unexpected", "0"}});

    const std::string driver = path.driver;
    must(pair.b.close());
    poll_until([&] { return first_row(pair.a, WEFT_TOPIC_PEERS).empty(); });
    Fields link = first_row(pair.a, WEFT_TOPIC_LINKS, "driver", driver);
    expect_fields(link, sent);
    expect_fields(link, {{"connections", "0"}, {"connections_ended", "1"}});
    CHECK_CONTAINS(link["last_ending"], pair.b.text());
    expect_fields(first_row(pair.a, WEFT_TOPIC_WORKERS), sent);
}

TEST(reports_show_a_receive_and_a_message_that_miss_each_other)
{
    Pair pair(small_thresholds);
    const std::vector<std::byte> out = payload(20'000, 1);
    Inbox in(out.size());
    pair.a.send(pair.to_b, out, {.tag = 0x70, .context = reinterpret_cast<void *>(0xc0de)});
    expect_fields(awaited_row(pair.b, "unexpected messages"),
                  {{"peer", pair.a.text()}, {"tag", "0x70"}, {"bytes", "20000"}, {"count", "1"}});
    expect_fields(awaited_row(pair.a, "announced sends"),
                  {{"peer", pair.b.text()},
                   {"waits_for", "the peer to post a matching receive, and poll"},
                   {"limit", "rendezvous=16K"},
                   {"context", "0xc0de"}});
    pair.b.recv(in.room(), {.from = pair.to_a, .tag = 0x80, .ignore = 0xf});
    expect_fields(awaited_row(pair.b, "posted receives"),
                  {{"peer", pair.a.text()}, {"tag", "0x80"}, {"ignore", "0xf"}});
    expect_fields(first_row(pair.b, WEFT_TOPIC_QUEUES), {{"receives", "1"}, {"held", "1"}});

    pair.a.send(pair.to_b, {}, {.flags = WEFT_FENCE});
    expect_fields(awaited_row(pair.a, "queued operations"), {{"limit", "WEFT_FENCE"}});

    CHECK(pair.b.endpoint.cancel(nullptr));
    pair.b.expect(WEFT_ERR_CANCELED);
    pair.b.recv(in.room(), {.tag = 0x70});
    pair.b.recv({});
    pair.a.expect_many(2);
    pair.b.expect_many(2);
    CHECK(in.has(out.size(), 1));
    poll_until([&] { return first_row(pair.b, WEFT_TOPIC_WAITS).empty(); });
}

TEST(reports_name_the_credit_and_the_budget_that_hold_a_sender_back)
{
    constexpr std::size_t count = 100;
    Pair pair({.engine = ",budget=64K"});
    pair.shake_hands();
    const std::uint64_t unexpected = peers_number(pair.b, "unexpected");
    const std::uint64_t bytes = peers_number(pair.b, "unexpected_bytes");
    const std::vector<std::byte> out = payload(4000, 1);
    for (std::size_t sent = 0; sent < count; ++sent)
        CHECK(pair.a.endpoint.send(pair.to_b, std::span(out)));
    // A network's window closes before the credit runs out.
    if (Bed::current().is_local()) {
        CHECK_CONTAINS(first_row(pair.a, WEFT_TOPIC_WAITS, "what", "queued operations")["limit"],
                       "credit");
        CHECK_EQ(peers_number(pair.a, "credit_stalls"), 1U);
    }

    poll_until([&] { return peers_number(pair.b, "held") == count; });
    const std::uint64_t announced = peers_number(pair.a, "announced_for_credit");
    CHECK(announced > 0 && peers_number(pair.a, "credit_stalls") > 0);
    CHECK_EQ(peers_number(pair.a, "credit_refusals"), 1U);
    CHECK_EQ(peers_number(pair.b, "unexpected") - unexpected, count);
    CHECK_EQ(peers_number(pair.b, "unexpected_bytes") - bytes, (count - announced) * out.size());
    expect_fields(awaited_row(pair.a, "announced sends"),
                  {{"count", std::to_string(announced)},
                   {"limit", "the peer's budget, which is full of unexpected messages"}});
    expect_fields(awaited_row(pair.b, "the peer's payloads"), {{"limit", "budget=64K"}});

    for (std::size_t received = 0; received < count; ++received) {
        Inbox in(out.size());
        pair.b.recv(in.room());
        CHECK(pair.b.expect().is_recv() && in.has(out.size(), 1));
    }
    pair.a.expect_many(count);
    expect_fields(first_row(pair.b, WEFT_TOPIC_PEERS), {{"held", "0"}, {"held_bytes", "0"}});
}

TEST(reports_name_the_limit_at_which_posts_are_told_to_try_again)
{
    Pair pair;
    pair.b.paused = true;
    while (pair.a.endpoint.send(pair.to_b, std::span<std::byte>(), {.flags = WEFT_QUIET}))
        continue;
    expect_fields(first_row(pair.a, WEFT_TOPIC_PEERS),
                  {{"state", "connecting"}, {"queued", "65536"}, {"try_again", "1"}});
    CHECK_CONTAINS(first_row(pair.a, WEFT_TOPIC_WAITS, "what", "connection")["waits_for"],
                   "handshake");
    expect_fields(first_row(pair.a, WEFT_TOPIC_WAITS, "what", "new posts"),
                  {{"limit", "65536 queued operations for a peer"}});
    while (pair.a.endpoint.cancel(nullptr))
        continue;
    pair.b.paused = false;
}

TEST(reports_cut_long_queues_short_and_say_so)
{
    Node node(0);
    for (std::uint64_t tag = 0; tag < 2000; ++tag)
        node.recv({}, {.tag = std::max<std::uint64_t>(tag, 9)});
    const Report waits = must(Report::of(node.endpoint, WEFT_TOPIC_WAITS));
    CHECK_EQ(waits.size(), 17U);
    CHECK(waits[0].value("count") == 10 && waits[0].text("peer") == "any");
    CHECK(waits[15].value("count") == 1 && waits[15].text("tag") == "0x18");
    CHECK(waits[16].value("at_least") == 1000 - 25 && !waits[16].find("count"));
}

TEST(reports_name_the_member_that_a_collective_waits_for)
{
    Pair pair;
    const std::array at_a = {pair.a.add(pair.a), pair.to_b};
    const std::array at_b = {pair.to_a, pair.b.add(pair.b)};
    Group first = must(Group::open(pair.a.endpoint, at_a, 7));
    Group second = must(Group::open(pair.b.endpoint, at_b, 7));
    CHECK(first.barrier());
    expect_fields(awaited_row(pair.a, "posted receives"),
                  {{"part_of", "a collective"}, {"group", "7"}, {"turn", "0"}, {"rank", "1"}});
    CHECK(second.barrier());
    CHECK(pair.a.expect().is(WEFT_COLLECTIVE) && pair.b.expect().is(WEFT_COLLECTIVE));

    while (first.barrier())
        continue;
    expect_fields(awaited_row(pair.a, "posted receives"),
                  {{"limit", "4096 collectives in flight on a group"}});
}

TEST(reports_show_an_atomic_that_its_target_has_not_answered)
{
    Pair pair;
    pair.shake_hands();
    const Exposed word(pair.b, Exposed::In::heap, sizeof(std::uint64_t));
    const std::uint64_t operand = 0;
    pair.b.paused = true;
    CHECK(pair.a.endpoint.atomic<std::uint64_t>({pair.to_b, word.region.key()}, WEFT_OP_SUM,
                                                {.operand = &operand}));
    expect_fields(awaited_row(pair.a, "accesses"), {{"count", "1"}, {"bytes", "8"}});
    pair.b.paused = false;
    CHECK(pair.a.expect().is(WEFT_ATOMIC) && peers_number(pair.a, "atomics") == 1);
}

TEST(reports_count_the_datagrams_that_found_no_receive)
{
    Node node(0, {.endpoint = {.flags = WEFT_DATAGRAM}});
    for (int sent = 0; sent < 300; ++sent) {
        node.send(node.add(node), {}, {.flags = WEFT_QUIET});
        node.poll();
    }
    expect_fields(first_row(node, WEFT_TOPIC_QUEUES),
                  {{"datagrams_held", "256"}, {"dropped_no_receive", "44"}});
}

TEST(reports_have_the_settings_in_effect_and_refuse_an_unknown_topic)
{
    Node node(0, {.engine = ",budget=3M", .link = ",grant=64K"});
    expect_fields(first_row(node, WEFT_TOPIC_CONFIG),
                  {{"device", "weft_engine0"}, {"budget", "3M"}});
    CHECK(!first_row(node, WEFT_TOPIC_CONFIG, "grant", "64K")["rendezvous"].empty());
    CHECK_CONTAINS(
        must_fail(Report::of(node.endpoint, Topic(WEFT_TOPIC_PATHS + 1)), WEFT_ERR_INVALID),
        "no topic 8");
}

TEST(work_between_two_waits_counts_as_a_pause)
{
    need_real_time();
    Node node(0);
    Completion room[1];
    CHECK(node.endpoint.wait(room, 5ms).empty());
    std::this_thread::sleep_for(60ms);
    CHECK(node.endpoint.wait(room, 5ms).empty());
    CHECK(std::stoull(first_row(node, WEFT_TOPIC_WORKERS).at("longest_pause_ms")) >= 50);
}

TEST(a_forked_child_is_refused_a_report)
{
    need_processes();
    Node node(0);
    const pid_t child = fork();
    if (child == 0) {
        const Result<Report> report = Report::of(node.runtime, WEFT_TOPIC_WORKERS);
        _exit(!report && report.error().message.find("forked") != std::string::npos ? 0 : 1);
    }
    int status = -1;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}
