// SPDX-License-Identifier: BSD-3-Clause
// Indices for peers. A map is a table too, since its values are the provider's to choose.
#pragma once

#include "ofi/objects/domain.hpp"

#include <rdma/fi_collective.h>

#include <map>
#include <optional>
#include <set>

namespace weft::ofi {

class AddressVector : public fid_av, public Used {
public:
    using Handle = fid_av;
    static fi_ops base_operations;

    /// No runtime has this handle, so Weft refuses a post that names it.
    static constexpr weft_peer no_peer = ~weft_peer{0};

    static int open(fid_domain *domain, fi_av_attr *attributes, fid_av **vector, void *context);
    AddressVector(Domain &owner, const fi_av_attr &attributes);
    ~AddressVector();

    weft_peer peer(fi_addr_t index)
    {
        return index < peers_.size() ? peers_[index] : peer_of_context(index);
    }

    /// A hash of the address as it was inserted, for the id of a group.
    std::uint64_t fingerprint(fi_addr_t named) const;

    /// As fi_av_lookup.
    int look_up(fi_addr_t index, void *bytes, std::size_t *length);

    std::size_t size() const { return peers_.size(); }

    /// FI_ADDR_NOTAVAIL for a sender that is not in the table. A context is its scalable endpoint.
    fi_addr_t index_of(weft_peer peer) const;

    /// Returns how many went in. An empty address is one that did not resolve.
    int insert(std::span<const std::optional<weft_address>> addresses, fi_addr_t *indices,
               std::uint64_t flags, void *context);
    bool remove(fi_addr_t index);

    Use<Domain> domain;
    Use<EventQueue> events;
    weft_peer otherwise = no_peer; ///< For an index that is not in it.

private:
    /// The two arguments of fi_rx_addr.
    using IndexAndContext = std::pair<fi_addr_t, std::uint32_t>;

    IndexAndContext split(fi_addr_t named) const;
    fi_addr_t insert(const weft_address &address);
    /// For what fi_rx_addr gives. Contexts are added as they are first named.
    weft_peer peer_of_context(fi_addr_t named) noexcept;
    fi_addr_t index_of_context(weft_peer peer) const noexcept;

    std::vector<weft_peer> peers_;
    /// As they were inserted. Weft itself knows a local peer only by its latest address.
    std::vector<weft_address> names_;
    std::set<fi_addr_t> vacant_;
    std::set<std::pair<weft_peer, fi_addr_t>> indices_;
    std::map<IndexAndContext, weft_peer> contexts_;
    mutable std::unordered_map<weft_peer, fi_addr_t> sending_contexts_; ///< Those looked up so far.
    int context_bits_;
    bool reports_events_;
};

// fi_av_set(3): some of an address vector's entries, in the order of a group's ranks.

struct AddressSet : fid_av_set {
    using Handle = fid_av_set;
    static fi_ops base_operations;

    static int open(fid_av *handle, fi_av_set_attr *attributes, fid_av_set **set, void *context);

    Use<AddressVector> vector;
    std::vector<fi_addr_t> members;
};

} // namespace weft::ofi
