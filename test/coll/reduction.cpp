// SPDX-License-Identifier: BSD-3-Clause
// The ways to compute a reduction all give the same bytes, and plans stay short in large groups.
// The conformance suite checks the values.
#include "coll/plan.hpp"
#include "coll/stream_reducer.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <cmath>
#include <random>

using namespace weft;
using namespace weft::coll;
using namespace weft::test;

namespace {

/// Two operands at odd addresses, and their reduction one element at a time.
struct Operands {
    Operands(weft_operator op, weft_type type, std::mt19937_64 &random)
        : element(size_of(type)), length(element * (130 + random() % 64)), memory(2 * length + 1),
          left(&memory[1]), right(left + length), wanted(length)
    {
        // A third are zero. No floating-point number gets the top exponent, which a NaN has.
        const int mask = type < WEFT_FLOAT ? 0xff : 0xbf;
        for (std::size_t at = 1; at < memory.size(); at += element)
            if (random() % 3 != 0)
                for (std::byte &each : std::span(memory).subspan(at, element))
                    each = std::byte(random()) & std::byte(mask);
        const Reduction plain = find_reduction(op, type, VectorWidth::bytes_16);
        for (std::size_t at = 0; at < length; at += element)
            plain(&wanted[at], left + at, right + at, element);
    }

    bool is_result(Inbox &result) const
    {
        return std::ranges::equal(result.room(), wanted) && result.is_blank_from(length);
    }

    std::size_t element;
    std::size_t length;
    std::vector<std::byte> memory;
    std::byte *left;
    const std::byte *right;
    std::vector<std::byte> wanted;
};

void for_each_reduction(auto &&check)
{
    std::mt19937_64 random(seed());
    for (int type_number = WEFT_INT8; type_number <= WEFT_BFLOAT16; ++type_number) {
        for (int op_number = WEFT_OP_MIN; op_number <= WEFT_OP_XOR; ++op_number) {
            const auto type = static_cast<weft_type>(type_number);
            const auto op = static_cast<weft_operator>(op_number);
            if (find_reduction(op, type))
                check(op, type, random);
        }
    }
}

/// A format of 16 bits, by its definition.
struct HalfFormat {
    double value_of(std::uint16_t bits) const
    {
        const int exponent = (bits & 0x7fff) >> fraction_bits;
        const int fraction = bits % (1 << fraction_bits);
        const double finite = std::ldexp(fraction + (exponent == 0 ? 0 : 1 << fraction_bits),
                                         std::max(exponent, 1) - bias - fraction_bits);
        const double special = fraction == 0 ? HUGE_VAL : std::nan("");
        return std::copysign(exponent > 2 * bias ? special : finite, bits >> 15 == 0 ? 1 : -1);
    }

    double nearest(double number) const
    {
        if (!std::isnormal(number))
            return number;
        const int last_digit = std::max(std::ilogb(number), 1 - bias) - fraction_bits;
        const double rounded =
            std::ldexp(std::nearbyint(std::ldexp(number, -last_digit)), last_digit);
        return std::ilogb(rounded) > bias ? std::copysign(HUGE_VAL, number) : rounded;
    }

    weft_type type;
    int fraction_bits;
    int bias;
};

void check_halves(const HalfFormat &format, weft_operator op, std::span<const std::uint16_t> left,
                  std::span<const std::uint16_t> right, auto &&exact)
{
    std::vector<std::uint16_t> results(left.size());
    for (const VectorWidth width : {VectorWidth::bytes_16, widest_vectors()}) {
        find_reduction(op, format.type, width)(std::as_writable_bytes(std::span(results)).data(),
                                               std::as_bytes(left).data(),
                                               std::as_bytes(right).data(), left.size_bytes());
        for (std::size_t at = 0; at < left.size(); ++at) {
            const double wanted =
                format.nearest(exact(format.value_of(left[at]), format.value_of(right[at])));
            const double found = format.value_of(results[at]);
            if (std::isnan(wanted) ? !std::isnan(found)
                                   : found != wanted || std::signbit(found) != std::signbit(wanted))
                require(false, "type " + show(format.type) + ", operator " + show(op) + ": " +
                                   show(left[at]) + " with " + show(right[at]) + " gave " +
                                   show(results[at]));
        }
    }
}

} // namespace

