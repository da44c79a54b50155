// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/address_vector.hpp"

#include "ofi/datapath/group_id.hpp"
#include "ofi/info/address.hpp"
#include "ofi/info/offer.hpp"
#include "runtime/number.hpp"
#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <weft/lcores.h>

#include <cstring>

namespace weft::ofi {
namespace {

using Addresses = std::vector<std::optional<weft_address>>;

int insert_all(fid_av *handle, const Addresses &addresses, fi_addr_t *indices, std::uint64_t flags,
               void *context)
{
    AddressVector &vector = as<AddressVector>(handle);
    const Domain::Lock lock(*vector.domain);
    return vector.insert(addresses, indices, flags, context);
}

int insert_addresses(fid_av *vector, const void *bytes, std::size_t count, fi_addr_t *indices,
                     std::uint64_t flags, void *context)
{
    return guarded([&] {
        if (!bytes && count != 0)
            return -FI_EINVAL;
        Addresses addresses;
        const Format format = as<AddressVector>(vector).domain->format;
        for (const auto *next = static_cast<const std::byte *>(bytes); addresses.size() < count;
             next += size_of_address(format, next))
            addresses.push_back(read_address(format, next));
        return insert_all(vector, addresses, indices, flags, context);
    });
}

/// Adds to the number that the text ends in: "node09" and 2 give "node11". Empty if it has none.
std::string increment_suffix(const std::string &text, std::size_t steps)
{
    const std::size_t digits_at = text.find_last_not_of("0123456789") + 1;
    if (steps == 0)
        return text;
    const auto number = parse_number<std::size_t>(text.substr(digits_at));
    return number ? fmt::format("{}{:0{}}", text.substr(0, digits_at), *number + steps,
                                text.size() - digits_at)
                  : "";
}

int insert_range(fid_av *vector, const char *node, std::size_t nodes, const char *service,
                 std::size_t services, fi_addr_t *indices, std::uint64_t flags, void *context)
{
    return guarded([&] {
        if (!node || !service)
            return -FI_EINVAL;
        Addresses addresses;
        for (std::size_t host = 0; host < nodes; ++host)
            for (std::size_t port = 0; port < services; ++port)
                addresses.push_back(resolve(increment_suffix(node, host).c_str(),
                                            increment_suffix(service, port).c_str()));
        return insert_all(vector, addresses, indices, flags, context);
    });
}

int insert_named(fid_av *vector, const char *node, const char *service, fi_addr_t *index,
                 std::uint64_t flags, void *context)
{
    return insert_range(vector, node, 1, service, 1, index, flags, context);
}

int remove_all(fid_av *handle, fi_addr_t *indices, std::size_t count, std::uint64_t flags)
{
    AddressVector &vector = as<AddressVector>(handle);
    return vector.domain->locked([&] {
        if (flags != 0)
            return -FI_EBADFLAGS;
        bool all = true;
        for (const fi_addr_t index : std::span(indices, count))
            all &= vector.remove(index);
        return all ? 0 : -FI_EINVAL;
    });
}

int look_up(fid_av *handle, fi_addr_t index, void *bytes, std::size_t *length)
{
    AddressVector &vector = as<AddressVector>(handle);
    const Domain::Lock lock(*vector.domain);
    return vector.look_up(index, bytes, length);
}

const char *format(fid_av *vector, const void *bytes, char *buffer, std::size_t *length)
{
    char text[WEFT_ADDRESS_TEXT] = "(no address)";
    if_memory_allows([&] {
        if (const auto address = read_address(as<AddressVector>(vector).domain->format, bytes))
            weft_address_format(&*address, text);
    });
    const std::size_t room = buffer ? *length : 0;
    if (copy_out(text, std::strlen(text) + 1, buffer, length) != 0 && room != 0)
        buffer[room - 1] = '\0';
    return buffer;
}

int bind_vector(fid *handle, fid *other, std::uint64_t flags)
{
    AddressVector &vector = as<AddressVector>(handle);
    const Domain::Lock lock(*vector.domain);
    if (!is<EventQueue>(other) || vector.events || flags != 0)
        return -FI_EINVAL;
    vector.events = Use(as<EventQueue>(other));
    return 0;
}

fi_ops_av vector_operations = {
    .size = sizeof vector_operations,
    .insert = insert_addresses,
    .insertsvc = insert_named,
    .insertsym = insert_range,
    .remove = remove_all,
    .lookup = look_up,
    .straddr = format,
    .av_set = AddressSet::open,
#if FI_VERSION_GE(FI_VERSION(FI_MAJOR_VERSION, FI_MINOR_VERSION), FI_VERSION(1, 20))
    .insert_auth_key = unsupported,
    .lookup_auth_key = unsupported,
    .set_user_id = unsupported,
#endif
};

} // namespace

fi_ops AddressVector::base_operations = base_table(close_in_domain<AddressVector>, bind_vector);

AddressVector::AddressVector(Domain &owner, const fi_av_attr &attributes)
    : fid_av{{}, &vector_operations}, domain(owner), context_bits_(attributes.rx_ctx_bits),
      reports_events_((attributes.flags & FI_EVENT) != 0)
{
}

AddressVector::~AddressVector()
{
    for (const auto &[peer, index] : indices_)
        domain->remove_peer(peer);
    for (const auto &[named, peer] : contexts_)
        domain->remove_peer(peer);
}

int AddressVector::open(fid_domain *domain, fi_av_attr *attributes, fid_av **vector, void *context)
{
    if (!attributes || attributes->type > FI_AV_TABLE || attributes->rx_ctx_bits < 0 ||
        attributes->rx_ctx_bits > 32)
        return -FI_EINVAL;
    // A named vector is shared among processes.
    if (attributes->name || (attributes->flags & ~(FI_EVENT | FI_SYMMETRIC)) != 0)
        return -FI_ENOSYS;
    if (attributes->type == FI_AV_UNSPEC)
        attributes->type = FI_AV_TABLE;
    return guarded([&] {
        return release_to_app(std::make_unique<AddressVector>(as<Domain>(domain), *attributes),
                              FI_CLASS_AV, context, vector);
    });
}

fi_addr_t AddressVector::index_of(weft_peer peer) const
{
    const auto found = indices_.lower_bound({peer, 0});
    return found != indices_.end() && found->first == peer ? found->second : index_of_context(peer);
}

int AddressVector::look_up(fi_addr_t index, void *bytes, std::size_t *length)
{
    weft_address address;
    if (weft_peer_address(domain->runtime, peer(index), &address) != WEFT_OK)
        return -FI_EINVAL;
    const int result = write_address(
        domain->format, index < names_.size() ? names_[index] : address, bytes, length);
    return result == -FI_ETOOSMALL ? 0 : result;
}

std::uint64_t AddressVector::fingerprint(fi_addr_t named) const
{
    const auto [index, context] = split(named);
    return index < peers_.size() ? fingerprint_of(fingerprint_of(names_[index]), context) : 0;
}

AddressVector::IndexAndContext AddressVector::split(fi_addr_t named) const
{
    if (context_bits_ == 0)
        return {named, 0};
    return {named << context_bits_ >> context_bits_,
            static_cast<std::uint32_t>(named >> (64 - context_bits_))};
}

weft_peer AddressVector::peer_of_context(fi_addr_t named) noexcept
try {
    if (context_bits_ == 0)
        return otherwise;
    const auto [index, context] = split(named);
    if (const auto known = contexts_.find({index, context}); known != contexts_.end())
        return known->second;
    weft_address address;
    weft_peer added = no_peer;
    if (index >= peers_.size() || context >= offer::contexts ||
        weft_peer_address(domain->runtime, peers_[index], &address) != WEFT_OK ||
        weft_address_sibling(&address, 0, number_of(address) + context * offer::context_stride,
                             &address) != WEFT_OK ||
        domain->add_peer(address, added) != WEFT_OK)
        return no_peer;
    return contexts_[{index, context}] = added;
} catch (const std::bad_alloc &) {
    return no_peer;
}

fi_addr_t AddressVector::index_of_context(weft_peer peer) const noexcept
try {
    if (const auto known = sending_contexts_.find(peer); known != sending_contexts_.end())
        return known->second;
    weft_address address;
    if (weft_peer_address(domain->runtime, peer, &address) != WEFT_OK ||
        number_of(address) < offer::context_stride ||
        weft_address_sibling(&address, 0, number_of(address) % offer::context_stride, &address) !=
            WEFT_OK)
        return FI_ADDR_NOTAVAIL;
    // Adding it is the way to its handle, which is that of an entry if there is one.
    weft_peer first = no_peer;
    if (domain->add_peer(address, first) != WEFT_OK)
        return FI_ADDR_NOTAVAIL;
    const fi_addr_t index = index_of(first);
    domain->remove_peer(first);
    return index == FI_ADDR_NOTAVAIL ? index : sending_contexts_[peer] = index;
} catch (const std::bad_alloc &) {
    return FI_ADDR_NOTAVAIL;
}

fi_addr_t AddressVector::insert(const weft_address &address)
{
    names_.resize(peers_.size() + 1);
    weft_peer added = no_peer;
    if (const weft_status status = domain->add_peer(address, added); status != WEFT_OK) {
        log_and_errno(status);
        return FI_ADDR_NOTAVAIL;
    }
    const fi_addr_t index =
        vacant_.empty() ? peers_.size() : vacant_.extract(vacant_.begin()).value();
    peers_.resize(std::max<std::size_t>(peers_.size(), index + 1), no_peer);
    indices_.emplace(added, index);
    peers_[index] = added;
    names_[index] = address;
    return index;
}

int AddressVector::insert(std::span<const std::optional<weft_address>> addresses,
                          fi_addr_t *indices, std::uint64_t flags, void *context)
{
    if ((flags & ~(reports_events_ ? FI_MORE : FI_MORE | FI_SYNC_ERR)) != 0)
        return -FI_EBADFLAGS;
    if (reports_events_ && !events)
        return -FI_ENOEQ;
    std::size_t inserted = 0;
    for (std::size_t at = 0; const std::optional<weft_address> &address : addresses) {
        const fi_addr_t index = address ? insert(*address) : FI_ADDR_NOTAVAIL;
        const int error = index == FI_ADDR_NOTAVAIL ? FI_EADDRNOTAVAIL : 0;
        inserted += error == 0;
        if (indices)
            indices[at] = index;
        if ((flags & FI_SYNC_ERR) != 0 && context)
            static_cast<int *>(context)[at] = error;
        if (reports_events_ && error != 0)
            events->add_error({&fid, context, at}, error);
        ++at;
    }
    if (!reports_events_)
        return static_cast<int>(inserted);
    events->add(FI_AV_COMPLETE, {&fid, context, inserted});
    return 0;
}

bool AddressVector::remove(fi_addr_t index)
{
    const weft_peer removed = index < peers_.size() ? peers_[index] : no_peer;
    if (removed == no_peer)
        return false;
    vacant_.insert(index);
    peers_[index] = no_peer;
    indices_.erase({removed, index});
    domain->remove_peer(removed);
    sending_contexts_.clear();
    const auto first = contexts_.lower_bound({index, 0});
    const auto end = contexts_.lower_bound({index + 1, 0});
    for (const auto &[named, peer] : std::ranges::subrange(first, end))
        domain->remove_peer(peer);
    contexts_.erase(first, end);
    return true;
}

} // namespace weft::ofi
