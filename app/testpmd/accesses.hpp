// SPDX-License-Identifier: BSD-3-Clause
// The measured reads, writes or atomics of one test: what MessageLoop is for messages. Each side
// has a region and a local buffer, both cut into slots, and operation n joins the slots n % slots.
#pragma once

#include "window.hpp"

#include <atomic>
#include <vector>

namespace testpmd {

class RmaLoop : public Window<RmaLoop> {
public:
    static weft::Result<RmaLoop> prepare(Session &session, const Test &test);

    weft::Key key() const { return key_; }
    void set_remote_key(weft::Key peers) { peers_key_ = peers; }

    bool fetches() const { return test_.fetches(); }
    /// Whether the target looks at each write, so that its slot must not be written again before.
    bool is_watched() const { return is_watched_; }
    std::size_t slots() const { return slots_; }

    /// Posts up to a burst, and polls only if it has to.
    [[nodiscard]] bool post(std::size_t count)
    {
        while (count > 0) {
            const weft::Posted posted{post_one(flags_ | (count > 1 ? WEFT_MORE : 0))};
            if (posted) [[likely]] {
                out_.step(slots_);
                --count;
                if (posted.status == WEFT_QUEUED && !quiet_)
                    ++pending_;
                // The others have no completion, but a side that never polled would fall silent.
                else if (out_.serial % unpolled_posts == 0 && !poll())
                    return false;
            } else if (!recover(posted)) {
                return false;
            }
        }
        return true;
    }

    [[nodiscard]] bool poll()
    {
        for (const weft::Completion &done : endpoint_->poll(completions_)) {
            if (done.ok() && handling_ == DataMode::none &&
                !done.is(WEFT_SEND | WEFT_RECV | WEFT_REMOTE)) [[likely]]
                --pending_;
            else if (!handle(done))
                return false;
        }
        return true;
    }

    /// Polls until the peer has made so many more writes.
    [[nodiscard]] bool await_writes(std::size_t count)
    {
        for (; count > 0; --count) {
            while (!has_come())
                if (!poll())
                    return false;
            in_.step(slots_);
        }
        return true;
    }

    /// For so many more writes, which must have come by now: each that has not is an error.
    void count_missing_writes(std::uint64_t count)
    {
        for (; is_watched() && count > 0; --count, in_.step(slots_))
            errors_ += has_come() ? 0U : 1U;
    }

    /// A message that follows all that was posted. Expect the peer's before it is due: that receive
    /// is also what tells of the peer's death.
    [[nodiscard]] bool signal();
    [[nodiscard]] bool expect_signal();
    [[nodiscard]] bool await_signal();

private:
    static constexpr std::uint64_t unpolled_posts = 256;

    struct Position {
        std::uint64_t serial = 0;
        std::size_t slot = 0;
        std::uint8_t lap = 1; ///< The last byte of a write, unless the data is handled.

        void step(std::size_t slots)
        {
            ++serial;
            if (++slot == slots) {
                slot = 0;
                ++lap;
            }
        }
    };

    struct Fetch {
        std::uint64_t serial = 0;
        bool busy = false;
    };

    /// The pages of one slot.
    struct PageList {
        std::vector<weft::Segment> local;
        std::vector<weft::Range> remote;
    };

    RmaLoop(Session &session, const Test &test, bool separate);
    void shuffle_pages();

    std::span<std::byte> slot_of(std::span<std::byte> memory, std::size_t slot) const
    {
        return memory.subspan(slot * slot_stride(test_.size), test_.size);
    }

    weft::Status post_one(std::uint32_t flags)
    {
        if (handling_ != DataMode::none || test_.page != 0) [[unlikely]]
            return post_checked_or_list(flags);
        const std::span<std::byte> local = slot_of(local_, out_.slot);
        if (stamped_)
            local.back() = std::byte{out_.lap};
        return post_plain(local, {.flags = flags});
    }

    weft::Status post_checked_or_list(std::uint32_t flags);
    weft::Status post_list(const weft::AccessOptions &options);

    [[gnu::always_inline]] weft::Status post_plain(std::span<std::byte> local,
                                                   const weft::AccessOptions &options)
    {
        if (test_.op == Op::fadd)
            return test_.size == 4 ? add_one<std::uint32_t>(local, options)
                                   : add_one<std::uint64_t>(local, options);
        const weft::Remote at{peer_, peers_key_, out_.slot * slot_stride(test_.size)};
        return test_.op == Op::read ? endpoint_->read(at, local, options).status
                                    : endpoint_->write(at, local, options).status;
    }

    template <typename Word>
    [[gnu::always_inline]] weft::Status add_one(std::span<std::byte> old,
                                                const weft::AccessOptions &options)
    {
        const Word one = 1;
        return endpoint_
            ->atomic<Word>({peer_, peers_key_, 0}, WEFT_OP_SUM,
                           {.operand = &one, .result = reinterpret_cast<Word *>(old.data())},
                           options)
            .status;
    }

    bool has_come() const
    {
        if (is_watched()) [[unlikely]]
            return checked_ > in_.serial;
        return std::atomic_ref(slot_of(region_, in_.slot).back()).load(std::memory_order_acquire) ==
               std::byte{in_.lap};
    }

    bool handle(const weft::Completion &done);
    bool verify_completion(const weft::Completion &done);

    weft::Peer peer_;
    Test test_;
    bool quiet_;
    std::uint32_t flags_;
    bool is_watched_;
    bool stamped_; ///< The peer learns of a write by watching its last byte.
    std::size_t slots_;
    std::span<std::byte> local_;
    std::span<std::byte> region_;
    weft::Key key_{};
    weft::Key peers_key_{};
    Position out_;
    Position in_;
    std::uint64_t checked_ = 0;
    std::vector<Fetch> fetches_; ///< By slot, as are the next two.
    std::vector<std::uint64_t> laps_written_;
    std::vector<PageList> lists_;
    bool signalled_ = false;
};

} // namespace testpmd
