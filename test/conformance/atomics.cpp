// SPDX-License-Identifier: BSD-3-Clause
// Every operator on every type, against the same arithmetic written out plainly.
#include "conformance/node.hpp"

#include <complex>
#include <map>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
concept HasBits = requires(T value) { value & value; };
template <typename T>
concept HasOrder = requires(T value) { value < value; };

/// Empty if the type lacks the operator.
template <typename T>
std::optional<T> expected(Operator op, T t, T a, T c)
{
    const bool in_t = t != T(0);
    const bool in_a = a != T(0);
    std::map<Operator, T> all = {{WEFT_OP_LOGICAL_OR, T(in_t || in_a)},
                                 {WEFT_OP_LOGICAL_AND, T(in_t && in_a)},
                                 {WEFT_OP_LOGICAL_XOR, T(in_t != in_a)},
                                 {WEFT_OP_LOAD, t},
                                 {WEFT_OP_STORE, a},
                                 {WEFT_OP_SWAP_IF_EQ, c == t ? a : t},
                                 {WEFT_OP_SWAP_IF_NE, c != t ? a : t}};
    if constexpr (HasOrder<T>)
        all.insert({{WEFT_OP_MIN, std::min(t, a)},
                    {WEFT_OP_MAX, std::max(t, a)},
                    {WEFT_OP_SWAP_IF_LE, c <= t ? a : t},
                    {WEFT_OP_SWAP_IF_LT, c < t ? a : t},
                    {WEFT_OP_SWAP_IF_GE, c >= t ? a : t},
                    {WEFT_OP_SWAP_IF_GT, c > t ? a : t}});
    if constexpr (HasBits<T>) {
        all.insert({{WEFT_OP_OR, T(t | a)},
                    {WEFT_OP_AND, T(t & a)},
                    {WEFT_OP_XOR, T(t ^ a)},
                    {WEFT_OP_MASKED_SWAP, T(t ^ ((t ^ a) & c))},
                    {WEFT_OP_AND_XOR, T((t & a) ^ c)}});
        __builtin_add_overflow(t, a, &all[WEFT_OP_SUM]);
        __builtin_sub_overflow(t, a, &all[WEFT_OP_DIFFERENCE]);
        __builtin_mul_overflow(t, a, &all[WEFT_OP_PRODUCT]);
    } else {
        all.insert({{WEFT_OP_SUM, t + a}, {WEFT_OP_DIFFERENCE, t - a}, {WEFT_OP_PRODUCT, t * a}});
    }
    return all.contains(op) ? std::optional(all.at(op)) : std::nullopt;
}

/// Half are from -1 to 1, so that equal ones meet.
template <typename T>
T draw(std::mt19937_64 &random)
{
    if (random() % 2 == 0)
        return std::array{T(-1), T(0), T(1)}[random() % 3];
    if constexpr (HasBits<T>)
        return T(Uint128{random()} << 64 | random());
    else if constexpr (HasOrder<T>)
        return T(static_cast<std::int8_t>(random())) / 4;
    else
        return {draw<typename T::value_type>(random), draw<typename T::value_type>(random)};
}

/// A type, for a test that is not compiled once for each.
struct Type {
    weft_type code;
    std::size_t size;
    void (*draw)(std::mt19937_64 &random, std::byte *to);
    bool (*has)(Operator op);
    /// Whether `after` is what the operator makes of the three others.
    bool (*is_outcome)(Operator op, const std::byte *after, std::array<const std::byte *, 3> of);
};

template <typename T>
T load(const std::byte *from)
{
    T value;
    std::memcpy(&value, from, sizeof value);
    return value;
}

template <typename T>
Type describe()
{
    return {detail::type_of<T>(), sizeof(T),
            [](std::mt19937_64 &random, std::byte *to) {
                const T value = draw<T>(random);
                std::memcpy(to, &value, sizeof value);
            },
            [](Operator op) { return expected<T>(op, {}, {}, {}).has_value(); },
            [](Operator op, const std::byte *after, std::array<const std::byte *, 3> of) {
                return expected(op, load<T>(of[0]), load<T>(of[1]), load<T>(of[2])) ==
                       load<T>(after);
            }};
}

