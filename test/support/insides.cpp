// SPDX-License-Identifier: BSD-3-Clause
#include "support/insides.hpp"

#include "api/entry.hpp"

namespace weft::test {

std::size_t blocks_in_use(weft_endpoint *endpoint)
{
    const proto::Engine &engine = core::unwrap(endpoint).worker.engine;
    return engine.blocks.in_use() + engine.chunks.in_use();
}

} // namespace weft::test