TEST(each_half_float_gives_the_nearest_result_with_ties_to_even)
{
    std::mt19937_64 random(seed());
    std::vector<std::uint16_t> left;
    std::vector<std::uint16_t> right;
    // Each number meets any other, and one of a near size, with which ties are common.
    for (unsigned bits = 0; bits <= 0xffff; ++bits) {
        left.insert(left.end(), 2, std::uint16_t(bits));
        right.push_back(std::uint16_t(random()));
        right.push_back(std::uint16_t(bits ^ (random() & 0x81ff)));
    }
    for (const HalfFormat format : {HalfFormat{WEFT_FLOAT16, 10, 15}, {WEFT_BFLOAT16, 7, 127}}) {
        check_halves(format, WEFT_OP_SUM, left, right, std::plus());
        check_halves(format, WEFT_OP_PRODUCT, left, right, std::multiplies());
        check_halves(format, WEFT_OP_MIN, left, right,
                     [](double one, double other) { return std::min(one, other); });
        check_halves(format, WEFT_OP_LOGICAL_AND, left, right,
                     [](double one, double other) { return double(one != 0 && other != 0); });
        CHECK(!find_reduction(WEFT_OP_XOR, format.type));
    }
}

TEST(vectors_of_each_width_give_the_same_bytes)
{
    for_each_reduction([](weft_operator op, weft_type type, std::mt19937_64 &random) {
        const Operands given(op, type, random);
        for (const auto width :
             {VectorWidth::bytes_16, VectorWidth::bytes_32, VectorWidth::bytes_64}) {
            if (width > widest_vectors())
                break;
            Inbox result(given.length);
            find_reduction(op, type, width)(result.room().data(), given.left, given.right,
                                            given.length);
            CHECK(given.is_result(result));
        }
    });
}

TEST(a_message_that_is_cut_inside_its_elements_reduces_as_a_whole_one_does)
{
    for_each_reduction([](weft_operator op, weft_type type, std::mt19937_64 &random) {
        const Operands given(op, type, random);
        for (const bool in_place : {false, true}) {
            Inbox result(given.length);
            std::byte *to = result.room().data();
            if (in_place)
                std::memcpy(to, given.left, given.length);
            StreamReducer reducer;
            reducer.start({find_reduction(op, type), given.element, to, in_place ? to : given.left,
                           random() % 2 == 0});
            for (std::size_t at = 0, piece = 0; at < given.length; at += piece) {
                piece = std::min(given.length - at, random() % (random() % 2 == 0 ? 5 : 200));
                reducer.consume(at, {given.right + at, piece});
            }
            CHECK(given.is_result(result));
        }
    });
}

TEST(only_the_root_of_an_uneven_gather_or_scatter_plans_for_each_member)
{
    constexpr Rank rounds = 16;
    for (const weft_collective_kind kind : {WEFT_GATHER, WEFT_SCATTER}) {
        std::uint32_t own = 0;
        weft_uneven_op uneven{};
        uneven.op.input = uneven.op.result = &own;
        uneven.op.count = 1;
        uneven.op.kind = static_cast<std::uint16_t>(kind);
        uneven.op.type = WEFT_UINT32;
        uneven.op.flags = WEFT_UNEVEN;
        const RankAndSize place = {12'345, 1U << rounds};
        Plan plan;
        plan.make(must(Call::check(uneven.op, place)), place);
        // Each round sends, receives, waits and adds. Then come the verdict and the block.
        CHECK_EQ(plan.steps.size(), 4 * rounds + 2);
        CHECK(plan.input_offsets.empty() && plan.result_offsets.empty());
    }
}
