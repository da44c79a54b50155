// SPDX-License-Identifier: BSD-3-Clause
#include "faults/scripts.hpp"

#include "support/payload.hpp"

#include <weft/collective.h>
#include <weft/rpc.h>

#include <memory>

namespace weft::faults {
namespace {

void open_and_connect(Trial &trial)
{
    trial.open_sides();
    trial.receive(trial.b, 1, 0);
    trial.send(trial.a, 1, 0);
    trial.finish_all();
}

void opening(Trial &trial)
{
    trial.begin();
    trial.open_sides();
    int descriptor = -1;
    trial.insist([&] { return weft_worker_descriptor(trial.a.worker, &descriptor); });
    weft_counter *counter = nullptr;
    trial.insist([&] { return weft_counter_open(trial.a.worker, &counter); });
    trial.close_later([counter] { return weft_counter_close(counter); });
}

void opening_with_threads(Trial &trial)
{
    trial.open_sides();
    weft_runtime *runtime = nullptr;
    const char *const devices[] = {"weft_engine0,pool=1M", trial.link.devices[0].c_str()};
    trial.insist([&] { return weft_runtime_attach(devices, std::size(devices), &runtime); });
    trial.close_later([runtime] { return weft_runtime_close(runtime); });
    trial.begin();
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.flags = WEFT_BACKGROUND | WEFT_THREAD_SAFE;
    weft_endpoint *endpoint = nullptr;
    trial.insist([&] { return weft_endpoint_open(runtime, &options, &endpoint); });
    trial.close_later([endpoint] { return weft_endpoint_close(endpoint); });
}

/// They are sent before their receiver knows of the sender.
void unexpected_messages(Trial &trial)
{
    trial.open_sides();
    trial.begin();
    for (const std::size_t length : lengths)
        trial.send(trial.a, length, length);
    trial.send(trial.a, WEFT_MAX_INJECT, 1, WEFT_INJECT);
    trial.poll_for(10);
    for (const std::size_t length : lengths)
        trial.receive({trial.b.endpoint, WEFT_ANY_PEER}, length, length);
    trial.receive({trial.b.endpoint, WEFT_ANY_PEER}, WEFT_MAX_INJECT, 1);
}

/// Both sides call at once.
void expected_messages(Trial &trial)
{
    trial.open_sides();
    trial.begin();
    trial.exchange(trial.a, trial.b);
}

/// A caller's greeting shares a burst with another peer's messages.
void messages_beside_a_caller(Trial &trial)
{
    open_and_connect(trial);
    weft_endpoint *caller = trial.open_endpoint(trial.a);
    trial.begin();
    trial.receive({trial.b.endpoint, WEFT_ANY_PEER}, 100, 1);
    trial.send({caller, trial.a.other}, 100, 1);
    for (std::uint64_t tag = 2; tag < 6; ++tag) {
        trial.receive(trial.b, 100, tag);
        trial.send(trial.a, 100, tag);
        trial.poll_for(1);
    }
}

void access_region(Trial &trial, std::span<std::byte> memory)
{
    const weft_region_options options = {sizeof options,         memory.data(), memory.size(), 0,
                                         WEFT_READ | WEFT_WRITE, nullptr};
    std::uint64_t key = 0;
    trial.insist([&] { return weft_region_open(trial.b.worker, &options, &key); });
    trial.close_later([&trial, key] { return weft_region_close(trial.b.worker, key); });

    for (const std::size_t length : lengths) {
        Pending &written = trial.prepare(trial.a, length);
        test::fill(written.bytes, length);
        weft_rma_op op = {
            written.bytes.data(), length, trial.a.other, key, 0, 0, &written, {}, 0, 0};
        trial.insist([&] { return weft_write(trial.a.endpoint, &op); });
        Pending &read = trial.prepare(trial.a, length);
        read.payload = length;
        op.buffer = read.bytes.data();
        op.context = &read;
        op.flags = WEFT_FENCE;
        trial.insist([&] { return weft_read(trial.a.endpoint, &op); });
        trial.finish_all();
    }

    Pending &swapped = trial.prepare(trial.a, WEFT_MAX_ATOMIC);
    swapped.payload = std::end(lengths)[-1];
    const std::vector<std::byte> operand = test::payload(WEFT_MAX_ATOMIC, 1);
    weft_atomic_op op{};
    op.operand = operand.data();
    op.result = swapped.bytes.data();
    op.count = operand.size();
    op.peer = trial.a.other;
    op.key = key;
    op.context = &swapped;
    op.op = WEFT_OP_STORE;
    op.type = WEFT_UINT8;
    trial.insist([&] { return weft_atomic(trial.a.endpoint, &op); });
    trial.finish_all();
    Trial::require(test::holds(memory.first(operand.size()), 1), "the atomic had no effect");
}

void remote_memory(Trial &trial)
{
    constexpr std::size_t length = std::end(lengths)[-1];
    open_and_connect(trial);
    const auto heap = std::make_shared<std::vector<std::byte>>(length);
    trial.close_later([heap] { return WEFT_OK; });
    trial.begin();
    access_region(trial, *heap);

    void *buffer = nullptr;
    trial.insist([&] { return weft_buffer_alloc(trial.b.runtime, length, &buffer); });
    trial.close_later([&trial, buffer] { return weft_buffer_free(trial.b.runtime, buffer); });
    access_region(trial, {static_cast<std::byte *>(buffer), length});
}

void page_lists(Trial &trial)
{
    constexpr std::size_t length = std::end(lengths)[-1];
    open_and_connect(trial);
    const auto heap = std::make_shared<std::vector<std::byte>>(length);
    const weft_region_options options = {sizeof options,         heap->data(), length, 0,
                                         WEFT_READ | WEFT_WRITE, nullptr};
    std::uint64_t key = 0;
    trial.insist([&] { return weft_region_open(trial.b.worker, &options, &key); });
    trial.close_later([&trial, key, heap] { return weft_region_close(trial.b.worker, key); });
    trial.begin();
    const weft_range ranges[] = {{100, length - 100}, {0, 100}};
    for (const auto post : {weft_write_list, weft_read_list}) {
        Pending &pending = trial.prepare(trial.a, length);
        test::fill(pending.bytes, post == weft_write_list ? 1 : 2);
        pending.payload = 1;
        const weft_segment local{pending.bytes.data(), length};
        const weft_list_op op = {&local, 1,        ranges, std::size(ranges), trial.a.other, key,
                                 0,      &pending, 0};
        trial.insist([&] { return post(trial.a.endpoint, &op); });
        trial.finish_all();
    }
}

void calls(Trial &trial)
{
    trial.open_sides();
    trial.begin();
    trial.insist([&] { return weft_serve(trial.b.endpoint, 1, nullptr); });
    for (const std::size_t length : {std::size_t{100}, std::size_t{3000}, std::end(lengths)[-1]}) {
        const auto out = std::make_shared<std::vector<std::byte>>(test::payload(length, length));
        const auto fetched = std::make_shared<std::vector<std::byte>>(length);
        trial.close_later([out, fetched] { return WEFT_OK; });
        Pending &called = trial.prepare(trial.a, length);
        called.payload = length;
        const weft_call_op call = {out->data(), length, called.bytes.data(), length, trial.a.other,
                                   &called,     1,      3'600'000,           0};
        trial.insist([&] { return weft_call(trial.a.endpoint, &call); });
        weft_completion request = trial.await_event(trial.b);
        if (request.lost != 0) {
            trial.insist([&] {
                return weft_fetch(trial.b.endpoint, request.data, fetched->data(), length);
            });
            request = trial.await_event(trial.b);
        }
        Pending &replied = trial.prepare(trial.b, 0);
        const weft_reply_op reply = {request.buffer, length, request.data, &replied, 0, 0};
        trial.insist([&] {
            const weft_status status = weft_reply(trial.b.endpoint, &reply);
            replied.is_done = status == WEFT_OK;
            return status;
        });
        trial.finish_all();
    }
}

void pool_buffers(Trial &trial)
{
    trial.open_sides();
    trial.begin();
    std::array<void *, std::size(lengths)> buffers{};
    for (std::size_t at = 0; at < buffers.size(); ++at)
        trial.insist([&] { return weft_buffer_alloc(trial.a.runtime, lengths[at], &buffers[at]); });
    for (void *buffer : buffers)
        trial.insist([&] { return weft_buffer_free(trial.a.runtime, buffer); });
    // None of the pool is lost.
    trial.insist([&] { return weft_buffer_alloc(trial.a.runtime, 1 << 20, buffers.data()); });
}

void connection(Trial &trial)
{
    trial.open_sides();
    trial.peers_may_leave = true;
    Party client{trial.open_endpoint(trial.a)};
    Party server{trial.open_endpoint(trial.b)};
    const std::vector<std::byte> data = test::payload(WEFT_MAX_PRIVATE, 1);
    trial.begin();
    trial.insist([&] { return weft_listen(trial.b.endpoint, nullptr); });
    trial.insist([&] {
        return weft_connect(client.endpoint, trial.a.other, data.data(), data.size(), nullptr);
    });
    const weft_completion request = trial.await_event(trial.b);
    Trial::require(request.length == data.size() &&
                       test::holds({static_cast<std::byte *>(request.buffer), data.size()}, 1),
                   "the private data is wrong");
    trial.insist([&] {
        return weft_accept(trial.b.endpoint, request.data, server.endpoint, data.data(),
                           data.size(), nullptr);
    });
    client.other = trial.await_event(trial.a).peer;
    server.other = trial.await_event(trial.b).peer;
    trial.receive(client, 100, 1);
    trial.send(server, 100, 1);
    trial.finish_all();
    trial.insist([&] { return weft_shutdown(client.endpoint); });
    for (Side *side : {&trial.a, &trial.b})
        Trial::require(trial.await_event(*side).tag == WEFT_SHUT_DOWN, "an event is out of turn");
}

/// A refused post takes its turn, so it is not repeated: the other member's fails.
void post_collective(Trial &trial, const Side &side, weft_group *group, weft_status expected)
{
    Pending &pending = trial.prepare(side, lengths[1]);
    test::fill(pending.bytes, 1);
    pending.payload = 1;
    pending.expected = expected;
    const weft_collective_op op = {
        pending.bytes.data(), pending.bytes.data(), lengths[1],  0, &pending, nullptr,
        WEFT_ALLREDUCE,       WEFT_UINT8,           WEFT_OP_AND, 0};
    pending.is_done = !trial.attempt([&] { return weft_collective(group, &op); });
    trial.failure_is_explained |= pending.is_done;
}

void collectives(Trial &trial)
{
    trial.open_sides();
    const weft_peer members[2][2] = {{trial.add_peer(trial.a, trial.a.endpoint), trial.a.other},
                                     {trial.b.other, trial.add_peer(trial.b, trial.b.endpoint)}};
    const Side *sides[] = {&trial.a, &trial.b};
    const auto groups = std::make_shared<std::array<weft_group *, 2>>();
    trial.begin();
    for (std::size_t rank = 0; rank < 2; ++rank) {
        const weft_group_options options = {sizeof options, members[rank], 2, 1};
        trial.insist(
            [&] { return weft_group_open(sides[rank]->endpoint, &options, &groups->at(rank)); });
        trial.close_later([groups, rank] { return weft_group_close(groups->at(rank)); });
    }
    for (std::size_t rank = 0; rank < 2; ++rank)
        post_collective(trial, *sides[rank], groups->at(rank), WEFT_OK);
    trial.finish_all();

    // The member that stays must hear of the other's leaving.
    trial.insist([&] { return weft_group_close(std::exchange(groups->front(), nullptr)); });
    post_collective(trial, trial.b, groups->back(), WEFT_ERR_PEER_GONE);
}

void lent_messages(Trial &trial)
{
    trial.open_sides();
    weft_endpoint_options options{};
    options.lend_limit = 100;
    options.flags = WEFT_PEER_EVENT;
    trial.begin();
    weft_endpoint *lender = trial.open_endpoint(trial.b, options);
    trial.send({trial.a.endpoint, trial.add_peer(trial.a, lender)}, 100, 1);
    const weft_completion lent = trial.await_event(trial.b);
    Trial::require(test::holds({static_cast<std::byte *>(lent.buffer), 100}, 1), "wrong bytes");
    trial.insist([&] { return weft_discard(lender, lent.message); });
}

void datagrams(Trial &trial)
{
    trial.open_sides();
    weft_endpoint_options options{};
    options.flags = WEFT_DATAGRAM;
    weft_endpoint *sender = trial.open_endpoint(trial.a, options);
    trial.begin();
    weft_endpoint *receiver = trial.open_endpoint(trial.b, options);
    const Pending &heard = trial.receive({receiver, WEFT_ANY_PEER}, 100, 1);
    const std::vector<std::byte> bytes = test::payload(100, 1);
    const weft_send_op op = {
        bytes.data(), bytes.size(), trial.add_peer(trial.a, receiver), 1, 0, nullptr, {}, 0,
        WEFT_QUIET};
    trial.poll_until([&] {
        trial.insist([&] {
            const weft_status status = weft_send(sender, &op);
            return status == WEFT_AGAIN ? WEFT_OK : status;
        });
        return heard.is_done;
    });
}

void closing(Trial &trial)
{
    trial.open_sides();
    trial.peers_may_leave = true;
    weft_endpoint *&leaving = trial.open_endpoint(trial.a);
    const Party leaver = {leaving, trial.a.other};
    const Party stayer = {trial.b.endpoint, trial.add_peer(trial.b, leaving)};
    trial.exchange(leaver, stayer);
    trial.receive(leaver, 0, 1).expected = WEFT_ERR_CANCELED;
    trial.receive(stayer, 0, 1).expected = WEFT_ERR_PEER_GONE;
    for (const std::size_t length : lengths) {
        trial.receive(stayer, length, length);
        trial.send(leaver, length, length);
    }
    trial.begin();
    trial.close(leaving);
    trial.finish_all();
    const weft_recv_op unsent = {nullptr, 0, stayer.other, 1, 0, nullptr, {}, 0, 0};
    weft_completion found;
    Trial::require(weft_peek(stayer.endpoint, &unsent, &found) < 0,
                   "a peek has found a message that no one sent");
}

} // namespace

std::span<const NamedScript> scripts()
{
    static constexpr NamedScript all[] = {
        {"opening", opening},
        {"opening with threads", opening_with_threads, true},
        {"unexpected messages", unexpected_messages},
        {"expected messages", expected_messages},
        // A quick run tries each place only in the first script that comes to it.
        {"closing", closing},
        {"messages beside a caller", messages_beside_a_caller},
        {"remote memory", remote_memory},
        {"page lists", page_lists},
        {"calls", calls},
        {"pool buffers", pool_buffers},
        {"connection", connection},
        {"collectives", collectives},
        {"lent messages", lent_messages},
        {"datagrams", datagrams},
    };
    return all;
}

} // namespace weft::faults
