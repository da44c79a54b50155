// SPDX-License-Identifier: BSD-3-Clause
// Little-endian fields, written in place and read with bounds checks.
#pragma once

#include "runtime/segments.hpp"

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <type_traits>
#include <utility>

namespace weft::wire {

static_assert(std::endian::native == std::endian::little, "fields would need swapping here");

/// Integers, enums and arrays of bytes: types that have no padding.
template <typename T>
concept Field = std::has_unique_object_representations_v<T>;

/// The caller has made sure of the room.
class Writer {
public:
    explicit Writer(std::byte *at) : at_(at) {}

    template <Field... T>
    Writer &put(const T &...values)
    {
        ((std::memcpy(at_, &values, sizeof values), at_ += sizeof values), ...);
        return *this;
    }

    Writer &put_bytes(Bytes bytes)
    {
        copy_bytes(at_, bytes.data(), bytes.size());
        at_ += bytes.size();
        return *this;
    }

    std::byte *position() const { return at_; }

private:
    std::byte *at_;
};

/// The caller has made sure that the bytes are there.
template <Field T>
T load_once(const std::byte *at)
{
    T value;
    std::memcpy(&value, at, sizeof value);
    // Keeps the compiler from loading the field a second time.
    if constexpr (std::is_scalar_v<T>)
        asm("" : "+r"(value));
    return value;
}

/// Copies each field out once, so a peer that rewrites shared bytes cannot change a checked value.
/// Reading past the end gives zeroes and clears ok().
class Reader {
public:
    explicit Reader(Bytes bytes) : rest_(bytes) {}

    template <Field T>
    T get()
    {
        const Bytes field = take(sizeof(T));
        return field.empty() ? T{} : load_once<T>(field.data());
    }

    Bytes take(std::size_t length)
    {
        if (length > rest_.size()) [[unlikely]] {
            ok_ = false;
            rest_ = {};
            return {};
        }
        return std::exchange(rest_, rest_.subspan(length)).first(length);
    }

    Bytes rest() const { return rest_; }
    bool ok() const { return ok_; }

private:
    Bytes rest_;
    bool ok_ = true;
};

} // namespace weft::wire
