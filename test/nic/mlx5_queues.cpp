// SPDX-License-Identifier: BSD-3-Clause
// The formats of an mlx5 card: registers, completion and receive queues, and send entries.
#include "nic/mlx5.hpp"

#include <endian.h>

#include <atomic>
#include <bit>

namespace weft::nic::mlx5 {
namespace {

constexpr std::size_t first_send_register = 0x800;
constexpr std::uint64_t blank = ~std::uint64_t{0};
constexpr std::uint32_t low_24_bits = 0xff'ffff;
constexpr Address arm_record_offset = 4;
constexpr std::size_t unit_bytes = 16;

std::uint32_t last_completion_queue = 0;

template <typename T>
T part_of(std::span<const std::byte> bytes, std::size_t offset = 0)
{
    T value;
    std::memcpy(&value, &bytes[offset], sizeof value);
    return value;
}

Segment segment_of(const mlx5_wqe_data_seg &data)
{
    return {be64toh(data.addr), be32toh(data.byte_count), be32toh(data.lkey)};
}

std::string decode_payload(Work &work, std::size_t at)
{
    if (at == work.bytes.size())
        return {};
    const auto data = part_of<mlx5_wqe_data_seg>(work.bytes, at);
    std::size_t end = at + sizeof data;
    if (be32toh(data.byte_count) & MLX5_INLINE_SEG) {
        if (work.is_read())
            return "is a read with inline data";
        work.local.size = be32toh(data.byte_count) & ~MLX5_INLINE_SEG;
        work.inline_at = at + sizeof data.byte_count;
        end = (work.inline_at + work.local.size + unit_bytes - 1) / unit_bytes * unit_bytes;
    } else {
        work.local = segment_of(data);
        if (work.local.size == 0)
            return "has a data segment of length 0, which means 2 GiB";
        if (work.local.size > largest_message)
            return "is longer than the port's largest message";
    }
    work.remote.size = work.local.size;
    if (end != work.bytes.size())
        return "has a size of " + std::to_string(work.bytes.size()) +
               " bytes, but its one data segment ends at " + std::to_string(end);
    return {};
}

std::string decode_bind(Work &work, const mlx5_wqe_ctrl_seg &control)
{
    constexpr std::size_t context_at = sizeof control + sizeof(mlx5_wqe_umr_ctrl_seg);
    constexpr std::size_t list_at = context_at + sizeof(mlx5_wqe_mkey_context_seg);
    if (work.bytes.size() < list_at)
        return "lacks a key's context";
    const auto context = part_of<mlx5_wqe_mkey_context_seg>(work.bytes, context_at);
    work.remote.key = be32toh(control.imm);
    work.window.variant = static_cast<std::uint8_t>(be32toh(context.qpn_mkey));
    if (context.free)
        return {};
    if (work.bytes.size() < list_at + sizeof(mlx5_wqe_umr_klm_seg))
        return "binds a window to no memory";
    const auto memory = part_of<mlx5_wqe_umr_klm_seg>(work.bytes, list_at);
    work.local = {be64toh(memory.address), be32toh(memory.byte_count), be32toh(memory.mkey)};
    if (context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_READ)
        work.window.rights |= IBV_ACCESS_REMOTE_READ;
    if (context.access_flags & MLX5_WQE_MKEY_CONTEXT_ACCESS_FLAGS_REMOTE_WRITE)
        work.window.rights |= IBV_ACCESS_REMOTE_WRITE;
    return {};
}

} // namespace

std::string decode(Work &work, std::uint32_t queue_pair)
{
    if (work.bytes.size() < unit_bytes || work.bytes.size() >= largest_entry)
        return "has an impossible size";
    const auto control = part_of<mlx5_wqe_ctrl_seg>(work.bytes);
    const std::uint32_t first = be32toh(control.opmod_idx_opcode);
    work.opcode = static_cast<std::uint8_t>(first);
    work.flags = control.fm_ce_se;
    if (first >> 8 != work.index)
        return "carries the index " + std::to_string(first >> 8);
    if (be32toh(control.qpn_ds) >> 8 != queue_pair)
        return "names another queue pair";
    if (work.flags & ~(MLX5_WQE_CTRL_CQ_UPDATE | MLX5_WQE_CTRL_SOLICITED | MLX5_WQE_CTRL_FENCE |
                       MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE))
        return "has unknown flags";
    if (work.opcode == MLX5_OPCODE_SEND)
        return decode_payload(work, sizeof control);
    if (work.opcode == MLX5_OPCODE_UMR)
        return decode_bind(work, control);
    if (work.opcode != MLX5_OPCODE_RDMA_WRITE && !work.is_read())
        return "has the opcode " + std::to_string(work.opcode) + ", which the model lacks";
    if (work.bytes.size() < sizeof control + sizeof(mlx5_wqe_raddr_seg))
        return "lacks a remote address";
    const auto remote = part_of<mlx5_wqe_raddr_seg>(work.bytes, sizeof control);
    if (remote.reserved != 0)
        return "has stale bytes after its remote key";
    work.remote = {be64toh(remote.raddr), 0, be32toh(remote.rkey)};
    return decode_payload(work, sizeof control + sizeof remote);
}

Registers::Registers(Context &owner, bool blueflame)
    : Unit(owner), page(owner, 1), halves_(blueflame ? 4 : 1)
{
    std::memset(page.at<void>(), 0xff, page.size);
}

std::uint64_t *Registers::half(unsigned index) const
{
    return page.at<std::uint64_t>(first_send_register + index * sizeof(Words));
}

void Registers::attach(Connection &sender)
{
    if (senders_.empty())
        for (unsigned index = 0; index < halves_; ++index)
            watch(reinterpret_cast<std::uint32_t *>(half(index)));
    senders_.push_back(&sender);
}

void Registers::detach(Connection &sender)
{
    std::erase(senders_, &sender);
    if (senders_.empty())
        stop_watching();
}

// Leaves it blank. The process may be writing meanwhile, so any word but the first may be missed.
Registers::Words Registers::take(unsigned index, std::size_t first_word)
{
    Words words{};
    for (std::size_t i = first_word; i < words.size(); ++i) {
        const std::atomic_ref word(half(index)[i]);
        words[i] = word.load() == blank ? blank : word.exchange(blank);
    }
    return words;
}

void Registers::compare(const Words &written, const Connection &sender) const
{
    const std::span<const std::byte> entry = sender.newest().bytes;
    if (halves_ == 1 && written[1] != blank)
        return sender.violation("more than 8 bytes were written to a register without BlueFlame");
    for (std::size_t i = 0; i < std::min(written.size(), entry.size() / 8); ++i)
        if (written[i] != blank && written[i] != part_of<std::uint64_t>(entry, 8 * i))
            return sender.violation(
                "the register's copy of an entry differs from the ring's at byte " +
                std::to_string(8 * i));
}

Unit::Activity Registers::work()
{
    struct Doorbell {
        Words words;
        Connection *sender;
        std::uint16_t index;
    };
    std::vector<Doorbell> rung;
    for (unsigned index = 0; index < halves_; ++index) {
        const Words words = take(index);
        if (words[0] == blank)
            continue;
        const auto control = part_of<mlx5_wqe_ctrl_seg>(std::as_bytes(std::span(words)));
        const auto sender = std::ranges::find_if(senders_, [&](const Connection *one) {
            return one->number == be32toh(control.qpn_ds) >> 8;
        });
        if (sender == senders_.end()) {
            process.violation("a doorbell names no queue pair of its page");
            continue;
        }
        rung.push_back(
            {words, *sender, static_cast<std::uint16_t>(be32toh(control.opmod_idx_opcode) >> 8)});
        ++process.counts.doorbells;
        process.counts.blueflame_sends += words[1] != blank || words[2] != blank;
    }
    if (rung.empty())
        return Activity::idle;

    // Any of them may have rung and been overwritten.
    unsigned entries = 0;
    Connection *last_with_entries = nullptr;
    for (Connection *sender : senders_)
        if (const unsigned fetched = sender->fetch()) {
            entries += fetched;
            last_with_entries = sender;
        }
    // A copy that came too late for this step must not pass for the rest of a later one.
    for (unsigned index = 0; index < halves_; ++index)
        take(index, 1);
    for (const Doorbell &doorbell : rung)
        if (static_cast<std::int16_t>(doorbell.index - doorbell.sender->fetched()) >= 0)
            doorbell.sender->violation("a doorbell is ahead of the doorbell record");
    // After several writes, a register holds the remains of them all.
    const Doorbell &only = rung.front();
    if (rung.size() == 1 && entries == 1 && only.sender == last_with_entries &&
        only.index == only.sender->newest().index)
        compare(only.words, *only.sender);
    return Activity::idle;
}

void Registers::collect_arming()
{
    const std::uint64_t written =
        be64toh(std::atomic_ref(*page.at<std::uint64_t>(MLX5_CQ_DOORBELL)).exchange(blank));
    if (written == blank)
        return;
    bool named_one = false;
    for (Completions *queue : completion_queues) {
        const bool named = queue->number == static_cast<std::uint32_t>(written);
        queue->arm(named ? std::optional(static_cast<std::uint32_t>(written >> 32)) : std::nullopt);
        named_one |= named;
    }
    // One that has been destroyed since is no mistake.
    if (!named_one && static_cast<std::uint32_t>(written) - 1 >= last_completion_queue)
        process.violation("the register that arms completion queues names none");
}

Completions::Completions(Context &owner, const ib_uverbs_create_cq &core,
                         const mlx5_ib_create_cq &request)
    : CompletionQueue(owner, core), number(++last_completion_queue),
      registers_(owner.find<Registers>(request.uar_page_index)), ring_(request.buf_addr),
      record_(request.db_addr), size_(core.cqe + 1)
{
    refuse_unless(std::has_single_bit(size_) && size_ <= 1 << 22);
    refuse_unless(request.cqe_size == sizeof(mlx5_cqe64) && !request.cqe_comp_en, EOPNOTSUPP);
    lock_memory(ring_, size_ * sizeof(mlx5_cqe64));
    // The first arming may write 0, and has to show as a change.
    process.write(record_ + arm_record_offset, &arm_record_, sizeof arm_record_);
    registers_->completion_queues.push_back(this);
}

Completions::~Completions() { std::erase(registers_->completion_queues, this); }

std::uint32_t Completions::unconsumed()
{
    const std::uint32_t behind = (produced_ - process.read_record(record_)) & low_24_bits;
    if (behind > produced_ - consumed_)
        process.violation("a completion queue's consumer index went back, or past the last entry");
    else
        consumed_ = produced_ - behind;
    return produced_ - consumed_;
}

void Completions::push(mlx5_cqe64 entry, bool solicited)
{
    if (produced_ - consumed_ == size_ && unconsumed() == size_) {
        process.violation("a completion queue of " + std::to_string(size_) +
                          " entries was overrun");
        return raise(IBV_EVENT_CQ_ERR);
    }
    entry.op_own |= (produced_ & size_) != 0;
    const Address slot = ring_ + (produced_ & (size_ - 1)) * sizeof entry;
    constexpr std::size_t last_byte = offsetof(mlx5_cqe64, op_own);
    process.write(slot, &entry, last_byte);
    std::atomic_thread_fence(std::memory_order_release); // Pairs with the poller's read barrier.
    process.write(slot + last_byte, &entry.op_own, 1);
    ++produced_;
    if (solicited)
        after_last_solicited_ = produced_;
    if (has_channel())
        wake();
}

void Completions::arm(std::optional<std::uint32_t> doorbell)
{
    const std::uint32_t record = process.read_record(record_ + arm_record_offset);
    const bool changed = std::exchange(arm_record_, record) != record;
    if (doorbell && record == unwritten)
        return process.violation("a completion queue was armed without its doorbell record");
    // A card ignores an arming that does not know of its last event.
    if ((doorbell || changed) && record >> 28 != fired_sequence_)
        armed_ = record;
}

// Arming matters only while there are entries, so only then is the register watched.
Unit::Activity Completions::work()
{
    const bool empty = unconsumed() == 0;
    registers_->collect_arming();
    if (armed_) {
        const std::uint32_t newer = (produced_ - *armed_) & low_24_bits;
        const bool only_solicited = *armed_ & MLX5_CQ_DB_REQ_NOT_SOL;
        if (only_solicited ? produced_ - after_last_solicited_ < newer : newer > 0) {
            fired_sequence_ = *armed_ >> 28;
            armed_.reset();
            notify();
        }
    }
    return empty ? Activity::idle : Activity::waiting;
}

Receives::Receives(Context &owner, const ib_uverbs_create_srq &core,
                   const mlx5_ib_create_srq &request)
    : Object(owner), domain(owner.find<Domain>(core.pd_handle)), ring_(request.buf_addr),
      record_(request.db_addr),
      stride_(std::bit_ceil(std::max(core.max_sge + 1, 2U)) * std::uint32_t{unit_bytes})
{
    refuse_unless(core.max_wr < longest_queue && core.max_sge <= most_segments);
    user_handle = core.user_handle;
    in_use_.resize(std::bit_ceil(core.max_wr + 1));
    lock_memory(ring_, in_use_.size() * stride_);
}

std::optional<Receives::Buffer> Receives::take()
{
    const auto posted = static_cast<std::uint16_t>(process.read_record(record_) - taken_);
    if (posted == 0)
        return {};
    if (posted >= in_use_.size()) {
        process.violation("a shared receive queue's record announces more than its ring holds");
        return {};
    }
    const auto entry = process.read<mlx5_mprq_wqe>(ring_ + Address{next_} * stride_);
    const std::uint16_t link = be16toh(entry.nseg.next_wqe_index);
    if (in_use_[next_] || link >= in_use_.size() || link == next_) {
        process.violation("a shared receive queue's list is broken at entry " +
                          std::to_string(next_));
        return {};
    }
    in_use_[next_] = true;
    ++taken_;
    return Buffer{std::exchange(next_, link), segment_of(entry.dseg)};
}

} // namespace weft::nic::mlx5
