// SPDX-License-Identifier: BSD-3-Clause
#include "accesses.hpp"

#include "mode.hpp"

#include <cstring>
#include <random>
#include <utility>

namespace testpmd {
namespace {

bool is_stamped(const Test &test)
{
    return test.op == Op::write && test.mode->echoes && test.page == 0;
}

} // namespace

RmaLoop::RmaLoop(Session &session, const Test &test, bool separate)
    : Window(session, test, separate), peer_(session.peer()), test_(test),
      quiet_(test.op == Op::write && test.size <= largest_inject && test.page == 0),
      flags_((quiet_ ? WEFT_INJECT | WEFT_QUIET : 0) |
             (test.handling == DataMode::none ? WEFT_AT_ONCE : 0)),
      // A list's last byte need not be the last to arrive.
      is_watched_(test.op == Op::write &&
                  (test.handling != DataMode::none || (test.mode->echoes && test.page != 0))),
      stamped_(is_stamped(test)), slots_(separate ? window_ : 1), fetches_(slots_),
      laps_written_(slots_)
{
}

weft::Result<RmaLoop> RmaLoop::prepare(Session &session, const Test &test)
{
    const bool stamped = is_stamped(test);
    if (test.op == Op::fadd && test.size != 4 && test.size != 8)
        return invalid("fadd adds to one word; give --size 4 or --size 8");
    if (test.page != 0 && (test.size + test.page - 1) / test.page > WEFT_MAX_LIST)
        return invalid("a list has {} pages at most; give a larger page or a smaller size",
                       int{WEFT_MAX_LIST});
    if (stamped && test.size == 0)
        return invalid("the target cannot detect a 0-byte write; give --size 1 or more");

    RmaLoop accesses(session, test, test.handling != DataMode::none || (stamped && test.burst > 1));
    const std::size_t length = round_up(accesses.slots_ * slot_stride(test.size), page_size);
    const auto memory = WEFT_TRY(session.allocate(2 * length, test.pool));
    accesses.local_ = memory.first(length);
    accesses.region_ = memory.subspan(length);
    std::ranges::fill(accesses.region_, std::byte{});
    if (test.op == Op::read)
        for (std::size_t slot = 0; slot < accesses.slots_; ++slot)
            write_payload(test.handling, accesses.slot_of(accesses.region_, slot), slot);

    if (test.page != 0)
        accesses.shuffle_pages();
    accesses.key_ = WEFT_TRY(session.expose(accesses.region_));
    WEFT_TRY(session.set_depth(test.depth));
    return accesses;
}

void RmaLoop::shuffle_pages()
{
    std::vector<std::size_t> starts;
    for (std::size_t start = 0; start < test_.size; start += test_.page)
        starts.push_back(start);
    // The same order on both sides leaves the same bytes as one write would.
    std::ranges::shuffle(starts, std::mt19937_64(test_.size));
    lists_.resize(slots_);
    for (std::size_t slot = 0; slot < slots_; ++slot) {
        for (const std::size_t start : starts) {
            const std::size_t length = std::min(test_.page, test_.size - start);
            lists_[slot].local.push_back({&slot_of(local_, slot)[start], length});
            lists_[slot].remote.push_back({slot * slot_stride(test_.size) + start, length});
        }
    }
}

weft::Status RmaLoop::post_list(const weft::AccessOptions &options)
{
    const PageList &list = lists_[out_.slot];
    const weft::RemoteList remote{peer_, peers_key_, list.remote};
    return (fetches() ? endpoint_->read_list(remote, list.local, options)
                      : endpoint_->write_list(remote, list.local, options))
        .status;
}

weft::Status RmaLoop::post_checked_or_list(std::uint32_t flags)
{
    const std::span<std::byte> local = slot_of(local_, out_.slot);
    Fetch &fetch = fetches_[out_.slot];
    // Room in the window does not prove it free: completions may come out of order.
    if (fetch.busy)
        return WEFT_AGAIN;

    weft::AccessOptions options = {.flags = flags};
    if (is_watched())
        options.data = out_.serial;
    if (handling_ != DataMode::none && fetches())
        options.context = &fetch;
    else if (handling_ != DataMode::none)
        write_payload(handling_, local, out_.serial);

    const weft::Status status = test_.page != 0 ? post_list(options) : post_plain(local, options);
    if (options.context)
        fetch = {out_.serial, status >= 0};
    return status;
}

bool RmaLoop::signal()
{
    const weft::SendOptions options = {.tag = measured_tag, .flags = WEFT_FENCE | WEFT_QUIET};
    return retry_post([&] { return endpoint_->send(peer_, std::span<char>(), options); });
}

bool RmaLoop::expect_signal()
{
    const weft::RecvOptions options = {.from = peer_, .tag = measured_tag};
    return retry_post([&] { return endpoint_->recv(std::span<char>(), options); });
}

bool RmaLoop::await_signal()
{
    while (!std::exchange(signalled_, false))
        if (!poll())
            return false;
    return true;
}

bool RmaLoop::handle(const weft::Completion &done)
{
    if (!done.ok())
        return fail(done);
    if (done.is_recv()) {
        signalled_ = true;
        return true;
    }
    pending_ -= done.is(WEFT_REMOTE) ? 0U : 1U;
    if (done.is(WEFT_REMOTE | WEFT_READ)) {
        errors_ += verify_completion(done) ? 0U : 1U;
        ++checked_;
    }
    return true;
}

bool RmaLoop::verify_completion(const weft::Completion &done)
{
    if (done.is(WEFT_REMOTE)) {
        const std::size_t slot = done.data % slots_;
        const std::uint64_t lap = done.data / slots_;
        return std::exchange(laps_written_[slot], lap + 1) == lap &&
               (handling_ == DataMode::none ||
                payload_is_correct(handling_, slot_of(region_, slot), done.data));
    }

    const auto slot =
        static_cast<std::size_t>(static_cast<Fetch *>(done.context) - fetches_.data());
    const std::span<std::byte> local = slot_of(local_, slot);
    fetches_[slot].busy = false;
    const bool right = test_.op == Op::read
                           ? payload_is_correct(handling_, local, slot)
                           : std::memcmp(local.data(), &fetches_[slot].serial, local.size()) == 0;
    // Or the next lap would pass without a byte having moved.
    if (handling_ == DataMode::verify)
        std::ranges::fill(local, std::byte{0xff});
    return right;
}

} // namespace testpmd
