// SPDX-License-Identifier: BSD-3-Clause
#include "user.hpp"

#include "wire/bytes.hpp"

#include <weft/connection.h>
#include <weft/telemetry.h>

namespace weft::fuzz {
namespace {

constexpr std::size_t longest_buffer = 150'000;
constexpr std::uint64_t large_tag = 4;
constexpr std::size_t most_endpoints = 4;
constexpr std::array<std::byte, std::size_t{2} * WEFT_MAX_ATOMIC> zeroes{};

/// Without WEFT_QUIET, which would hide when a buffer is free.
std::uint32_t flags_from(Input &input, std::uint32_t allowed)
{
    return std::uint32_t{input.get()} * WEFT_UNTAGGED & allowed;
}

Bytes bytes_of(const weft_completion &done)
{
    return {static_cast<const std::byte *>(done.buffer), done.length};
}

/// So that ASan looks at them.
void read_all(Bytes bytes)
{
    static std::vector<std::byte> copy;
    copy.assign(bytes.begin(), bytes.end());
}

/// What each message starts with, if its bytes are checked.
Bytes message_pattern()
{
    static const std::vector<std::byte> pattern = [] {
        std::vector<std::byte> bytes(longest_buffer);
        for (std::size_t at = 0; at < bytes.size(); ++at)
            bytes[at] = std::byte(1 + at % 251);
        return bytes;
    }();
    return pattern;
}

/// Takes as many bytes from `expected` as `actual` has, or else all, and compares them.
void expect_continues(Bytes actual, Bytes &expected)
{
    const std::size_t length = std::min(actual.size(), expected.size());
    EXPECT(length == 0 || std::memcmp(actual.data(), expected.data(), length) == 0);
    expected = expected.subspan(length);
}

template <typename T>
T take_first(std::deque<T> &all)
{
    const T first = all.empty() ? T{} : all.front();
    all.erase(all.begin(), all.begin() + (all.empty() ? 0 : 1));
    return first;
}

} // namespace

User::User(const Host &on, Input &input) : host(on)
{
    const unsigned choice = input.get();
    weft_endpoint_options options{};
    is_datagram = choice % 8 == 7;
    options.flags = is_datagram ? WEFT_DATAGRAM : WEFT_PEER_EVENT;
    lends_ = choice % 8 == 6;
    options.lend_limit = lends_ ? 300 : 0;
    options.lend_minimum = options.lend_limit / 3;
    if ((choice & 8) != 0)
        options.counters.recv = options.counters.remote_write = host.counter;
    if (weft_endpoint *first = open_endpoint(options); !is_datagram) {
        expect_ok(weft_listen(first, nullptr));
        expect_ok(weft_serve(first, 0, nullptr));
    }
}

weft_endpoint *User::open_endpoint(weft_endpoint_options options)
{
    options.size = sizeof options;
    options.worker = host.worker;
    options.send_cq = options.recv_cq = host.queue;
    expect_ok(weft_endpoint_open(host.runtime, &options, &endpoints.emplace_back()));
    return endpoints.back();
}

bool User::close()
{
    is_closing_ = true;
    expect_ok(group_ ? weft_group_close(std::exchange(group_, nullptr)) : WEFT_OK);
    for (; !endpoints.empty(); endpoints.pop_back()) {
        const Status status = weft_endpoint_close(endpoints.back());
        if (status == WEFT_ERR_BUSY)
            return false;
        EXPECT(status == WEFT_OK || status == WEFT_ERR_UNDELIVERED);
    }
    for (std::size_t key = 0; key < regions; ++key)
        EXPECT(!regions_[key] || close_region(key));
    poll();
    EXPECT(pending_.empty());
    return true;
}

bool User::poll()
{
    std::array<weft_completion, 16> room;
    for (bool found = false;; found = true) {
        const std::size_t count = weft_poll(host.queue, room.data(), room.size());
        for (const weft_completion &done : std::span(room).first(count)) {
            if (done.status != WEFT_OK)
                expect_one_line(weft_explain(host.runtime, &done));
            if ((done.flags & WEFT_REQUEST) != 0)
                on_request(done);
            else if ((done.flags &
                      (WEFT_REMOTE | WEFT_PEER_EVENT | WEFT_CLAIM | WEFT_CONNECTION)) != 0)
                on_event(done);
            else if (done.context)
                on_completion(done);
            else // A message that was cut off before it could be lent.
                EXPECT(lends_ && done.status < 0 && !done.buffer);
        }
        if (count < room.size())
            return found || count != 0;
    }
}

void User::on_event(const weft_completion &event)
{
    if ((event.flags & WEFT_REMOTE) != 0 && event.buffer)
        EXPECT(event.tag < regions &&
               lies_within(bytes_of(event), regions_[event.tag].value().bytes));
    if ((event.flags & WEFT_CLAIM) != 0 && event.status == WEFT_OK)
        claims_.push_back(event.message);
    if ((event.flags & WEFT_CONNECTION) != 0)
        EXPECT(event.length <= WEFT_MAX_PRIVATE);
    if ((event.flags & WEFT_CONNECTION) != 0 && event.tag == WEFT_REQUESTED)
        requests_.push_back(event.data);
    if (event.buffer && !is_closing_)
        read_all(bytes_of(event));
}

void User::on_request(const weft_completion &request)
{
    EXPECT(request.length <= WEFT_MAX_IN_PLACE || fetched_.contains(request.data));
    if (request.status != WEFT_OK) {
        EXPECT(fetched_.erase(request.data) == 1);
    } else if (!is_closing_) {
        read_all(bytes_of(request));
        calls_.push_back(request);
    }
}

void User::expect_unharmed(const Operation &operation, const weft_completion &done) const
{
    if (done.status != WEFT_OK && done.status != WEFT_ERR_TRUNCATED)
        return expect(is_closing_, weft_explain(host.runtime, &done));
    if ((done.flags & WEFT_RELEASED) != 0)
        return; // Its length is that of all messages, in all segments.
    Bytes expected = message_pattern().first(done.length);
    if (operation.takes_many)
        expect_continues(bytes_of(done), expected);
    else if (operation.receives)
        for (const Buffer &buffer : operation.buffers)
            expect_continues(buffer.bytes, expected);
}

void User::on_completion(const weft_completion &done)
{
    const auto found = pending_.find(done.context);
    EXPECT(found != pending_.end());
    const Operation &operation = found->second;
    EXPECT(done.length <= total_length(operation.segments));
    if (expects_no_harm)
        expect_unharmed(operation, done);
    if (operation.takes_many && (done.flags & WEFT_RELEASED) == 0)
        EXPECT(std::ranges::any_of(operation.buffers, [&](const Buffer &buffer) {
            return lies_within(bytes_of(done), buffer.bytes);
        }));
    else
        pending_.erase(found);
}

User::Operation User::prepare(std::initializer_list<std::size_t> lengths, bool in_pool)
{
    Operation operation;
    operation.context = reinterpret_cast<void *>(++posted_);
    for (const std::size_t length : lengths) {
        const Buffer &buffer =
            operation.buffers.emplace_back(length, in_pool ? host.runtime : nullptr, !host.lies);
        operation.segments.push_back({buffer.bytes.data(), length});
    }
    return operation;
}

User::Operation User::prepare(auto &op, Input &input)
{
    const unsigned shape = input.get();
    const std::size_t length = input.number() % longest_buffer;
    const bool in_pool = (shape & 1) != 0;
    Operation operation = (shape & 2) == 0 ? prepare({length}, in_pool)
                                           : prepare({length / 3, 0, length - length / 3}, in_pool);
    op.context = operation.context;
    if (operation.segments.size() == 1) {
        op.buffer = operation.segments[0].base;
        op.length = length;
    } else {
        op.segments = operation.segments.data();
        op.segment_count = static_cast<std::uint32_t>(operation.segments.size());
    }
    return operation;
}

void User::keep(Operation operation, Status status)
{
    if (status == WEFT_QUEUED)
        pending_.emplace(operation.context, std::move(operation));
    else if (status < WEFT_AGAIN)
        expect_one_line(weft_last_error());
}

void User::send(Input &input)
{
    weft_send_op op{};
    Operation operation = prepare(op, input);
    op.peer = host.other;
    const unsigned choice = input.get();
    if (choice >= 192 && !expects_no_harm)
        return call(op, std::move(operation), input);
    op.tag = 3 - choice % 4U;
    op.flags = flags_from(input, WEFT_UNTAGGED | WEFT_DATA | WEFT_INJECT | WEFT_MORE | WEFT_FENCE |
                                     WEFT_ARRIVED | WEFT_DELIVERED);
    post_send(op, std::move(operation));
}

void User::call(const weft_send_op &request, Operation operation, Input &input)
{
    const MutableBytes room =
        operation.buffers.emplace_back(input.number() % longest_buffer, nullptr, !host.lies).bytes;
    const weft_segment first = operation.segments.front();
    operation.segments = {{room.data(), room.size()}};
    const unsigned choice = input.get();
    const weft_call_op op = {first.base,     first.length,   room.data(),
                             room.size(),    request.peer,   request.context,
                             choice % 8 / 7, choice / 8 % 4, choice & WEFT_MORE};
    keep(std::move(operation), weft_call(endpoints[0], &op));
}

void User::serve(Input &input)
{
    const weft_completion request = take_first(calls_);
    if (request.lost != 0 && request.lost <= longest_buffer && input.get() % 4 != 0) {
        const weft_segment room =
            (fetched_[request.data] = prepare({request.lost}, false)).segments[0];
        EXPECT(weft_fetch(endpoints[0], request.data, room.base, room.length) == WEFT_QUEUED);
        return;
    }
    fetched_.erase(request.data);
    Operation operation = prepare({input.number() % longest_buffer}, false);
    const weft_segment bytes = operation.segments[0];
    const weft_reply_op op = {bytes.base,        bytes.length,       request.data,
                              operation.context, input.get() / 200U, 0};
    keep(std::move(operation), weft_reply(endpoints[0], &op));
}

void User::post_send(const weft_send_op &op, Operation operation)
{
    if (wire::Reader pattern(message_pattern()); expects_no_harm)
        for (const Buffer &buffer : operation.buffers)
            wire::Writer(buffer.bytes.data()).put_bytes(pattern.take(buffer.bytes.size()));
    keep(std::move(operation), weft_send(endpoints[0], &op));
}

void User::send_large(std::size_t length)
{
    Operation operation = prepare({length}, false);
    weft_send_op op{};
    op.context = operation.context;
    op.buffer = operation.segments[0].base;
    op.length = length;
    op.peer = host.other;
    op.tag = large_tag;
    post_send(op, std::move(operation));
}

void User::receive_large(std::size_t length, bool in_segments)
{
    Operation operation =
        in_segments ? prepare({length / 3, length - length / 3}, false) : prepare({length}, false);
    operation.receives = true;
    weft_recv_op op{};
    op.context = operation.context;
    op.segments = operation.segments.data();
    op.segment_count = static_cast<std::uint32_t>(operation.segments.size());
    op.peer = host.other;
    op.tag = large_tag;
    keep(std::move(operation), weft_recv(endpoints[0], &op));
}

weft_recv_op User::pattern(Input &input) const
{
    const unsigned choice = input.get();
    weft_recv_op op{};
    op.tag = choice % 4;
    op.flags = choice & WEFT_UNTAGGED;
    op.ignore = (choice & 8) != 0 ? ~std::uint64_t{0} : 0;
    op.peer = (choice & 16) != 0 ? host.other : weft_peer{WEFT_ANY_PEER};
    return op;
}

void User::receive(Input &input)
{
    weft_recv_op op = pattern(input);
    Operation operation = prepare(op, input);
    const std::size_t min_free = std::size_t{input.get()} / 64 * 20;
    operation.receives = true;
    operation.takes_many = min_free != 0;
    keep(std::move(operation), min_free != 0 ? weft_recv_multi(endpoints[0], &op, min_free)
                                             : weft_recv(endpoints[0], &op));
}

void User::peek(Input &input)
{
    weft_recv_op op = pattern(input);
    op.flags |= WEFT_CLAIM;
    if (weft_completion found; weft_peek(endpoints[0], &op, &found) == WEFT_OK)
        claims_.push_back(found.message);
}

void User::claim(Input &input)
{
    if (!calls_.empty())
        return serve(input);
    const weft_message message = take_first(claims_);
    weft_recv_op op{};
    Operation operation = prepare(op, input);
    keep(std::move(operation), input.get() % 2 == 0 ? weft_claim(endpoints[0], message, &op)
                                                    : weft_discard(endpoints[0], message));
}

void User::cancel(Input &input)
{
    weft_cancel(endpoints[0], reinterpret_cast<void *>(posted_ - input.get() % 8U));
}

void User::access(Input &input)
{
    weft_rma_op op{};
    Operation operation = prepare(op, input);
    const unsigned choice = input.get();
    const bool writes = (choice & 4) != 0;
    op.peer = host.other;
    op.key = choice % (regions + 1);
    op.offset = input.number();
    op.flags = flags_from(input, WEFT_MORE | WEFT_FENCE | (writes ? WEFT_DATA | WEFT_INJECT : 0));
    const Status status = choice >= 192 ? access_by_list(op, operation.segments, writes)
                                        : (writes ? weft_write : weft_read)(endpoints[0], &op);
    keep(std::move(operation), status);
}

Status User::access_by_list(const weft_rma_op &op, Segments local, bool writes) const
{
    const std::size_t length = total_length(local);
    const weft_range ranges[] = {{op.offset + length / 2, length - length / 2},
                                 {op.offset, length / 2}};
    const weft_list_op list = {local.data(), local.size(), ranges, std::size(ranges),
                               op.peer,      op.key,       0,      op.context,
                               op.flags};
    return (writes ? weft_write_list : weft_read_list)(endpoints[0], &list);
}

void User::atomic(Input &input)
{
    const unsigned choice = input.get();
    weft_atomic_op op{};
    op.op = input.get() % (WEFT_OP_AND_XOR + 1);
    op.type = input.get() % (WEFT_LONG_DOUBLE_COMPLEX + 1);
    op.count = 1 + input.get() % 64U;
    Operation operation =
        prepare({op.count * weft_atomic_size(weft_operator(op.op), weft_type(op.type))}, false);
    op.context = operation.context;
    op.operand = op.compare = zeroes.data();
    op.result = (choice & 2) != 0 ? operation.segments[0].base : nullptr;
    op.peer = host.other;
    op.key = choice % regions;
    op.offset = input.number();
    op.flags = choice & WEFT_DATA;
    keep(std::move(operation), weft_atomic(endpoints[0], &op));
}

bool User::close_region(std::size_t key)
{
    if (weft_region_close(host.worker, key) == WEFT_ERR_BUSY)
        return false;
    poll(); // Its last events point into it.
    regions_[key].reset();
    return true;
}

void User::toggle_region(Input &input)
{
    const unsigned choice = input.get();
    const std::size_t key = choice % regions;
    if (regions_[key]) {
        close_region(key);
        return;
    }
    const MutableBytes memory = regions_[key]
                                    .emplace(1 + input.number() % longest_buffer,
                                             (choice & 2) != 0 ? host.runtime : nullptr, !host.lies)
                                    .bytes;
    const std::uint64_t rights = choice / 4 % 4 == 3 ? WEFT_READ : WEFT_READ | WEFT_WRITE;
    const weft_region_options options = {
        sizeof options,        memory.data(),
        memory.size(),         key,
        rights | WEFT_OWN_KEY, choice / 16 % 4 == 3 ? host.counter : nullptr};
    std::uint64_t chosen = 0;
    expect_ok(weft_region_open(host.worker, &options, &chosen));
}

void User::collective(Input &input)
{
    const weft_peer members[] = {host.lies ? host.other : host.self,
                                 host.lies ? host.self : host.other};
    const weft_group_options options = {sizeof options, members, std::size(members), 0};
    if (!group_ && weft_group_open(endpoints[0], &options, &group_) != WEFT_OK)
        return;
    const unsigned choice = input.get();
    weft_collective_op op{};
    op.kind = static_cast<std::uint16_t>(choice / 2 % (WEFT_REDUCE_SCATTER + 1));
    op.root = choice % 2;
    op.count = input.number() % (longest_buffer / 4);
    op.type = WEFT_UINT8;
    op.op = WEFT_OP_SUM;
    const bool takes_all = op.kind >= WEFT_SCATTER;
    const bool gives_all =
        op.kind == WEFT_GATHER || op.kind == WEFT_ALLGATHER || op.kind == WEFT_ALLTOALL;
    Operation operation = prepare({op.count << takes_all, op.count << gives_all}, false);
    op.context = operation.context;
    op.input = operation.segments[0].base;
    op.result = operation.segments[1].base;
    keep(std::move(operation), weft_collective(group_, &op));
}

void User::report(Input &input)
{
    weft_report *made = nullptr;
    expect_ok(weft_worker_report(host.worker, weft_topic(input.get() % WEFT_TOPIC_CONFIG), &made));
    weft_report_free(made);
}

void User::arm(Input & /*input*/)
{
    weft_worker_arm(host.worker);
    poll();
}

void User::connect(Input &input)
{
    if (endpoints.size() < most_endpoints)
        expect_ok(weft_connect(open_endpoint({}), host.other, zeroes.data(),
                               input.number() % (WEFT_MAX_PRIVATE + 1), nullptr));
}

void User::answer(Input &input)
{
    if (requests_.empty())
        return;
    const std::uint64_t request = take_first(requests_);
    const std::size_t length = input.number() % (WEFT_MAX_PRIVATE + 1);
    const Status status =
        input.get() % 2 == 0 && endpoints.size() < most_endpoints
            ? weft_accept(endpoints[0], request, open_endpoint({}), zeroes.data(), length, nullptr)
            : weft_reject(endpoints[0], request, zeroes.data(), length);
    keep({}, status);
}

void User::shut_down(Input &input)
{
    keep({}, weft_shutdown(endpoints[input.get() % endpoints.size()]));
}

} // namespace weft::fuzz