const Type types[] = {describe<std::int8_t>(),
                      describe<std::uint8_t>(),
                      describe<std::int16_t>(),
                      describe<std::uint16_t>(),
                      describe<std::int32_t>(),
                      describe<std::uint32_t>(),
                      describe<std::int64_t>(),
                      describe<std::uint64_t>(),
                      describe<Int128>(),
                      describe<Uint128>(),
                      describe<float>(),
                      describe<double>(),
                      describe<long double>(),
                      describe<std::complex<float>>(),
                      describe<std::complex<double>>(),
                      describe<std::complex<long double>>()};

void check_operator(Pair &pair, Exposed &target, const Type &type, Operator op, std::size_t count,
                    std::mt19937_64 &random)
{
    // The local arrays need no alignment.
    const std::size_t length = count * type.size;
    std::vector<std::byte> local(1 + 4 * length);
    std::byte *const operand = &local[1], *const compare = operand + length,
                     *const before = compare + length, *const result = before + length;
    for (std::size_t at = 0; at < 3 * length; at += type.size)
        type.draw(random, operand + at);
    fill(target.bytes, 0);
    std::memcpy(target.bytes.data(), before, length);
    const bool fetching = op == WEFT_OP_LOAD || random() % 4 != 0;

    weft_atomic_op posted{};
    detail::aim(posted, {pair.to_b, target.region.key()}, {});
    posted.operand = operand;
    posted.compare = compare;
    posted.result = fetching ? result : nullptr;
    posted.count = count;
    posted.op = static_cast<std::uint16_t>(op);
    posted.type = static_cast<std::uint16_t>(type.code);
    CHECK_EQ(weft_atomic(pair.a.endpoint.handle(), &posted),
             type.has(op) ? WEFT_QUEUED : WEFT_ERR_INVALID);
    if (!type.has(op))
        return;
    CHECK_EQ(pair.a.expect().flags, WEFT_ATOMIC | (fetching ? WEFT_READ : WEFT_WRITE));

    for (std::size_t at = 0; at < length; at += type.size) {
        const std::array<const std::byte *, 3> of = {before + at, operand + at, compare + at};
        if (!type.is_outcome(op, &target.bytes[at], of) ||
            (fetching && !type.is_outcome(WEFT_OP_LOAD, result + at, of)))
            require(false, "operator " + show(op) + " on type " + show(type.code) + " is wrong");
    }
    fill(target.bytes.first(length), 0);
    CHECK(target.is_unchanged());
}

std::uint64_t &first_word(Exposed &target)
{
    return *reinterpret_cast<std::uint64_t *>(target.bytes.data());
}

} // namespace

