// SPDX-License-Identifier: BSD-3-Clause
// Nodes in processes of their own.
#pragma once

#include "conformance/node.hpp"
#include "support/process.hpp"

namespace weft::test {

inline void need_processes()
{
    if (!Bed::current().spans_processes())
        skip("this bed lies within one process");
}

inline Peer meet(Node &node, const Process &process)
{
    process.tell(node.text());
    return must(node.runtime.add_peer(process.hear()));
}

inline Peer meet_parent(Node &node)
{
    tell_parent(node.text());
    return must(node.runtime.add_peer(hear_parent()));
}

} // namespace weft::test
