// SPDX-License-Identifier: BSD-3-Clause
#include "coll/membership.hpp"

#include "coll/group.hpp"
#include "core/last_error.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace weft::coll {

Names names_of(const Address &address)
{
    const auto name = [&](const auto &where) {
        std::array<std::uint64_t, 2> words{};
        std::memcpy(words.data(), where.bytes.data(), where.bytes.size());
        return digest_of(
            {{words[0], words[1], address.port, static_cast<std::uint64_t>(address.context)}});
    };
    const bool ip_tells_host = !address.ip.is_loopback() && !address.ip.is_any();
    return {.by_host = address.host.known() ? name(address.host) : name(address.ip),
            .by_ip = ip_tells_host ? name(address.ip) : name(address.host)};
}

MembershipCheck::MembershipCheck(Group &group, std::span<const Address> addresses)
    : group_(group), place_(group.place), partners_(partners_of(place_)), run_(group)
{
    listed_.reserve(addresses.size());
    for (const Address &address : addresses) {
        const Names &names = listed_.emplace_back(names_of(address));
        list_digests_ = {digest_of({{list_digests_.by_host, names.by_host}}),
                         digest_of({{list_digests_.by_ip, names.by_ip}})};
    }
}

void MembershipCheck::start()
{
    if (stage_ != Stage::not_started)
        return;
    stage_ = Stage::greeting;
    advance();
}

void MembershipCheck::advance() noexcept
{
    if (run_.is_running())
        run_.advance();
    try {
        while (!is_busy() && !group_.has_ended_by(first_sequence) && take_stage())
            continue;
    } catch (const std::bad_alloc &shortage) {
        group_.handle_post_status(core::refuse(shortage), place_.rank, first_sequence);
    }
    if (group_.has_ended_by(first_sequence))
        give_up();
}

bool MembershipCheck::take_stage()
{
    if (run_.is_mismatched()) { // A partner has sent an operation's message in place of a sum.
        group_.note_mismatch(PeerId::any);
        return false;
    }
    switch (stage_) {
    case Stage::greeting:
        if (!send_hellos())
            return false;
        sums_ = {list_digests_.by_host, list_digests_.by_ip};
        sum(sums_, Stage::comparing_digests);
        return true;
    case Stage::comparing_digests:
        if (all_equal(sums_[0], list_digests_.by_host) || all_equal(sums_[1], list_digests_.by_ip))
            stage_ = Stage::passed;
        else
            gather_names();
        return true;
    case Stage::gathering_names:
        stage_ = Stage::probing;
        return true;
    case Stage::probing:
        if (!send_probes() || pending_probes_ != 0)
            return false;
        // No member finishes this sum before every probe has arrived. Probes are counted, and not
        // answered, since one may reach an endpoint that never opens the group.
        sums_ = {probes_sent_, digest_of(table_)};
        sum(sums_, Stage::counting_sent);
        return true;
    case Stage::counting_sent:
        // Tables differ if two endpoints have one rank, and no member has both as partners.
        if (!all_equal(sums_[1], digest_of(table_)))
            break;
        probes_sent_ = sums_[0];
        sums_ = {probes_received_, 0};
        sum(sums_, Stage::counting_received);
        return true;
    case Stage::counting_received:
        if (sums_[0] != probes_sent_)
            break;
        stage_ = Stage::passed;
        return true;
    case Stage::not_started:
    case Stage::passed:
        return false;
    }
    group_.note_mismatch(PeerId::any);
    return false;
}

bool MembershipCheck::send_hellos()
{
    for (; greeted_ < partners_.size(); ++greeted_) {
        const Rank partner = partners_[greeted_];
        const std::uint64_t data = hello_of(place_, partner);
        if (group_.signal(partner, Tag::Kind::hello, data, nullptr) < 0)
            return false;
    }
    return true;
}

bool MembershipCheck::has_greeted(Rank rank) const
{
    return std::ranges::count(std::span(partners_).first(greeted_), rank) != 0;
}

bool MembershipCheck::accepts_hello(Rank sender, std::uint64_t data) const
{
    return sender != place_.size && data == hello_of({sender, place_.size}, place_.rank);
}

void MembershipCheck::gather_names()
{
    table_.resize(std::size_t{place_.size} * columns);
    const auto row = [this](Rank rank) { return &table_[std::size_t{rank} * columns]; };
    row(place_.rank)[own_by_host] = listed_[place_.rank].by_host;
    row(place_.rank)[own_by_ip] = listed_[place_.rank].by_ip;
    // Its last partner is the likeliest to be on another host, and to name it as the others do.
    for (const Rank partner : partners_)
        if (partners_of({partner, place_.size}).back() == place_.rank)
            row(partner)[partners_by_ip] = listed_[partner].by_ip;
    sum(table_, Stage::gathering_names);
}

bool MembershipCheck::send_probes()
{
    for (; next_probed_ < place_.size; ++next_probed_) {
        const auto known = std::span(table_).subspan(std::size_t{next_probed_} * columns, columns);
        const Names &listed = listed_[next_probed_];
        if (std::ranges::count(known, listed.by_host) + std::ranges::count(known, listed.by_ip) > 0)
            continue;
        const Status status =
            group_.signal(next_probed_, Tag::Kind::probe, known[own_by_host], this);
        if (status < 0)
            return false;
        pending_probes_ += status == WEFT_QUEUED ? 1 : 0;
        ++probes_sent_;
    }
    return true;
}

void MembershipCheck::on_probe(std::uint64_t data)
{
    probes_received_ += data == listed_[place_.rank].by_host ? 1 : 0;
}

void MembershipCheck::finished(const weft_completion &result) noexcept
{
    --pending_probes_;
    if (result.status != WEFT_OK)
        group_.mark_member_lost(PeerId{result.peer}, first_sequence, result.status);
    group_.schedule();
}

void MembershipCheck::sum(std::span<std::uint64_t> words, Stage stage)
{
    run_.prepare_sum(words);
    stage_ = stage;
    run_.start(first_sequence);
    run_.advance();
}

bool MembershipCheck::all_equal(std::uint64_t sum, std::uint64_t own) const
{
    return sum == own * place_.size;
}

void MembershipCheck::give_up()
{
    if (pending_probes_ != 0)
        group_.cancel(*this);
    // A partner may be waiting for a third member, and have sent nothing yet that we could answer.
    if (stage_ != Stage::not_started || group_.has_mismatch())
        while (notified_ < partners_.size() && group_.notify_abort(partners_[notified_]))
            ++notified_;
}

} // namespace weft::coll
