// SPDX-License-Identifier: BSD-3-Clause
#include "core/peer_table.hpp"

#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

namespace weft::core {
namespace {

Error unknown(PeerId peer)
{
    return make_error(
        WEFT_ERR_INVALID,
        "the peer handle {} is stale or not of this runtime; get one from weft_peer_add",
        static_cast<weft_peer>(peer));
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

    const bool reuses = departed_.size() > departed_kept;
    const auto slot = reuses ? departed_.front() : static_cast<std::uint32_t>(entries_.size());
    ScopeGuard unlist(
        [this, listed = slots_.emplace(key(address), slot).first] { slots_.erase(listed); });
    reuses ? departed_.pop_front() : void(entries_.emplace_back());
    unlist.keep();
    // Generation 0 would make slot 0 look like WEFT_ANY_PEER.
    Entry &entry = entries_[slot];
    entry.generation = std::max(entry.generation + 1, 1U);
    entry.address = address;
    entry.failure = {WEFT_OK, {}};
    entry.usable = make_peer_id(slot, entry.generation);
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
    // A local peer has many names, and may listen on only one.
    entries_[slot].address.ip = address.ip;
    return entries_[slot].usable = make_peer_id(slot, entries_[slot].generation);
}

Result<> PeerTable::remove(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    if (Result<> usable = check_locked(peer); !usable)
        return usable;
    Entry &entry = entries_[slot_of(peer)];
    entry.usable = no_peer.load();
    if (std::exchange(entry.added, false))
        drop_if_departed(slot_of(peer));
    return {};
}

Result<> PeerTable::check_locked(PeerId peer) const
{
    if (!is_current(peer))
        return unknown(peer);
    if (const Entry &entry = entries_[slot_of(peer)]; entry.usable != peer)
        return make_error(WEFT_ERR_INVALID,
                          "the peer {} was removed; add it again, and use the handle that gives",
                          to_string(entry.address));
    return {};
}

Result<> PeerTable::check(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    return check_locked(peer);
}

Result<Address> PeerTable::look_up(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    if (const Result<> usable = check_locked(peer);
        !usable && (!is_current(peer) || entries_[slot_of(peer)].departed()))
        return usable.error();
    return entries_[slot_of(peer)].address;
}

const std::atomic<PeerId> &PeerTable::usable(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    return entries_[slot_of(peer)].usable;
}

Result<Address> PeerTable::address_of(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    if (!is_current(peer))
        return unknown(peer);
    return entries_[slot_of(peer)].address;
}

std::string PeerTable::name_of(PeerId peer) const
{
    const Result<Address> address = address_of(peer);
    return address ? to_string(*address) : "a peer that has gone";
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
    if (const Result<> usable = check_locked(peer); !usable)
        return usable.error();
    Entry &entry = entries_[slot_of(peer)];
    if (entry.departed())
        return make_error(WEFT_ERR_PEER_GONE, "{}: {}", to_string(entry.address),
                          entry.failure.message);
    ++entry.holders;
    return entry.address;
}

void PeerTable::release(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    --entries_[slot_of(peer)].holders;
    drop_if_departed(slot_of(peer));
}

void PeerTable::drop_if_departed(std::uint32_t slot)
{
    // Otherwise it keeps its slot until it has come and gone again.
    if (entries_[slot].departed() && if_memory_allows([&] { departed_.push_back(slot); }))
        slots_.erase(key(entries_[slot].address));
}

void PeerTable::note_failure(PeerId peer, const Error &error)
{
    const std::scoped_lock lock(mutex_);
    entries_[slot_of(peer)].failure = make_error(error.status, "{}", error.message);
}

Error PeerTable::last_failure(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    return is_current(peer) ? entries_[slot_of(peer)].failure : Error{WEFT_OK, {}};
}

} // namespace weft::core
