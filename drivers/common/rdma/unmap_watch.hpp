// SPDX-License-Identifier: BSD-3-Clause
// Learns from userfaultfd when watched memory is unmapped, moved or discarded, by whatever call.
#pragma once

#include "runtime/mapping.hpp"
#include "runtime/unmappings.hpp"

namespace weft::rdma {

class UnmapWatch {
public:
    /// The process's one. Its thread never ends, since an unmap waits for it.
    static const Result<const UnmapWatch *> &get();

    /// False if it would not see all that can happen to those pages.
    bool watch(UnmapLog::Range range) const;

    /// False while an unmap is on its way to news(): its addresses may be in use again by then.
    bool is_settled() const;

    const UnmapLog &news() const { return news_; }

private:
    static Result<const UnmapWatch *> start();
    bool add(UnmapLog::Range pages) const;
    bool is_private(UnmapLog::Range pages) const;
    [[noreturn]] void listen();

    Descriptor faults_;
    Descriptor page_map_;
    Mapping own_page_;
    UnmapLog news_;
};

} // namespace weft::rdma
