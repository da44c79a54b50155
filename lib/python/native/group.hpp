// SPDX-License-Identifier: BSD-3-Clause
#pragma once

#include "attached.hpp"
#include "operation.hpp"
#include "peer.hpp"

#include <weft/collective.h>

namespace weft::python {

struct OpenGroup final : Attachment {
    explicit OpenGroup(weft_group *opened) : handle(opened) {}
    weft_status close_once() noexcept override { return weft_group_close(handle); }

    weft_group *handle;
};

class GroupHandle {
public:
    struct Arguments {
        nb::handle data, out, op, root, data_counts, out_counts;
    };

    GroupHandle(Endpoint &endpoint, weft_group *opened, std::vector<Peer> members)
        : attached(endpoint, std::make_shared<OpenGroup>(opened)), peers(std::move(members)),
          rank(weft_group_rank(opened))
    {
    }

    Operation post(std::string_view kind, const Arguments &given) const;

    Attached<OpenGroup> attached;
    std::vector<Peer> peers;
    std::size_t rank;

private:
    /// Fails the other members' next operation, which would otherwise pair with a later one.
    void post_refused() const;
    weft_group *handle() const;
};

} // namespace weft::python
