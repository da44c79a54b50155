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

void erase_if_own(auto &index, const auto &key, std::uint32_t slot)
{
    if (const auto found = index.find(key); found != index.end() && found->second == slot)
        index.erase(found);
}

} // namespace

PeerTable::Location PeerTable::location_of(const Address &address) const
{
    // Text does not say which host an IP is, so elsewhere the IP alone decides. Another host's
    // loopback address is the exception: it must not pass for ours.
    if (address.host == own_host_)
        return {address.host, {}, address.port, address.context};
    return {address.ip.is_loopback() ? address.host : HostId{}, address.ip, address.port,
            address.context};
}

bool PeerTable::same(const Address &one, const Address &other) const
{
    if (one.worker == other.worker && one.worker != WorkerId{})
        return one.context == other.context;
    return !one.is_behind_nat && !other.is_behind_nat && location_of(one) == location_of(other);
}

HostId PeerTable::host_of(std::uint32_t slot) const
{
    const auto found = found_on_.find(slot);
    return found == found_on_.end() ? entries_[slot].address.host : found->second;
}

std::optional<std::uint32_t> PeerTable::find(const Address &address) const
{
    const auto located = by_location_.find(location_of(address));
    const Address *there =
        located == by_location_.end() ? nullptr : &entries_[located->second].address;
    if (there && (address.worker == WorkerId{} || address.worker == there->worker))
        return located->second;
    if (const auto known = by_identity_.find({address.worker, address.context});
        known != by_identity_.end())
        return known->second;
    // Another worker at the same place is a restart, and keeps the handle. But private networks
    // have the same addresses, and a NAT gives its own to one client after another.
    const HostId host = there ? host_of(located->second) : HostId{};
    const bool is_restart = there && !there->is_behind_nat &&
                            (there->worker == WorkerId{} || !host.known() ||
                             !address.host.known() || host == address.host);
    return is_restart ? std::optional(located->second) : std::nullopt;
}

void PeerTable::set_worker(std::uint32_t slot, WorkerId worker)
{
    Address &address = entries_[slot].address;
    if (worker == WorkerId{})
        return;
    by_identity_.try_emplace({worker, address.context}, slot);
    if (const WorkerId before = std::exchange(address.worker, worker); before != worker)
        erase_if_own(by_identity_, Identity{before, address.context}, slot);
}

void PeerTable::unlist(std::uint32_t slot)
{
    const Address &address = entries_[slot].address;
    erase_if_own(by_location_, location_of(address), slot);
    erase_if_own(by_identity_, Identity{address.worker, address.context}, slot);
}

std::uint32_t PeerTable::slot_for(const Address &address)
{
    if (const std::optional<std::uint32_t> known = find(address)) {
        set_worker(*known, address.worker);
        return *known;
    }
    const bool reuses = departed_.size() > departed_kept;
    const auto slot = reuses ? departed_.front() : static_cast<std::uint32_t>(entries_.size());
    // Nothing changes until all memory is taken.
    decltype(by_location_) location = {{location_of(address), slot}};
    decltype(by_identity_) identity;
    if (address.worker != WorkerId{})
        identity.emplace(Identity{address.worker, address.context}, slot);
    if (reuses)
        departed_.pop_front();
    else
        entries_.emplace_back();
    by_location_.erase(location_of(address));
    by_location_.merge(location);
    by_identity_.merge(identity);
    // Generation 0 would make slot 0 look like WEFT_ANY_PEER.
    Entry &entry = entries_[slot];
    entry.generation = std::max(entry.generation + 1, 1U);
    entry.address = address;
    entry.failure.reset();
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
    Entry &entry = entries_[slot];
    // A local peer has many names, and may listen on only one. One that was found by its identity
    // stays where it is known to be.
    if (location_of(entry.address) == location_of(address)) {
        // Text means whichever host has that IP, unless the user has named one too.
        if (!entry.added || address.host.known())
            entry.address.host = address.host;
        entry.address.ip = address.ip;
    }
    // One that called first may have done so from any of its addresses.
    if (address.worker != WorkerId{} && address.worker == entry.address.worker &&
        !address.other_ips.empty()) {
        entry.address.other_ips = {};
        if (address.ip != entry.address.ip)
            entry.address.other_ips.add(address.ip);
        for (const Ip &ip : address.other_ips.all())
            if (ip != entry.address.ip)
                entry.address.other_ips.add(ip);
    }
    entry.added = true;
    return entry.usable = make_peer_id(slot, entry.generation);
}

Result<> PeerTable::remove(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    WEFT_TRY(check_locked(peer));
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

void PeerTable::identify(PeerId peer, WorkerId worker)
{
    const std::scoped_lock lock(mutex_);
    set_worker(slot_of(peer), worker);
}

void PeerTable::locate(PeerId peer, HostId host)
{
    const std::scoped_lock lock(mutex_);
    found_on_[slot_of(peer)] = host;
}

std::optional<PeerId> PeerTable::find_unconfirmed(const Address &claimed) const
{
    const std::scoped_lock lock(mutex_);
    const auto found = by_location_.find(location_of(claimed));
    if (found == by_location_.end())
        return std::nullopt;
    const Entry &entry = entries_[found->second];
    const bool is_unconfirmed = entry.added && entry.address.worker != claimed.worker &&
                                !entry.address.is_behind_nat && entry.holders == 0;
    return is_unconfirmed ? std::optional(entry.usable.load()) : std::nullopt;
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
    WEFT_TRY(check_locked(peer));
    Entry &entry = entries_[slot_of(peer)];
    if (entry.departed())
        return make_error(WEFT_ERR_PEER_GONE, "{}: {}", to_string(entry.address),
                          entry.last_failure().message);
    ++entry.holders;
    return entry.address;
}

void PeerTable::release(PeerId peer)
{
    const std::scoped_lock lock(mutex_);
    if (--entries_[slot_of(peer)].holders == 0)
        found_on_.erase(slot_of(peer));
    drop_if_departed(slot_of(peer));
}

void PeerTable::drop_if_departed(std::uint32_t slot)
{
    // If memory is short, the peer keeps its slot until it has come and gone again.
    if (entries_[slot].departed() && if_memory_allows([&] { departed_.push_back(slot); }))
        unlist(slot);
}

void PeerTable::note_failure(PeerId peer, const Error &error)
{
    const std::scoped_lock lock(mutex_);
    if (!is_current(peer))
        return;
    std::unique_ptr<Error> &failure = entries_[slot_of(peer)].failure;
    failure.reset(new (std::nothrow) Error(make_error(error.status, "{}", error.message)));
}

Error PeerTable::last_failure(PeerId peer) const
{
    const std::scoped_lock lock(mutex_);
    return is_current(peer) ? entries_[slot_of(peer)].last_failure() : Error{WEFT_OK, {}};
}

} // namespace weft::core
