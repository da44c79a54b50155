// SPDX-License-Identifier: BSD-3-Clause
#include "core/mailbox.hpp"

#include "runtime/text.hpp"
#include "runtime/unwinding.hpp"

#include <array>
#include <bit>
#include <thread>

namespace weft::core {

Result<std::unique_ptr<Mailbox>> Mailbox::open(std::size_t capacity, Placement placement,
                                               Waker &waker)
{
    constexpr std::size_t largest = std::size_t{1} << 24;
    if (capacity == 0 || capacity > largest)
        return make_error(WEFT_ERR_INVALID, "a mailbox cannot hold {} posts; choose from 1 to {}",
                          capacity, largest);
    auto entries = WEFT_TRY(JobRing<MailboxEntry>::create(
        static_cast<unsigned>(std::bit_ceil(capacity + 1)), placement, Producers::many));
    return std::unique_ptr<Mailbox>(new Mailbox(std::move(entries), waker));
}

Mailbox::~Mailbox()
{
    while (posters_ != 0)
        std::this_thread::yield();
}

bool Mailbox::post(void *context, std::uint64_t data)
{
    if (waker_.is_inherited()) [[unlikely]]
        throw UsedAfterFork();
    ++posters_;
    const bool had_room = entries_.push({context, data});
    if (had_room)
        waker_.wake();
    --posters_;
    return had_room;
}

std::size_t Mailbox::read(std::span<weft_completion> room)
{
    std::array<MailboxEntry, 64> burst;
    std::size_t filled = 0;
    for (const MailboxEntry &entry :
         entries_.pop(std::span(burst).first(std::min(room.size(), burst.size())))) {
        weft_completion &completion = room[filled++] = {};
        completion.context = entry.context;
        completion.data = entry.data;
        completion.flags = WEFT_MAIL;
    }
    return filled;
}

} // namespace weft::core
