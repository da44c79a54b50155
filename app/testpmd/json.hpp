// SPDX-License-Identifier: BSD-3-Clause
// Jansson's values, owned.
#pragma once

#include <jansson.h>

#include <cstdlib>
#include <memory>
#include <string>

namespace testpmd {

struct JsonRelease {
    void operator()(json_t *value) const { json_decref(value); }
};
using Json = std::unique_ptr<json_t, JsonRelease>;

/// On one line, with six digits for a real number.
inline std::string to_text(const json_t *value)
{
    const std::unique_ptr<char, void (*)(void *)> text(
        json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(6)), std::free);
    if (!text)
        throw std::bad_alloc();
    return text.get();
}

} // namespace testpmd
