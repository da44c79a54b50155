// SPDX-License-Identifier: BSD-3-Clause
// Regions, RMA and atomics. The target is never polled, unless it expects an entry.
#include "ofi/side.hpp"

#include <complex>

using namespace weft::test;

namespace {

constexpr std::uint64_t key = 0x7f0012345678;
constexpr std::uint64_t immediate = 0x1122334455667788;
constexpr std::uint64_t written = FI_RMA | FI_WRITE;
constexpr std::uint64_t fetched = FI_ATOMIC | FI_READ;

template <typename T>
std::span<std::byte> bytes_of(T &object)
{
    return std::as_writable_bytes(std::span(&object, 1));
}

class Calculator {
public:
    /// What becomes of the target.
    template <typename T>
    T apply(fi_datatype type, fi_op op, T target, T operand, T compared = {}) const
    {
        const T before = target;
        T old{};
        {
            const Owned<fid_mr> region = pair_.b.expose(bytes_of(target), key);
            POST(op >= FI_CSWAP
                     ? fi_compare_atomic(pair_.a.ep, &operand, 1, nullptr, &compared, nullptr, &old,
                                         nullptr, other, 0, key, type, op, context(1))
                     : fi_fetch_atomic(pair_.a.ep, &operand, 1, nullptr, &old, nullptr, other, 0,
                                       key, type, op, context(1)));
            pair_.a.expect(context(1), fetched);
        }
        CHECK(old == before);
        return target;
    }

private:
    Pair pair_;
};

} // namespace

