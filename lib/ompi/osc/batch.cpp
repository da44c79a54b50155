// SPDX-License-Identifier: BSD-3-Clause
#include "ompi/osc/batch.hpp"

namespace weft::ompi::osc {

void Batch::update(const Place &word, weft_operator op, std::uint64_t operand, std::uint64_t *old)
{
    weft_atomic_op update{};
    update.operand = &operand;
    update.result = old;
    update.count = 1;
    update.op = static_cast<std::uint16_t>(op);
    update.type = WEFT_UINT64;
    atomic(word, update);
}

void Batch::complete(const weft_completion &completion)
{
    release(completion.status == WEFT_OK ? MPI_SUCCESS : report(completion));
}

std::uint64_t load(const Place &word)
{
    std::uint64_t value = 0;
    Batch batch;
    batch.update(word, WEFT_OP_LOAD, 0, &value);
    check(batch.wait());
    return value;
}

} // namespace weft::ompi::osc
