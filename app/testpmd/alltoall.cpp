// SPDX-License-Identifier: BSD-3-Clause
// One all-to-all after another, with a block of the test's size for each pair.
#include "payload.hpp"
#include "team.hpp"

namespace testpmd {
namespace {
namespace alltoall {

weft::Result<RoundFunction> prepare(Member &member, const Test &test)
{
    const std::size_t all = test.size * test.procs;
    const auto memory = WEFT_TRY(member.allocate(2 * all, test));
    return RoundFunction([=, &member, input = memory.first(all), result = memory.subspan(all, all),
                          round = std::uint64_t{0}](
                             std::uint64_t count) mutable -> weft::Result<std::uint64_t> {
        const std::size_t own = member.group().rank();
        const std::size_t handled = test.handling == DataMode::none ? 0 : test.procs;
        const auto serial = [&](std::size_t from, std::size_t to) {
            return (round * test.procs + from) * test.procs + to + round;
        };
        std::uint64_t errors = 0;
        for (; count > 0; --count, ++round) {
            for (std::size_t to = 0; to < handled; ++to)
                write_payload(test.handling, input.subspan(to * test.size, test.size),
                              serial(own, to));
            WEFT_TRY(member.finish(member.group().alltoall(input, result)));
            for (std::size_t from = 0; from < handled; ++from)
                if (!payload_is_correct(test.handling, result.subspan(from * test.size, test.size),
                                        serial(from, own)))
                    ++errors;
        }
        return errors;
    });
}

} // namespace alltoall
} // namespace

const Mode alltoall_mode = {
    .name = "alltoall",
    .prepare = alltoall::prepare,
    .work = [](const Test &test,
               std::uint64_t count) { return Work{count * test.procs * (test.procs - 1), count}; },
    .step = [](const Test &) -> std::string_view { return "one whole operation"; },
};

} // namespace testpmd
