// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: collectives.
#include "api/entry.hpp"
#include "coll/group.hpp"

using weft::Error;
using weft::Result;
using namespace weft::core;

namespace {

weft::coll::Group &group_of(weft_group *handle)
{
    return *reinterpret_cast<weft::coll::Group *>(handle);
}

} // namespace

weft_status weft_group_open(weft_endpoint *endpoint, const weft_group_options *options,
                            weft_group **group)
{
    using weft::coll::Groups;
    return guarded({endpoint, options, group}, [&]() -> Result<> {
        const weft_group_options given = WEFT_TRY(read_options(options));
        if (!given.members || given.member_count == 0)
            return Error{WEFT_ERR_INVALID, "the group has no members; list this endpoint at least"};
        Endpoint &owner = unwrap(endpoint);
        const WorkerGuard guard(owner.worker);
        if (owner.datagrams)
            return Error{WEFT_ERR_INVALID, "a group needs reliable messages; open an endpoint "
                                           "without WEFT_DATAGRAM"};
        std::unique_ptr<InternalProtocol> &protocol =
            owner.protocol(InternalProtocol::Kind::collectives);
        if (!protocol)
            protocol = std::make_unique<Groups>(owner);
        return store_result(static_cast<Groups &>(*protocol).open(
                                weft::coll::GroupId{given.id}, {given.members, given.member_count}),
                            group,
                            [](auto *opened) { return reinterpret_cast<weft_group *>(opened); });
    });
}

weft_status weft_group_close(weft_group *group)
{
    if (!group || group_of(group).endpoint.worker.runtime.is_inherited())
        return WEFT_OK;
    return guarded([&] {
        const WorkerGuard guard(group_of(group).endpoint.worker);
        group_of(group).close();
        return WEFT_OK;
    });
}

size_t weft_group_rank(const weft_group *group)
{
    return reinterpret_cast<const weft::coll::Group *>(group)->place.rank;
}

weft_status weft_collective(weft_group *group, const weft_collective_op *op)
{
    return guarded(reinterpret_cast<weft_endpoint *>(&group_of(group).endpoint),
                   [=] { return group_of(group).post(*op); });
}