TEST(every_operator_on_every_type_gives_the_plain_result)
{
    std::mt19937_64 random(seed());
    Pair pair;
    pair.shake_hands();
    for (const Exposed::In where : Exposed::both) {
        Exposed target(pair.b, where, WEFT_MAX_ATOMIC);
        for (const Type &type : types) {
            CHECK_EQ(type.code, &type - types);
            for (int op = WEFT_OP_MIN; op <= WEFT_OP_AND_XOR; ++op) {
                CHECK_EQ(weft_atomic_size(Operator(op), type.code),
                         type.has(Operator(op)) ? type.size : 0);
                for (const std::size_t count : {std::size_t{1}, std::size_t{40}})
                    check_operator(pair, target, type, Operator(op), count, random);
            }
            check_operator(pair, target, type, WEFT_OP_SWAP_IF_NE, WEFT_MAX_ATOMIC / type.size,
                           random);
        }
    }
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(atomics_to_one_peer_are_applied_in_order_from_the_first_on)
{
    constexpr std::uint64_t count = 3000;
    for (const Exposed::In where : Exposed::both) {
        Pair pair;
        Exposed target(pair.b, where, 8);
        first_word(target) = 0;
        std::vector<std::uint64_t> old(count);
        for (std::uint64_t next = 1; next <= count; ++next) {
            CHECK(pair.a.endpoint.atomic<std::uint64_t>(
                {pair.to_b, target.region.key()}, WEFT_OP_STORE,
                {.operand = &next, .result = &old[next - 1]}));
            if (next % 8 == 0)
                poll_until([once = false]() mutable { return std::exchange(once, true); });
        }
        pair.a.expect_many(count);
        for (std::uint64_t at = 0; at < count; ++at)
            CHECK_EQ(old[at], at);
    }
}

TEST(an_atomic_may_carry_data)
{
    for (const Exposed::In where : Exposed::both) {
        Pair pair;
        pair.shake_hands();
        Exposed target(pair.b, where, 8);
        first_word(target) = 40;
        std::uint64_t word = 2;
        CHECK(pair.a.endpoint.atomic<std::uint64_t>({pair.to_b, target.region.key()}, WEFT_OP_SUM,
                                                    {.operand = &word, .result = &word},
                                                    {.data = 7}));
        const Completion notice = pair.b.expect();
        CHECK(notice.is(WEFT_REMOTE) && notice.is(WEFT_ATOMIC) && notice.data == 7 &&
              first_word(target) == 42);
        CHECK(pair.a.expect().ok() && word == 40);
    }
}

TEST(a_misaligned_or_malformed_atomic_fails_and_changes_nothing)
{
    Pair pair;
    pair.shake_hands();
    for (const Exposed::In where : Exposed::both) {
        Exposed target(pair.b, where, 4096);
        const Remote at{pair.to_b, target.region.key()};
        Endpoint &from = pair.a.endpoint;
        const std::vector<std::uint64_t> ones(512, 1);
        for (const std::size_t count : {1U, 200U}) {
            CHECK(from.atomic<std::uint64_t>(at + 4, WEFT_OP_SUM,
                                             {.operand = ones.data(), .count = count}));
            CHECK_CONTAINS(pair.a.runtime.explain(pair.a.expect(WEFT_ERR_ALIGNMENT)), "aligned");
        }
        for (const std::size_t count : {std::size_t{257}, (std::size_t{1} << 61) + 1})
            CHECK_EQ(from.atomic<std::uint64_t>(at, WEFT_OP_SUM,
                                                {.operand = ones.data(), .count = count})
                         .status,
                     WEFT_ERR_LIMIT);
        for (const Operator op : {WEFT_OP_LOAD, WEFT_OP_SWAP_IF_EQ, Operator(WEFT_OP_AND_XOR + 1)})
            CHECK_EQ(from.atomic<std::uint64_t>(at, op, {.operand = ones.data()}).status,
                     WEFT_ERR_INVALID);
        CHECK_CONTAINS(from.atomic<std::uint64_t>(at, WEFT_OP_SUM, {}).error().message, "null");
        CHECK(target.is_unchanged());
    }
}

TEST(old_values_can_go_into_segments)
{
    Pair pair;
    for (const Exposed::In where : Exposed::both) {
        Exposed target(pair.b, where, 24);
        std::array<std::byte, 24> old{};
        weft_segment parts[] = {{&old[16], 8}, {old.data(), 16}};
        weft_atomic_op op{};
        detail::aim(op, {pair.to_b, target.region.key()}, {});
        op.count = 3;
        op.op = WEFT_OP_LOAD;
        op.type = WEFT_UINT64;
        op.segments = parts;
        op.segment_count = 2;
        CHECK_EQ(weft_atomic(pair.a.endpoint.handle(), &op), WEFT_QUEUED);
        pair.a.expect();
        std::ranges::rotate(old, &old[16]);
        CHECK(holds(old, 0));

        op.peer = 404;
        CHECK_EQ(weft_atomic(pair.a.endpoint.handle(), &op), WEFT_ERR_INVALID);
        op.peer = static_cast<weft_peer>(pair.to_b);
        --parts[1].length;
        CHECK_EQ(weft_atomic(pair.a.endpoint.handle(), &op), WEFT_ERR_INVALID);
    }
    pair.a.expect_idle();
}
