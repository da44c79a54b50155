// SPDX-License-Identifier: BSD-3-Clause
#include "proto/rma/atomic.hpp"

#include <atomic>
#include <complex>
#include <mutex>
#include <optional>
#include <utility>

namespace weft::proto {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

template <typename T>
concept Integer = requires(T value) { value & value; };
template <typename T>
concept Ordered = requires(T value) { value < value; };

constexpr std::uint32_t bits(auto... op) { return ((1U << op) | ...); }

constexpr std::uint32_t all_operators = (2U << WEFT_OP_AND_XOR) - 1;
constexpr std::uint32_t for_integers =
    bits(WEFT_OP_OR, WEFT_OP_AND, WEFT_OP_XOR, WEFT_OP_MASKED_SWAP, WEFT_OP_AND_XOR);
constexpr std::uint32_t for_ordered =
    bits(WEFT_OP_MIN, WEFT_OP_MAX, WEFT_OP_SWAP_IF_LE, WEFT_OP_SWAP_IF_LT, WEFT_OP_SWAP_IF_GE,
         WEFT_OP_SWAP_IF_GT);

template <Integer T>
T combine_bits(weft_operator op, T t, T a, T c)
{
    switch (op) {
    case WEFT_OP_OR:
        return T(t | a);
    case WEFT_OP_AND:
        return T(t & a);
    case WEFT_OP_XOR:
        return T(t ^ a);
    case WEFT_OP_MASKED_SWAP:
        return T((a & c) | (t & ~c));
    default:
        return T((t & a) ^ c);
    }
}

template <Ordered T>
bool is_replaced(weft_operator op, T t, T a, T c)
{
    switch (op) {
    case WEFT_OP_MIN:
        return a < t;
    case WEFT_OP_MAX:
        return a > t;
    case WEFT_OP_SWAP_IF_LE:
        return c <= t;
    case WEFT_OP_SWAP_IF_LT:
        return c < t;
    case WEFT_OP_SWAP_IF_GE:
        return c >= t;
    default:
        return c > t;
    }
}

/// Integers wrap, signed ones too.
template <typename T>
T calculate(weft_operator op, T t, T a)
{
    if constexpr (Integer<T>) {
        using Wide = std::conditional_t<sizeof(T) <= 8, std::uint64_t, Uint128>;
        const auto left = static_cast<Wide>(+t);
        const auto right = static_cast<Wide>(+a);
        return T(op == WEFT_OP_PRODUCT ? left * right
                                       : left + (op == WEFT_OP_SUM ? right : -right));
    } else {
        return op == WEFT_OP_PRODUCT ? t * a : t + (op == WEFT_OP_SUM ? a : -a);
    }
}

/// The element's new value, unless it is left as it is.
template <typename T>
std::optional<T> combine(weft_operator op, T t, T a, T c)
{
    const auto truth = [](bool holds) { return holds ? T(1) : T(0); };
    const auto operand_if = [a](bool holds) { return holds ? std::optional(a) : std::nullopt; };
    switch (op) {
    case WEFT_OP_SUM:
    case WEFT_OP_DIFFERENCE:
    case WEFT_OP_PRODUCT:
        return calculate(op, t, a);
    case WEFT_OP_LOGICAL_OR:
        return truth(t != T(0) || a != T(0));
    case WEFT_OP_LOGICAL_AND:
        return truth(t != T(0) && a != T(0));
    case WEFT_OP_LOGICAL_XOR:
        return truth((t != T(0)) != (a != T(0)));
    case WEFT_OP_STORE:
        return a;
    case WEFT_OP_SWAP_IF_EQ:
        return operand_if(c == t);
    case WEFT_OP_SWAP_IF_NE:
        return operand_if(c != t);
    default:
        break;
    }
    if constexpr (Integer<T>)
        if ((bits(op) & for_integers) != 0)
            return combine_bits(op, t, a, c);
    if constexpr (Ordered<T>)
        if ((bits(op) & for_ordered) != 0)
            return operand_if(is_replaced(op, t, a, c));
    return std::nullopt;
}

template <typename T>
constexpr bool is_lock_free = Ordered<T> && sizeof(T) <= 8;

/// For all workers, since their regions may overlap.
std::mutex wide_elements;

/// Returns the old value.
template <typename T>
T update(weft_operator op, T &target, T a, T c)
{
    if constexpr (is_lock_free<T>) {
        const std::atomic_ref word(target);
        if constexpr (Integer<T>)
            if (op == WEFT_OP_SUM)
                return word.fetch_add(a);
        T old = word.load();
        std::optional<T> next;
        while ((next = combine(op, old, a, c)) && !word.compare_exchange_weak(old, *next)) {
        }
        return old;
    } else {
        const std::scoped_lock lock(wide_elements);
        const std::optional<T> next = combine(op, target, a, c);
        return next ? std::exchange(target, *next) : target;
    }
}

template <typename T>
void apply(weft_operator op, const AtomicArrays &arrays)
{
    for (std::size_t at = 0; at < arrays.length; at += sizeof(T)) {
        const auto element = [at](const std::byte *array) {
            T value{};
            if (array)
                std::memcpy(&value, array + at, sizeof value);
            return value;
        };
        T old = update(op, *reinterpret_cast<T *>(arrays.target + at), element(arrays.operand),
                       element(arrays.compare));
#if __has_builtin(__builtin_clear_padding)
        __builtin_clear_padding(&old); // A long double's would show the peer our stack.
#endif
        if (arrays.old_values)
            std::memcpy(arrays.old_values + at, &old, sizeof old);
    }
}

template <typename... T>
constexpr std::array<AtomicType, sizeof...(T)> describe()
{
    return {AtomicType{sizeof(T), alignof(T), is_lock_free<T>,
                       all_operators & ~(Integer<T> ? 0 : for_integers) &
                           ~(Ordered<T> ? 0 : for_ordered),
                       apply<T>}...};
}

} // namespace

// In the order of weft_type.
constinit const decltype(atomic_types) atomic_types =
    describe<std::int8_t, std::uint8_t, std::int16_t, std::uint16_t, std::int32_t, std::uint32_t,
             std::int64_t, std::uint64_t, Int128, Uint128, float, double, long double,
             std::complex<float>, std::complex<double>, std::complex<long double>>();

} // namespace weft::proto
