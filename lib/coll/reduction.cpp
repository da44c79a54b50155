// SPDX-License-Identifier: BSD-3-Clause
#include "coll/reduction.hpp"

#include <cfloat>
#include <complex>
#include <cstring>

namespace weft::coll {
namespace {

__extension__ using Signed128 = __int128;
__extension__ using Unsigned128 = unsigned __int128;

/// For numbers and vectors of them alike.
template <weft_operator op, typename T>
T combine(T left, T right, T one)
{
    constexpr T zero{};
    if constexpr (op == WEFT_OP_MIN)
        return right < left ? right : left;
    else if constexpr (op == WEFT_OP_MAX)
        return right > left ? right : left;
    else if constexpr (op == WEFT_OP_SUM)
        return left + right;
    else if constexpr (op == WEFT_OP_PRODUCT)
        return left * right;
    else if constexpr (op == WEFT_OP_LOGICAL_OR)
        return (left != zero) || (right != zero) ? one : zero;
    else if constexpr (op == WEFT_OP_LOGICAL_AND)
        return (left != zero) && (right != zero) ? one : zero;
    else if constexpr (op == WEFT_OP_LOGICAL_XOR)
        return (left != zero) != (right != zero) ? one : zero;
    else if constexpr (op == WEFT_OP_OR)
        return left | right;
    else if constexpr (op == WEFT_OP_AND)
        return left & right;
    else
        return left ^ right;
}

/// Over as many whole `T`s as fit from `at` on. Returns where they end.
template <weft_operator op, typename T>
std::size_t combine_from(std::size_t at, std::byte *to, const std::byte *left,
                         const std::byte *right, std::size_t length, T one)
{
    for (; length - at >= sizeof(T); at += sizeof(T)) {
        T first;
        T second;
        std::memcpy(&first, left + at, sizeof first);
        std::memcpy(&second, right + at, sizeof second);
        const T result = combine<op>(first, second, one);
        std::memcpy(to + at, &result, sizeof result);
    }
    return at;
}

/// x87's numbers have 10 bytes, and members must agree on the rest too.
void clear_padding(std::byte *numbers, std::size_t length)
{
    constexpr std::size_t used = LDBL_MANT_DIG == 64 ? 10 : sizeof(long double);
    for (std::size_t at = 0; at < length; at += sizeof(long double))
        std::memset(numbers + at + used, 0, sizeof(long double) - used);
}

template <weft_operator op, typename T>
void reduce_elements(std::byte *to, const std::byte *left, const std::byte *right,
                     std::size_t length)
{
    if constexpr (std::is_arithmetic_v<T> && sizeof(T) <= sizeof(double)) {
        // Every processor that DPDK runs on has these. The rest goes as vectors of one element,
        // which wrap where small integers would be promoted and overflow.
        using Lanes [[gnu::vector_size(16)]] = T;
        using Lane [[gnu::vector_size(sizeof(T))]] = T;
        const std::size_t done = combine_from<op, Lanes>(0, to, left, right, length, Lanes{} + 1);
        combine_from<op, Lane>(done, to, left, right, length, Lane{1});
    } else {
        combine_from<op>(0, to, left, right, length, T(1));
        if (std::is_same_v<T, long double> || std::is_same_v<T, std::complex<long double>>)
            clear_padding(to, length);
    }
}

template <typename T, weft_operator... ops>
Reduction one_of(weft_operator op)
{
    Reduction found = nullptr;
    ((found = op == ops ? reduce_elements<ops, T> : found), ...);
    return found;
}

template <typename T>
Reduction of_number(weft_operator op)
{
    return one_of<T, WEFT_OP_SUM, WEFT_OP_PRODUCT, WEFT_OP_LOGICAL_OR, WEFT_OP_LOGICAL_AND,
                  WEFT_OP_LOGICAL_XOR>(op);
}

template <typename T>
Reduction of_real(weft_operator op)
{
    return op <= WEFT_OP_MAX ? one_of<T, WEFT_OP_MIN, WEFT_OP_MAX>(op) : of_number<T>(op);
}

/// Only their order tells signed from unsigned.
template <typename T, typename Unsigned = T>
Reduction of_integer(weft_operator op)
{
    if (op <= WEFT_OP_MAX)
        return one_of<T, WEFT_OP_MIN, WEFT_OP_MAX>(op);
    return op >= WEFT_OP_OR ? one_of<Unsigned, WEFT_OP_OR, WEFT_OP_AND, WEFT_OP_XOR>(op)
                            : of_number<Unsigned>(op);
}

template <typename Part>
Reduction of_complex(weft_operator op)
{
    return op == WEFT_OP_SUM ? of_number<Part>(op) : of_number<std::complex<Part>>(op);
}

} // namespace

Reduction find_reduction(weft_operator op, weft_type type)
{
    static constexpr Reduction (*by_type[])(weft_operator) = {
        of_integer<std::int8_t, std::uint8_t>,
        of_integer<std::uint8_t>,
        of_integer<std::int16_t, std::uint16_t>,
        of_integer<std::uint16_t>,
        of_integer<std::int32_t, std::uint32_t>,
        of_integer<std::uint32_t>,
        of_integer<std::int64_t, std::uint64_t>,
        of_integer<std::uint64_t>,
        of_integer<Signed128, Unsigned128>,
        of_integer<Unsigned128>,
        of_real<float>,
        of_real<double>,
        of_real<long double>,
        of_complex<float>,
        of_complex<double>,
        of_complex<long double>,
    };
    return by_type[type](op);
}

} // namespace weft::coll
