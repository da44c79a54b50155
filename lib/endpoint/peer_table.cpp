// SPDX-License-Identifier: BSD-3-Clause
#include "endpoint/peer_table.hpp"

#include "runtime/text.hpp"

namespace weft::core {
namespace {

Error unknown(PeerId peer)
{
    return make_error(WEFT_ERR_INVALID, "the peer handle ", static_cast<weft_peer>(peer),
                      " is stale or not of this runtime; get one from weft_peer_add");
}

} // namespace

Address PeerTable::key(Address address) const
{
    // Text does not say which host an IP is, so elsewhere the IP alone decides. Another host's
    // loopback address is the exception: it must not pass for ours.
    if (address.host == own_host_)
        address.ip = {};
    else if (!address.ip.is_loopback())
        address.host = {};
    return address;
}

std::uint32_t PeerTable::slot_for(const Address &address)
{
    if (const auto known = slots_.find(key(address)); known != slots_.end())
        return known->second;

    if (departed_.size() <= departed_kept) {
        entries_.emplace_back();
        departed_.push_front(static_cast<std::uint32_t>(entries_.size() - 1));
    }
    const std::uint32_t slot = departed_.front();
    slots_.emplace(key(address), slot);
    departed_.pop_front();
    // Generation 0 would make slot 0 look like WEFT_ANY_PEER.
    entries_[slot] = {.address = address,
                      .generation = std::max(entries_[slot].generation + 1, 1U)};
    return slot;
}

bool PeerTable::is_current(PeerId peer) const
{
    const std::uint32_t slot = slot_of(peer);
    return slot < entries_.size() && make_peer_id(slot, entries_[slot].generation) == peer;
}

PeerId PeerTable::add(const Address &address)
{
    const std::scoped_lock lock(mutex_);
    const std::uint32_t slot = slot_for(address);
    if (!std::exchange(entries_[slot].added, true))
        entries_[slot].address = address;
    return make_peer_id(slot, entries_[slot].generation);
}

Result<Address> PeerTable::address_of(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    if (!is_current(peer))
        return unknown(peer);
    return entries_[slot_of(peer)].address;
}

PeerId PeerTable::hold(const Address &sender)
{
    const std::scoped_lock lock(mutex_);
    const std::uint32_t slot = slot_for(sender);
    ++entries_[slot].holders;
    return make_peer_id(slot, entries_[slot].generation);
}

Result<Address> PeerTable::hold(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    if (!is_current(peer))
        return unknown(peer);
    Entry &entry = entries_[slot_of(peer)];
    if (entry.departed())
        return make_error(WEFT_ERR_PEER_GONE, to_string(entry.address), ": ",
                          entry.failure.message);
    ++entry.holders;
    return entry.address;
}

void PeerTable::release(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    Entry &entry = entries_[slot_of(peer)];
    --entry.holders;
    if (entry.departed()) {
        slots_.erase(key(entry.address));
        departed_.push_back(slot_of(peer));
    }
}

void PeerTable::note_failure(PeerId peer, const Error &error)
{
    const std::scoped_lock lock(mutex_);
    entries_[slot_of(peer)].failure = error;
}

Error PeerTable::last_failure(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    return is_current(peer) ? entries_[slot_of(peer)].failure : Error{WEFT_OK, {}};
}

} // namespace weft::core
