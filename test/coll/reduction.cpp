// SPDX-License-Identifier: BSD-3-Clause
// The ways to compute a reduction all give the same bytes. The conformance suite checks the values.
#include "coll/stream_reducer.hpp"
#include "support/payload.hpp"
#include "support/test.hpp"

#include <random>

using namespace weft;
using namespace weft::coll;
using namespace weft::test;

namespace {

/// Two operands at odd addresses, and their reduction one element at a time.
struct Operands {
    Operands(weft_operator op, weft_type type, std::mt19937_64 &random)
        : element(weft_atomic_size(op, type)), length(element * (130 + random() % 64)),
          memory(2 * length + 1), left(&memory[1]), right(left + length), wanted(length)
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
    for (int type_number = WEFT_INT8; type_number <= WEFT_LONG_DOUBLE_COMPLEX; ++type_number) {
        for (int op_number = WEFT_OP_MIN; op_number <= WEFT_OP_XOR; ++op_number) {
            const auto type = static_cast<weft_type>(type_number);
            const auto op = static_cast<weft_operator>(op_number);
            if (find_reduction(op, type))
                check(op, type, random);
        }
    }
}

} // namespace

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
