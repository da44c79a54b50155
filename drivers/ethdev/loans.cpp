// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/loans.hpp"

#include "runtime/unwinding.hpp"

namespace weft::ethdev {
namespace {

bool covers(Bytes whole, Bytes part)
{
    return UnmapLog::Range::of(whole).holds(UnmapLog::Range::of(part));
}

} // namespace

bool Loans::choose_loan(Bytes bytes)
{
    note_unmappings();
    if (!current_ || !covers(*current_->chunk, bytes)) {
        DmaMap::Chunk chunk;
        if_memory_allows([&] { chunk = map_->find(bytes); });
        if (!chunk || !covers(*chunk, bytes))
            return false;
        Loan *loan = std::ranges::find(loans_, chunk, &Loan::chunk);
        if (loan == loans_.end())
            loan = std::ranges::find_if(loans_, [](const Loan &each) { return each.mbufs == 0; });
        if (loan == loans_.end())
            return false;
        loan->chunk = std::move(chunk);
        current_ = loan;
    }
    ++current_->mbufs;
    return true;
}

void Loans::note_unmappings()
{
    pool_.unmap_log().catch_up(unmappings_seen_, [this](const UnmapLog::Range &) {
        current_ = nullptr;
        needs_sweep_ = true;
    });
}

bool Loans::are_outstanding() const
{
    return std::ranges::any_of(loans_, [](const Loan &loan) { return loan.mbufs != 0; });
}

void Loans::tick()
{
    if (!map_)
        return;
    current_ = nullptr;
    note_unmappings();
    for (Loan &loan : loans_)
        needs_sweep_ |= loan.mbufs == 0 && std::exchange(loan.chunk, nullptr);
    if (std::exchange(needs_sweep_, false))
        map_->sweep();
}

} // namespace weft::ethdev
