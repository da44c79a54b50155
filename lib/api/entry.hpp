// SPDX-License-Identifier: BSD-3-Clause
// What the files that implement the C ABI share.
#pragma once

#include "core/call.hpp"

#include <cstring>

namespace weft::core {

/// guarded() for a call off the data path, which can afford to check its pointers.
Status guarded(std::initializer_list<const void *> required, auto &&body) noexcept
{
    return guarded([&]() -> Result<> {
        for (const void *pointer : required)
            if (!pointer)
                return Error{WEFT_ERR_INVALID, "an argument is null; weft.h says which may be"};
        return body();
    });
}

/// Stores a call's value for the caller, or passes its error on.
template <typename T, typename Out>
Result<> store_result(Result<T> result, Out *out, auto &&convert)
{
    if (!result)
        return result.error();
    *out = convert(std::move(*result));
    return {};
}

template <typename Object, typename Handle>
Result<> store_result(Result<std::unique_ptr<Object>> result, Handle **out)
{
    return store_result(std::move(result), out, [](std::unique_ptr<Object> object) {
        return reinterpret_cast<Handle *>(object.release());
    });
}

/// Fills as much of a caller's size-tagged record as it has.
template <typename Record>
Result<> write_record(Result<Record> found, Record *out)
{
    if (out->size < sizeof out->size)
        return Error{WEFT_ERR_INVALID, "the record's `size` is wrong; set it to its sizeof"};
    if (!found)
        return found.error();
    found->size = std::min(out->size, sizeof *out);
    std::memcpy(out, &*found, found->size);
    return {};
}

/// A caller's size-tagged options, from an older or a newer header than ours.
template <typename Options>
Result<Options> read_options(const Options *given)
{
    Options options{};
    if (!given)
        return options;
    constexpr std::size_t largest_plausible = 4096;
    if (given->size < sizeof given->size || given->size > largest_plausible)
        return Error{WEFT_ERR_INVALID, "the options' `size` is wrong; set it to their sizeof"};
    const Bytes bytes(reinterpret_cast<const std::byte *>(given), given->size);
    const std::size_t known = std::min(bytes.size(), sizeof options);
    if (std::ranges::any_of(bytes.subspan(known), [](std::byte at) { return at != std::byte{}; }))
        return Error{WEFT_ERR_INVALID, "the options use members that this libweft lacks; run with "
                                       "the release that the program was built for"};
    std::memcpy(&options, given, known);
    return options;
}

} // namespace weft::core
