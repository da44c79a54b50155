// SPDX-License-Identifier: BSD-3-Clause
// The arithmetic of atomics: one table of types, and one function of the operators.
#pragma once

#include "runtime/segments.hpp"

#include <array>
#include <cstdint>

namespace weft::proto {

/// Only `target` need be aligned. An array that the operator does not use may be null.
struct AtomicArrays {
    std::byte *target;
    const std::byte *operand;
    const std::byte *compare;
    std::byte *old_values;
    std::size_t length; ///< Of each, in bytes.
};

struct AtomicType {
    std::uint8_t size;
    std::uint8_t alignment;
    /// Otherwise a lock of the target's process guards it, so only the target may apply it.
    bool lock_free;
    std::uint32_t operators; ///< A bit for each that it has.
    void (*apply)(weft_operator op, const AtomicArrays &arrays);

    bool is_aligned(const std::byte *target) const
    {
        return (reinterpret_cast<std::uintptr_t>(target) & (alignment - 1U)) == 0;
    }
};

extern const std::array<AtomicType, WEFT_LONG_DOUBLE_COMPLEX + 1> atomic_types;

/// Null unless both are known, and the type has the operator.
inline const AtomicType *atomic_type(std::uint32_t op, std::uint32_t type)
{
    const bool defined = op <= WEFT_OP_AND_XOR && type < atomic_types.size() &&
                         (atomic_types[type].operators >> op & 1) != 0;
    return defined ? &atomic_types[type] : nullptr;
}

/// How many arrays it takes: none, the operands, or those and the compare values.
inline std::size_t arrays_taken(std::uint32_t op)
{
    if (op == WEFT_OP_LOAD)
        return 0;
    return op < WEFT_OP_SWAP_IF_EQ ? 1 : 2;
}

/// For arrays that lie end to end, as they travel.
inline AtomicArrays arrays_in(Bytes payload, MutableBytes target, void *old_values)
{
    return {target.data(), payload.empty() ? nullptr : payload.data(),
            payload.size() > target.size() ? &payload[target.size()] : nullptr,
            static_cast<std::byte *>(old_values), target.size()};
}

} // namespace weft::proto
