// SPDX-License-Identifier: BSD-3-Clause
// CUnit with self-registering tests. Each test program links main.cpp and is one suite.
#pragma once

#include <weft/result.hpp>

#include <cstdint>
#include <source_location>
#include <string>
#include <string_view>
#include <type_traits>

namespace weft::test {

struct Registration {
    Registration(const char *name, void (*body)());
};

/// Records an assertion with CUnit. A failed one ends the test, unwinding its objects.
void require(bool holds, std::string_view what,
             std::source_location where = std::source_location::current());

/// Ends the test without a verdict, and prints why.
[[noreturn]] void skip(const std::string &reason);

/// Whether the program has a sanitizer's heap, although this file may have been built without.
bool is_sanitized();

/// The run's seed, printed at the start: WEFT_TEST_SEED, or a fixed one.
std::uint64_t seed();

template <typename T>
std::string show(const T &value)
{
    if constexpr (std::is_enum_v<T>)
        return std::to_string(static_cast<std::underlying_type_t<T>>(value));
    else if constexpr (std::is_arithmetic_v<T>)
        return std::to_string(value);
    else if constexpr (std::is_convertible_v<T, std::string_view>)
        return std::string(std::string_view(value));
    else
        return "(a value)";
}

void require_equal(const auto &actual, const auto &expected, std::string_view what,
                   std::source_location where = std::source_location::current())
{
    const bool equal = actual == expected;
    require(equal, equal ? "" : std::string(what) + ": " + show(actual) + " != " + show(expected),
            where);
}

void require_contains(std::string_view text, std::string_view part,
                      std::source_location where = std::source_location::current());

/// The result's value. An error fails the test with its message.
template <typename T>
// NOLINTNEXTLINE(performance-unnecessary-value-param): moved from, unless it is void
T must(Result<T> result, std::source_location where = std::source_location::current())
{
    require(bool(result), result ? "" : result.error().message, where);
    if constexpr (!std::is_void_v<T>)
        return std::move(*result);
}

/// The result's error message. Success, or another status, fails the test.
template <typename T>
std::string must_fail(const Result<T> &result, Status status,
                      std::source_location where = std::source_location::current())
{
    require(!result, "it should have failed", where);
    require_equal(result.error().status, status, result.error().message, where);
    return result.error().message;
}

} // namespace weft::test

#define TEST(name)                                                                                 \
    static void test_##name();                                                                     \
    static const ::weft::test::Registration registration_##name(#name, test_##name);               \
    static void test_##name()

#define CHECK(...) ::weft::test::require(static_cast<bool>(__VA_ARGS__), #__VA_ARGS__)
#define CHECK_EQ(actual, ...) ::weft::test::require_equal(actual, __VA_ARGS__, #actual)
#define CHECK_CONTAINS(text, part) ::weft::test::require_contains(text, part)
