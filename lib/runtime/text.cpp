// SPDX-License-Identifier: BSD-3-Clause
#include "runtime/text.hpp"

#include "runtime/limits.hpp"

#include <cerrno>
#include <system_error>

namespace weft {
namespace {

std::string_view remedy_for(int code)
{
    switch (code) {
    case EMFILE:
    case ETOOMANYREFS:
        return "; raise the descriptor limit with `ulimit -n`";
    case ENFILE:
        return "; raise the sysctl fs.file-max";
    case ENOMEM:
        if (soft_limit(RLIMIT_DATA) < soft_limit(RLIMIT_AS))
            return "; free some memory, or raise `ulimit -d`";
        return "; free some memory, or raise `ulimit -v` or the sysctl vm.max_map_count";
    case EFBIG:
        return "; raise the file size limit with `ulimit -f`";
    default:
        return "";
    }
}

} // namespace

std::string escape(std::string_view text, bool keep_utf8)
{
    std::string escaped;
    for (const char letter : text) {
        const auto code = static_cast<unsigned char>(letter);
        if (code >= ' ' && (code <= '~' || (keep_utf8 && code >= 0x80)))
            escaped += letter;
        else
            escaped += fmt::format("\\x{:02x}", code);
    }
    return escaped;
}

std::string quote(std::string_view text, std::size_t longest)
{
    return fmt::format("'{}{}'", escape(text.substr(0, longest), true),
                       text.size() > longest ? "..." : "");
}

std::string size_text(std::size_t bytes)
{
    std::string_view unit;
    for (const std::string_view next : {"K", "M", "G"}) {
        if (bytes == 0 || bytes % 1024 != 0)
            break;
        bytes /= 1024;
        unit = next;
    }
    return fmt::format("{}{}", bytes, unit);
}

Error system_error(std::string_view action, int code)
{
    return make_error(WEFT_ERR_RESOURCE, "cannot {}: {}{}", action,
                      std::generic_category().message(code), remedy_for(code));
}

} // namespace weft
