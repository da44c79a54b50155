// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/address_vector.hpp"

#include <unordered_set>

namespace weft::ofi {
namespace {

using Members = std::unordered_set<fi_addr_t>;

Members members_of(const fid_av_set *set)
{
    const std::vector<fi_addr_t> &members = static_cast<const AddressSet *>(set)->members;
    return {members.begin(), members.end()};
}

bool share_a_vector(const fid_av_set *one, const fid_av_set *other)
{
    return static_cast<const AddressSet *>(one)->vector.get() ==
           static_cast<const AddressSet *>(other)->vector.get();
}

int unite(fid_av_set *to, const fid_av_set *from)
{
    return guarded([&] {
        if (!share_a_vector(to, from))
            return -FI_EINVAL;
        const Members present = members_of(to);
        for (const fi_addr_t member : static_cast<const AddressSet *>(from)->members)
            if (!present.contains(member))
                as<AddressSet>(to).members.push_back(member);
        return 0;
    });
}

template <bool shared>
int keep_if(fid_av_set *set, const fid_av_set *other)
{
    return guarded([&] {
        if (!share_a_vector(set, other))
            return -FI_EINVAL;
        const Members theirs = members_of(other);
        std::erase_if(as<AddressSet>(set).members,
                      [&](fi_addr_t member) { return theirs.contains(member) != shared; });
        return 0;
    });
}

int insert(fid_av_set *handle, fi_addr_t member)
{
    AddressSet &set = as<AddressSet>(handle);
    return set.vector->domain->locked([&] {
        if (set.vector->peer(member) == AddressVector::no_peer ||
            std::ranges::count(set.members, member) != 0)
            return -FI_EINVAL;
        set.members.push_back(member);
        return 0;
    });
}

fi_ops_av_set set_operations = {
    .size = sizeof set_operations,
    .set_union = unite,
    .intersect = keep_if<true>,
    .diff = keep_if<false>,
    .insert = insert,
    .remove =
        [](fid_av_set *set, fi_addr_t member) {
            return std::erase(as<AddressSet>(set).members, member) != 0 ? 0 : -FI_EINVAL;
        },
    .addr =
        [](fid_av_set *set, fi_addr_t *address) {
            *address = reinterpret_cast<std::uintptr_t>(set);
            return 0;
        },
};

} // namespace

fi_ops AddressSet::base_operations = base_table([](struct fid *handle) {
    delete &as<AddressSet>(handle);
    return 0;
});

int AddressSet::open(fid_av *handle, fi_av_set_attr *attributes, fid_av_set **set, void *context)
{
    AddressVector &owner = as<AddressVector>(handle);
    return owner.domain->locked([&] {
        if (!attributes || attributes->comm_key_size != 0)
            return -FI_EINVAL;
        auto opened = std::make_unique<AddressSet>();
        opened->ops = &set_operations;
        opened->vector = Use(owner);
        const bool takes_all = (attributes->flags & FI_UNIVERSE) != 0;
        const fi_addr_t first = takes_all ? 0 : attributes->start_addr;
        const fi_addr_t last = takes_all ? owner.size() : attributes->end_addr;
        const fi_addr_t step = takes_all ? 1 : attributes->stride;
        if (first != FI_ADDR_NOTAVAIL && last != FI_ADDR_NOTAVAIL) {
            if (first > last || step == 0)
                return -FI_EINVAL;
            const fi_addr_t stride = std::min<fi_addr_t>(step, owner.size());
            for (fi_addr_t index = first; index <= last && index < owner.size(); index += stride)
                if (owner.peer(index) != AddressVector::no_peer)
                    opened->members.push_back(index);
        }
        return release_to_app(std::move(opened), FI_CLASS_AV_SET, context, set);
    });
}

} // namespace weft::ofi
