// SPDX-License-Identifier: BSD-3-Clause
/// @file
/// Error and Result, with which the C++ API returns errors as values.
#pragma once

#include <weft/weft.h>

#include <string>
#include <utility>
#include <variant>

namespace weft {

using Status = weft_status;

struct Error {
    Status status;
    std::string message; ///< One line: the cause and the remedy.
};

/// A value, or the error that prevented it. Test it before you use it.
template <typename T = void>
class [[nodiscard]] Result {
public:
    Result(T value) : state_(std::in_place_index<0>, std::move(value)) {}
    Result(Error error) : state_(std::in_place_index<1>, std::move(error)) {}

    explicit operator bool() const { return state_.index() == 0; }
    const Error &error() const { return std::get<1>(state_); }

    T &operator*() & { return std::get<0>(state_); }
    const T &operator*() const & { return std::get<0>(state_); }
    T operator*() && { return std::get<0>(std::move(state_)); }
    T *operator->() { return &**this; }
    const T *operator->() const { return &**this; }

private:
    std::variant<T, Error> state_;
};

template <>
class [[nodiscard]] Result<void> {
public:
    Result() = default;
    Result(Error error) : error_(std::move(error)) {}

    explicit operator bool() const { return error_.status == WEFT_OK; }
    const Error &error() const { return error_; }

private:
    Error error_{WEFT_OK, {}};
};

} // namespace weft
