// SPDX-License-Identifier: BSD-3-Clause
#include "proto/rma/page_list.hpp"

namespace weft::proto {

void PageList::add(MutableBytes page)
{
    const Page added{page.data() + page.size(), size() + page.size()};
    if (!pages_.empty() && pages_.back().limit == page.data())
        pages_.back() = added;
    else if (!page.empty())
        pages_.push_back(added);
}

MutableBytes PageList::from(std::size_t offset)
{
    WEFT_ASSERT(offset < size());
    // Most copies go on where the last one ended.
    if (offset == pages_[last_used_].end)
        ++last_used_;
    if (offset >= pages_[last_used_].end ||
        (last_used_ != 0 && offset < pages_[last_used_ - 1].end))
        last_used_ = static_cast<std::size_t>(
            std::ranges::upper_bound(pages_, offset, {}, &Page::end) - pages_.begin());
    const Page &page = pages_[last_used_];
    return {page.limit - (page.end - offset), page.end - offset};
}

const std::byte *PageList::next_page() const
{
    const std::size_t index = std::min(last_used_ + 1, pages_.size() - 1);
    return pages_[index].limit - (pages_[index].end - (index == 0 ? 0 : pages_[index - 1].end));
}

void PageList::for_each_page(std::size_t offset, std::size_t length, auto &&visit)
{
    for (std::size_t done = 0; done < length;) {
        MutableBytes page = from(offset + done);
        page = page.first(std::min(page.size(), length - done));
        visit(page, done);
        done += page.size();
    }
}

void PageList::consume(std::size_t offset, Bytes piece) noexcept
{
    for_each_page(offset, piece.size(), [&](MutableBytes page, std::size_t done) {
        copy_page(page.data(), &piece[done], page.size());
    });
}

void PageList::produce(std::size_t offset, MutableBytes room) noexcept
{
    for_each_page(offset, room.size(), [&](Bytes page, std::size_t done) {
        copy_page(&room[done], page.data(), page.size());
    });
}

void RegionPages::consume(std::size_t offset, Bytes piece) noexcept
{
    if (region)
        PageList::consume(offset, piece);
}

void RegionPages::produce(std::size_t offset, MutableBytes room) noexcept
{
    if (region)
        PageList::produce(offset, room);
    else
        std::ranges::fill(room, std::byte{});
}

} // namespace weft::proto
