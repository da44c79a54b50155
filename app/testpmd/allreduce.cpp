// SPDX-License-Identifier: BSD-3-Clause
// One sum after another: of doubles, or of bytes if the size is no multiple of theirs.
#include "payload.hpp"
#include "team.hpp"

namespace testpmd {
namespace {
namespace allreduce {

/// Whole numbers, whose sum is the same in any order.
std::uint64_t term(std::uint64_t serial, std::size_t at) { return (serial + at) % 1009; }

template <typename T>
RoundFunction sums_of(Member &member, const Test &test, std::span<std::byte> memory)
{
    const std::span<T> input(reinterpret_cast<T *>(memory.data()), test.size / sizeof(T));
    const std::span<T> result(reinterpret_cast<T *>(&memory[memory.size() / 2]), input.size());
    std::ranges::fill(input, T{1});
    return [=, &member,
            serial = std::uint64_t{0}](std::uint64_t count) mutable -> weft::Result<std::uint64_t> {
        const bool handles = test.handling != DataMode::none;
        const std::size_t stride = test.handling == DataMode::touch ? cache_line / sizeof(T) : 1;
        const std::uint64_t weight = member.group().rank() + 1;
        const std::uint64_t all_weights = test.procs * (test.procs + 1) / 2;
        std::uint64_t errors = 0;
        for (; count > 0; --count, ++serial) {
            for (std::size_t at = 0; handles && at < input.size(); at += stride)
                input[at] = static_cast<T>(term(serial, at) * weight);
            WEFT_TRY(member.finish(member.group().allreduce(WEFT_OP_SUM, input, result)));
            bool holds = true;
            for (std::size_t at = 0; handles && at < result.size(); at += stride)
                holds &= result[at] == static_cast<T>(term(serial, at) * all_weights);
            errors += holds ? 0 : 1;
        }
        return errors;
    };
}

weft::Result<RoundFunction> prepare(Member &member, const Test &test)
{
    const auto memory =
        WEFT_TRY(member.allocate(2 * (test.size / page_size + 1) * page_size, test));
    return test.size % sizeof(double) == 0 ? sums_of<double>(member, test, memory)
                                           : sums_of<std::uint8_t>(member, test, memory);
}

} // namespace allreduce
} // namespace

const Mode allreduce_mode = {
    .name = "allreduce",
    .prepare = allreduce::prepare,
    .work = [](const Test &, std::uint64_t count) { return Work{count, count}; },
    .step = [](const Test &) -> std::string_view { return "one whole operation"; },
};

} // namespace testpmd