TEST(bytes_are_written_and_read_by_every_call)
{
    constexpr std::size_t offset = 24;
    const Pair pair;
    for (const std::size_t length : {std::size_t{3}, std::size_t{4096}, std::size_t{500'000}}) {
        Inbox target(offset + length);
        const Owned<fid_mr> region = pair.b.expose(target.room(), key);
        CHECK_EQ(fi_mr_key(region.get()), key);
        std::vector<std::byte> local(length);
        const iovec parts[] = {{local.data(), 2}, {&local[2], length - 2}};
        const fi_rma_iov place = {offset, length, key};
        const fi_msg_rma message = {parts, nullptr, 2, other, &place, 1, context(1), 0};
        fid_ep *ep = pair.a.ep;
        const std::function<ssize_t()> calls[][2] = {
            {[&] {
                 return fi_write(ep, local.data(), length, nullptr, other, offset, key, context(1));
             },
             [&] {
                 return fi_read(ep, local.data(), length, nullptr, other, offset, key, context(1));
             }},
            {[&] { return fi_writev(ep, parts, nullptr, 2, other, offset, key, context(1)); },
             [&] { return fi_readv(ep, parts, nullptr, 2, other, offset, key, context(1)); }},
            {[&] { return fi_writemsg(ep, &message, FI_DELIVERY_COMPLETE); },
             [&] { return fi_readmsg(ep, &message, 0); }},
        };
        for (std::uint64_t id = 0; const auto &[write, read] : calls) {
            fill(local, ++id);
            POST(write());
            pair.a.expect(context(1), written);
            CHECK(holds(target.room().subspan(offset), id));
            fill(local, 0);
            POST(read());
            pair.a.expect(context(1), FI_RMA | FI_READ);
            CHECK(holds(local, id));
        }
        CHECK(target.is_blank_from(offset + length));
    }
}

TEST(a_write_with_data_is_an_entry_at_the_target)
{
    const Pair pair;
    Inbox target(100);
    const Owned<fid_mr> region = pair.b.expose(target.room(), key);
    const std::vector<std::byte> out = payload(100, 1);
    POST(fi_writedata(pair.a.ep, out.data(), 100, nullptr, immediate, other, 0, key, context(1)));
    fi_addr_t source = FI_ADDR_NOTAVAIL;
    const fi_cq_err_entry entry = pair.b.next(&source);
    CHECK_EQ(entry.flags, FI_RMA | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA);
    CHECK(entry.data == immediate && entry.len == 100 && source == other && target.has(100, 1));
    pair.a.expect(context(1), written);

    POST(fi_inject_writedata(pair.a.ep, payload(100, 2).data(), 100, immediate + 1, other, 0, key));
    CHECK_EQ(pair.b.next().data, immediate + 1);
    CHECK(target.has(100, 2) && pair.a.is_quiet());
}

TEST(a_fence_orders_a_message_after_writes)
{
    const Pair pair;
    const std::vector<std::byte> out = payload(3'000'000, 1);
    Inbox target(out.size() + 8);
    const Owned<fid_mr> region = pair.b.expose(target.room(), key);
    POST(fi_recv(pair.b.ep, nullptr, 0, nullptr, other, context(2)));
    POST(fi_write(pair.a.ep, out.data(), out.size(), nullptr, other, 0, key, context(1)));
    POST(fi_inject_write(pair.a.ep, payload(8, 2).data(), 8, other, out.size(), key));
    const fi_msg message = {nullptr, nullptr, 0, other, context(3), 0};
    POST(fi_sendmsg(pair.a.ep, &message, FI_FENCE));
    pair.b.expect(context(2), FI_MSG | FI_RECV);
    CHECK(holds(target.room().first(out.size()), 1) && holds(target.room().last(8), 2));
    pair.a.expect(context(1), written);
}

TEST(a_fence_fails_until_the_application_has_read_the_earlier_error)
{
    Pair pair({.enabled = false}, {.enabled = false});
    fid_cntr *writes = pair.a.bind_counter(FI_WRITE);
    pair.meet();
    Inbox target(64);
    const Owned<fid_mr> region = pair.b.expose(target.room(), key);
    const iovec word = {const_cast<std::uint64_t *>(&immediate), 8};
    const fi_rma_iov place = {0, 8, key};
    const fi_msg_rma fenced = {&word, nullptr, 1, other, &place, 1, context(2), 7};
    for (const bool provider_has_seen_it : {false, true}) {
        POST(fi_write(pair.a.ep, &immediate, 8, nullptr, other, 64, key, context(1)));
        if (fi_cq_tagged_entry entry; provider_has_seen_it)
            await([&] { return fi_cq_read(pair.a.cq.get(), &entry, 1) == -FI_EAVAIL; });
        POST(fi_writemsg(pair.a.ep, &fenced, FI_FENCE | FI_REMOTE_CQ_DATA));
        pair.a.expect(context(1), written, FI_EACCES);
        pair.a.expect(context(2), written, FI_ECANCELED);
    }
    CHECK(fi_cntr_readerr(writes) == 4 && target.is_blank_from(0) && pair.b.is_quiet());
    POST(fi_writemsg(pair.a.ep, &fenced, FI_FENCE | FI_REMOTE_CQ_DATA));
    pair.a.expect(context(2), written);
    CHECK_EQ(pair.b.next().data, 7U);
}

TEST(a_fence_ignores_the_failure_of_another_endpoint_on_its_queue)
{
    const Pair pair;
    const Owned<fid_ep> second = pair.a.open_endpoint();
    CHECK_EQ(fi_enable(second.get()), 0);
    Inbox target(8);
    const Owned<fid_mr> region = pair.b.expose(target.room(), key);
    auto out = payload(8, 1);
    const iovec whole = {out.data(), 8};
    const fi_rma_iov place = {0, 8, key};
    const fi_msg_rma fenced = {&whole, nullptr, 1, other, &place, 1, context(2), 0};
    const auto fail = [&](fid_ep *ep) {
        POST(fi_write(ep, out.data(), 8, nullptr, other, 8, key, context(1)));
        await([&] { return fi_cq_read(pair.a.cq.get(), nullptr, 0) == -FI_EAVAIL; });
    };
    // A failure of its own makes its next fence search the queue.
    fail(second.get());
    pair.a.expect(context(1), written, FI_EACCES);
    fail(pair.a.ep);
    POST(fi_writemsg(second.get(), &fenced, FI_FENCE));
    pair.a.expect(context(1), written, FI_EACCES);
    pair.a.expect(context(2), written);
    CHECK(target.has(8, 1));
}

TEST(a_bad_access_is_an_error_entry_and_changes_nothing)
{
    const Pair pair;
    Inbox target(64);
    Owned<fid_mr> writable = pair.b.expose(target.room(), key);
    const Owned<fid_mr> readable = pair.b.expose(target.room(), key + 1, FI_REMOTE_READ);
    const Owned<fid_mr> local = pair.b.expose(target.room(), key + 2, FI_SEND | FI_WRITE);
    const auto write = [&](std::uint64_t offset, std::uint64_t with_key, int error) {
        POST(fi_write(pair.a.ep, &immediate, 8, nullptr, other, offset, with_key, context(1)));
        pair.a.expect(context(1), written, error);
    };
    write(57, key, FI_EACCES);
    write(0, key + 1, FI_EACCES);
    write(0, key + 2, FI_ENOKEY);

    fid_mr *twin = nullptr;
    CHECK_EQ(
        fi_mr_reg(pair.b.domain.get(), &immediate, 8, FI_REMOTE_READ, 0, key, 0, &twin, nullptr),
        -FI_ENOKEY);
    writable.reset();
    write(0, key, FI_ENOKEY);
    CHECK(target.is_blank_from(0));
}

TEST(basic_registration_draws_keys_and_takes_addresses)
{
    const Pair pair({.mr_mode = 1}); // FI_MR_BASIC, whose name newer headers warn at.
    std::uint64_t words[2] = {};
    const Owned<fid_mr> region = pair.b.expose(bytes_of(words), key);
    const Owned<fid_mr> twin = pair.b.expose(bytes_of(words), key);
    POST(fi_write(pair.a.ep, &immediate, 8, nullptr, other,
                  reinterpret_cast<std::uintptr_t>(&words[1]), fi_mr_key(region.get()),
                  context(1)));
    pair.a.expect(context(1), written);
    CHECK(words[0] == 0 && words[1] == immediate);
}

TEST(each_operator_is_the_one_that_libfabric_means)
{
    const Calculator calculator;
    const std::pair<fi_op, int> results[] = {
        {FI_MIN, 6},  {FI_MAX, 12},  {FI_SUM, 18},         {FI_PROD, 72},
        {FI_LOR, 1},  {FI_LAND, 1},  {FI_BOR, 14},         {FI_BAND, 4},
        {FI_LXOR, 0}, {FI_BXOR, 10}, {FI_ATOMIC_READ, 12}, {FI_ATOMIC_WRITE, 6},
    };
    for (const auto &[op, result] : results)
        CHECK_EQ(calculator.apply(FI_INT32, op, 12, 6), result);
    CHECK_EQ(calculator.apply(FI_INT32, FI_LOR, 0, 6), 1);
    CHECK_EQ(calculator.apply(FI_INT32, FI_LAND, 0, 6), 0);
    CHECK_EQ(calculator.apply(FI_INT32, FI_MSWAP, 0b1100, 0b1010, 0b0110), 0b1010);

    // Whether it swaps when the compare value is less than, equal to and greater than the target.
    const std::pair<fi_op, std::string_view> swaps[] = {
        {FI_CSWAP, "-x-"},    {FI_CSWAP_NE, "x-x"}, {FI_CSWAP_LE, "xx-"},
        {FI_CSWAP_LT, "x--"}, {FI_CSWAP_GE, "-xx"}, {FI_CSWAP_GT, "--x"},
    };
    for (const auto &[op, when] : swaps)
        for (int compared = 4; const char swapped : when)
            CHECK_EQ(calculator.apply(FI_INT32, op, 5, 9, compared++), swapped == 'x' ? 9 : 5);
}

TEST(each_type_is_the_one_that_libfabric_means)
{
    const Calculator calculator;
    const auto order = [&]<typename T>(fi_datatype type, T) {
        const auto minus_one = static_cast<T>(-1);
        CHECK(calculator.apply(type, FI_MIN, T{1}, minus_one) == std::min(T{1}, minus_one));
    };
    order(FI_INT8, std::int8_t{});
    order(FI_UINT8, std::uint8_t{});
    order(FI_INT16, std::int16_t{});
    order(FI_UINT16, std::uint16_t{});
    order(FI_INT32, std::int32_t{});
    order(FI_UINT32, std::uint32_t{});
    order(FI_INT64, std::int64_t{});
    order(FI_UINT64, std::uint64_t{});
    order(FI_INT128, __int128_t{});
    order(FI_UINT128, __uint128_t{});
    const auto multiply = [&]<typename T>(fi_datatype type, T factor) {
        CHECK(calculator.apply(type, FI_PROD, factor, factor) == factor * factor);
    };
    multiply(FI_FLOAT, 1.5F);
    multiply(FI_DOUBLE, 1.5);
    multiply(FI_LONG_DOUBLE, 1.5L);
    multiply(FI_FLOAT_COMPLEX, std::complex(1.5F, 2.0F));
    multiply(FI_DOUBLE_COMPLEX, std::complex(1.5, 2.0));
    multiply(FI_LONG_DOUBLE_COMPLEX, std::complex(1.5L, 2.0L));
}

TEST(atomics_take_vectors_and_keep_their_order)
{
    using Three = std::array<std::uint32_t, 3>;
    const Pair pair;
    fid_ep *ep = pair.a.ep;
    Three target{};
    const Owned<fid_mr> region = pair.b.expose(bytes_of(target), key);
    // The parts are out of order in memory: the last element comes first.
    const auto rotated = [](Three &three) {
        return std::array<fi_ioc, 2>{{{&three[2], 1}, {three.data(), 2}}};
    };
    Three operands = {2, 3, 1};
    Three compared = {9, 0, 3};
    Three old{};
    const auto parts = rotated(operands);
    auto results = rotated(old);
    const fi_rma_ioc place = {0, 3, key};
    fi_msg_atomic message = {parts.data(), nullptr, 2,          other,    &place, 1,
                             FI_UINT32,    FI_SUM,  context(1), immediate};

    POST(fi_inject_atomic(ep, Three{1, 2, 3}.data(), 3, other, 0, key, FI_UINT32, FI_ATOMIC_WRITE));
    POST(fi_atomicv(ep, parts.data(), nullptr, 2, other, 0, key, FI_UINT32, FI_PROD, context(1)));
    POST(fi_atomicmsg(ep, &message, FI_REMOTE_CQ_DATA));
    POST(fi_fetch_atomicv(ep, parts.data(), nullptr, 2, results.data(), nullptr, 2, other, 0, key,
                          FI_UINT32, FI_SUM, context(2)));
    pair.a.expect(context(1), FI_ATOMIC | FI_WRITE);
    pair.a.expect(context(1), FI_ATOMIC | FI_WRITE);
    pair.a.expect(context(2), fetched);
    CHECK(old == Three{6, 12, 2} && target == Three{3, 8, 15});
    CHECK_EQ(pair.b.expect(nullptr, FI_ATOMIC | FI_REMOTE_WRITE | FI_REMOTE_CQ_DATA).data,
             immediate);

    message.op = FI_CSWAP;
    POST(fi_compare_atomicmsg(ep, &message, rotated(compared).data(), nullptr, 2, results.data(),
                              nullptr, 2, 0));
    pair.a.expect(context(1), fetched);
    CHECK(old == Three{8, 15, 3} && target == Three{1, 8, 15});
}

TEST(atomics_that_do_not_exist_are_refused_as_the_queries_say)
{
    const Pair pair;
    fid_ep *ep = pair.a.ep;
    std::size_t count = 0;
    CHECK_EQ(fi_atomicvalid(ep, FI_DOUBLE, FI_BOR, &count), -FI_EOPNOTSUPP);
    CHECK_EQ(fi_atomicvalid(ep, FI_INT8, FI_ATOMIC_READ, &count), -FI_EOPNOTSUPP);
    CHECK_EQ(fi_fetch_atomicvalid(ep, FI_INT8, FI_CSWAP, &count), -FI_EOPNOTSUPP);
    CHECK_EQ(fi_compare_atomicvalid(ep, FI_VOID, FI_CSWAP, &count), -FI_EOPNOTSUPP);
    CHECK_EQ(fi_inject_atomic(ep, &immediate, 1, other, 0, key, FI_DOUBLE, FI_BOR), -FI_EOPNOTSUPP);
    fi_atomic_attr most{};
    CHECK_EQ(fi_query_atomic(pair.a.domain.get(), FI_UINT64, FI_SUM, &most, FI_FETCH_ATOMIC), 0);
    CHECK_EQ(fi_atomicvalid(ep, FI_UINT64, FI_SUM, &count), 0);
    CHECK(most.size == 8 && most.count == count);

    std::vector<std::uint64_t> target(count + 1, 1);
    const std::vector<std::uint64_t> ones = target;
    const Owned<fid_mr> region = pair.b.expose(std::as_writable_bytes(std::span(target)), key);
    const auto add = [&](std::size_t elements) {
        return fi_atomic(ep, ones.data(), elements, nullptr, other, 0, key, FI_UINT64, FI_SUM,
                         context(1));
    };
    CHECK_EQ(add(count + 1), -FI_EMSGSIZE);
    CHECK_EQ(add(std::size_t{1} << 61), -FI_EMSGSIZE);
    POST(add(count));
    pair.a.expect(context(1), FI_ATOMIC | FI_WRITE);
    CHECK(target[count - 1] == 2 && target[count] == 1);
}

TEST(an_access_to_several_remote_segments_completes_and_counts_once)
{
    Pair pair;
    fid_cntr *counter = pair.a.bind_counter(FI_READ | FI_WRITE);
    constexpr std::size_t small = 100;
    constexpr std::size_t large = 300'000;
    Inbox first(small);
    Inbox second(large);
    const Owned<fid_mr> regions[] = {pair.b.expose(first.room(), 1),
                                     pair.b.expose(second.room(), 2)};
    auto out = payload(small + large, 1);
    iovec local[] = {{out.data(), 7}, {&out[7], out.size() - 7}};
    fi_rma_iov remote[] = {{0, small, 1}, {0, 0, 1}, {0, large, 2}};
    const fi_msg_rma message = {local, nullptr, 2, other, remote, 3, context(1), immediate};
    POST(fi_writemsg(pair.a.ep, &message, FI_REMOTE_CQ_DATA));
    CHECK_EQ(pair.b.next().data, immediate);
    CHECK(first.has(small, 1) && std::ranges::equal(second.room(), std::span(out).subspan(small)));
    CHECK_EQ(pair.a.expect(context(1), written).len, out.size());

    Inbox in(out.size());
    local[0].iov_base = in.room().data();
    local[1].iov_base = &in.room()[7];
    POST(fi_readmsg(pair.a.ep, &message, 0));
    pair.a.expect(context(1), FI_RMA | FI_READ);
    CHECK(in.has(out.size(), 1));

    remote[0].key = 3;
    POST(fi_writemsg(pair.a.ep, &message, FI_REMOTE_CQ_DATA));
    pair.a.expect(context(1), written, FI_ENOKEY);
    --remote[2].len;
    CHECK_EQ(fi_writemsg(pair.a.ep, &message, 0), -FI_EINVAL);
    pair.flush();
    CHECK(pair.a.is_quiet() && fi_cntr_read(counter) == 2 && fi_cntr_readerr(counter) == 1);
}

TEST(an_atomic_covers_several_remote_segments)
{
    const Pair pair;
    using Words = std::array<std::uint32_t, 4>;
    Words first = {1, 2, 3, 4};
    Words second = {5, 6, 7, 8};
    const Owned<fid_mr> regions[] = {pair.b.expose(bytes_of(first), 1),
                                     pair.b.expose(bytes_of(second), 2)};
    Words operands = {10, 20, 30, 40};
    Words compared = {4, 5, 0, 7};
    Words old{};
    const fi_ioc of_operands = {operands.data(), 4};
    const fi_ioc of_compared = {compared.data(), 4};
    fi_ioc results[] = {{old.data(), 2}, {&old[2], 2}};
    const fi_rma_ioc remote[] = {{12, 1, 1}, {0, 3, 2}};
    fi_msg_atomic message = {&of_operands, nullptr,  1,          other, remote, 2,
                             FI_UINT32,    FI_CSWAP, context(1), 0};
    POST(fi_compare_atomicmsg(pair.a.ep, &message, &of_compared, nullptr, 1, results, nullptr, 2,
                              0));
    pair.a.expect(context(1), fetched);
    CHECK(old == Words{4, 5, 6, 7});
    message.op = FI_SUM;
    POST(fi_atomicmsg(pair.a.ep, &message, 0));
    pair.a.expect(context(1), FI_ATOMIC | FI_WRITE);
    pair.flush();
    CHECK(first == Words{1, 2, 3, 20} && second == Words{40, 36, 80, 8} && pair.a.is_quiet());
}

TEST(and_xor_is_offered_as_the_gni_provider_offers_it)
{
    struct GniOperations {
        void *values[2];
        std::size_t (*native_amo)(fid_ep *, const void *, std::size_t, void *, void *, void *,
                                  fi_addr_t, std::uint64_t, std::uint64_t, fi_datatype, int,
                                  void *);
    };
    const Pair pair;
    void *found = nullptr;
    CHECK_EQ(fi_open_ops(&pair.a.ep->fid, "ep ops 2", 0, &found, nullptr), -FI_ENOSYS);
    CHECK_EQ(fi_open_ops(&pair.a.ep->fid, "ep ops 1", 0, &found, nullptr), 0);
    std::uint64_t target = 0xffff'0000'ffff'0000;
    std::uint64_t old = 0;
    const Owned<fid_mr> region = pair.b.expose(bytes_of(target), key);
    const auto apply = [&](std::array<std::uint64_t, 2> masks, fi_datatype type, int kind) {
        return ssize_t(static_cast<GniOperations *>(found)->native_amo(
            pair.a.ep, masks.data(), 1, nullptr, &old, nullptr, other, 0, key, type, kind,
            context(1)));
    };
    POST(apply({0x00ff'00ff'00ff'00ff, 0x0101}, FI_UINT64, 0x22));
    pair.a.expect(context(1), fetched);
    CHECK_EQ(old, 0xffff'0000'ffff'0000);
    POST(apply({0x0f'0f00, 0x7}, FI_UINT32, 0x21));
    pair.a.expect(context(1), FI_ATOMIC | FI_WRITE);
    pair.flush();
    CHECK_EQ(target, 0x00ff'0000'000f'0107U);
    CHECK_EQ(apply({}, FI_UINT64, 0x21), -FI_EOPNOTSUPP);
}

TEST(the_whole_address_space_can_be_one_region)
{
    const Pair pair;
    fid_mr *opened = nullptr;
    CHECK_EQ(fi_mr_reg(pair.b.domain.get(), nullptr, SIZE_MAX, FI_REMOTE_WRITE, 0, key, 0, &opened,
                       nullptr),
             0);
    const Owned<fid_mr> everything(opened);
    Inbox target(100);
    const auto out = payload(100, 3);
    for (const auto address :
         {std::uintptr_t{8}, reinterpret_cast<std::uintptr_t>(target.room().data())}) {
        POST(fi_write(pair.a.ep, out.data(), 100, nullptr, other, address, key, context(1)));
        pair.a.expect(context(1), written, address == 8 ? FI_EACCES : 0);
    }
    pair.flush();
    CHECK(target.has(100, 3));
}

TEST(local_registrations_have_descriptors_and_may_share_a_key)
{
    const Pair pair;
    auto out = payload(100'000, 2);
    Inbox in(out.size());
    const Owned<fid_mr> source = pair.a.expose(out, 0, FI_SEND);
    const Owned<fid_mr> twin = pair.a.expose(out, 0, FI_SEND);
    const Owned<fid_mr> target = pair.b.expose(in.room(), 0, FI_RECV);
    CHECK(fi_mr_desc(source.get()) && fi_mr_desc(source.get()) != fi_mr_desc(twin.get()));
    POST(fi_recv(pair.b.ep, in.room().data(), out.size(), fi_mr_desc(target.get()), other, &in));
    POST(fi_send(pair.a.ep, out.data(), out.size(), fi_mr_desc(source.get()), other, context(1)));
    pair.b.expect(&in, FI_MSG | FI_RECV);
    CHECK(pair.a.next().err == 0 && in.has(out.size(), 2));
}
