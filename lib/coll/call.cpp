// SPDX-License-Identifier: BSD-3-Clause
#include "coll/call.hpp"

#include "runtime/text.hpp"

#include <algorithm>
#include <array>
#include <cfloat>

namespace weft::coll {
namespace {

enum class Extent : std::uint8_t { none, block, root_block, all, root_all };

struct Form {
    const char *name;
    Extent input;
    Extent result;
    bool reduces;

    bool has_root() const
    {
        const auto roots = [](Extent of) {
            return of == Extent::root_block || of == Extent::root_all;
        };
        return roots(input) || roots(result);
    }
};

constexpr std::array<Form, WEFT_REDUCE_SCATTER + 1> forms = {{
    {"barrier", Extent::none, Extent::none, false},
    {"broadcast", Extent::root_block, Extent::block, false},
    {"reduce", Extent::block, Extent::root_block, true},
    {"allreduce", Extent::block, Extent::block, true},
    {"gather", Extent::block, Extent::root_all, false},
    {"allgather", Extent::block, Extent::all, false},
    {"scatter", Extent::root_all, Extent::block, false},
    {"all-to-all", Extent::all, Extent::all, false},
    {"reduce-scatter", Extent::all, Extent::block, true},
}};

constexpr std::array<const char *, 16> type_names = {
    "int8",        "uint8",         "int16",          "uint16",
    "int32",       "uint32",        "int64",          "uint64",
    "int128",      "uint128",       "float",          "double",
    "long double", "float complex", "double complex", "long double complex"};
constexpr std::array<const char *, WEFT_OP_XOR + 1> operator_names = {
    "min",         "max",         "sum", "difference", "product", "logical or",
    "logical and", "logical xor", "or",  "and",        "xor"};

/// Processor types differ in the bits of a long double's mantissa. The first is for other types.
constexpr std::array<unsigned, 4> mantissas = {0, 64, 106, 113};
constexpr auto own_format =
    static_cast<std::uint64_t>(std::ranges::find(mantissas, LDBL_MANT_DIG) - mantissas.begin());
static_assert(own_format < mantissas.size());

/// From the top: a long double's format in 2 bits; kind + 1, type and operator in 4 bits each; then
/// count * members + root.
constexpr unsigned extent_bits = 49;
constexpr std::uint64_t most_elements = (std::uint64_t{1} << extent_bits) - 1;

std::size_t blocks_of(Extent extent, bool is_root, Rank size)
{
    if (extent == Extent::all || (extent == Extent::root_all && is_root))
        return size;
    return extent == Extent::block || (extent == Extent::root_block && is_root) ? 1 : 0;
}

Result<> check_buffers(const Call &call, std::size_t input_length, RankAndSize place)
{
    if ((input_length != 0 && !call.input) || (call.result_length != 0 && !call.result))
        return make_error(WEFT_ERR_INVALID,
                          "a buffer is null or of the wrong length; this {} takes {} bytes of "
                          "input and {} of result on rank {}",
                          name_of(call.kind), input_length, call.result_length, place.rank);
    const auto input = reinterpret_cast<std::uintptr_t>(call.input);
    const auto result = reinterpret_cast<std::uintptr_t>(call.result);
    if (input_length == 0 || call.result_length == 0 || input >= result + call.result_length ||
        result >= input + input_length)
        return {};
    const auto own = [&](std::uintptr_t start, std::size_t length) {
        return start + (length == call.block() ? 0 : place.rank * call.block());
    };
    if (call.kind != WEFT_ALLTOALL && call.kind != WEFT_REDUCE_SCATTER &&
        own(input, input_length) == own(result, call.result_length))
        return {};
    return make_error(WEFT_ERR_INVALID,
                      "the input and the result of the {} overlap; keep them apart, or in place as "
                      "collective.h says",
                      name_of(call.kind));
}

} // namespace

const char *name_of(weft_collective_kind kind) { return forms[kind].name; }

Result<Call> Call::check(const weft_collective_op &op, RankAndSize place)
{
    if (op.kind >= forms.size() || (op.flags & ~WEFT_QUIET) != 0)
        return Error{WEFT_ERR_INVALID,
                     "the operation's `kind` or `flags` are invalid; see collective.h"};
    const Form &form = forms[op.kind];
    Call call;
    call.kind = static_cast<weft_collective_kind>(op.kind);
    std::uint64_t fields = (op.kind + 1U) << 8;
    if (call.kind != WEFT_BARRIER) {
        if (op.type >= type_names.size())
            return make_error(WEFT_ERR_INVALID, "the type {} is no weft_type", op.type);
        call.element = weft_atomic_size(WEFT_OP_SUM, static_cast<weft_type>(op.type));
        call.count = op.count;
        fields |= std::uint64_t{op.type} << 4;
        if (op.type == WEFT_LONG_DOUBLE || op.type == WEFT_LONG_DOUBLE_COMPLEX)
            fields |= own_format << 12;
    }
    if (form.reduces) {
        if (op.op < operator_names.size())
            call.reduction =
                find_reduction(static_cast<weft_operator>(op.op), static_cast<weft_type>(op.type));
        if (!call.reduction)
            return make_error(
                WEFT_ERR_INVALID,
                "the operator {} cannot reduce {}; collective.h and weft.h say which can", op.op,
                type_names[op.type]);
        fields |= op.op;
    }
    if (form.has_root()) {
        if (op.root >= place.size)
            return make_error(WEFT_ERR_INVALID,
                              "the root {} is outside the group; its ranks are 0 to {}", op.root,
                              place.size - 1);
        call.root = static_cast<Rank>(op.root);
    }
    if (call.count >= most_elements / place.size)
        return make_error(WEFT_ERR_LIMIT, "a count of {} is more than memory holds", call.count);

    const bool is_root = call.root == place.rank;
    call.input = static_cast<const std::byte *>(op.input);
    call.result = static_cast<std::byte *>(op.result);
    call.result_length = blocks_of(form.result, is_root, place.size) * call.block();
    call.signature = Signature{fields << extent_bits | (call.count * place.size + call.root)};
    WEFT_TRY(check_buffers(call, blocks_of(form.input, is_root, place.size) * call.block(), place));
    return call;
}

std::string describe(Signature signature, Rank size)
{
    const auto word = static_cast<std::uint64_t>(signature);
    const std::uint64_t fields = word >> extent_bits;
    const std::uint64_t kind = (fields >> 8 & 15) - 1;
    if (kind >= forms.size() || (fields & 15) >= operator_names.size())
        return "an operation that was refused there";
    const Form &form = forms[kind];
    const std::uint64_t extent = word & most_elements;
    std::string text = form.name;
    if (kind != WEFT_BARRIER)
        text += fmt::format(" of {} {}", extent / size, type_names[fields >> 4 & 15]);
    if (const unsigned bits = mantissas[fields >> 12 & 3])
        text += fmt::format(" (with a mantissa of {} bits)", bits);
    if (form.reduces)
        text += fmt::format(" by {}", operator_names[fields & 15]);
    return form.has_root() ? fmt::format("{} with root {}", text, extent % size) : text;
}

} // namespace weft::coll
