// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/objects/completion_queue.hpp"

#include "core/call.hpp"

#include <cstdio>

namespace weft::ofi {
namespace {

constexpr std::size_t burst = HeldCompletions::burst;

[[gnu::noinline]] constexpr std::uint64_t translate(std::uint32_t flags)
{
    const auto has = [flags](std::uint32_t flag) { return (flags & flag) != 0; };
    if (has(WEFT_RELEASED))
        return FI_MULTI_RECV;
    if (has(WEFT_COLLECTIVE))
        return FI_COLLECTIVE;
    const std::uint64_t data = has(WEFT_DATA) ? FI_REMOTE_CQ_DATA : 0;
    const std::uint64_t memory = has(WEFT_ATOMIC) ? FI_ATOMIC : FI_RMA;
    if (has(WEFT_REMOTE))
        return memory | data | (has(WEFT_READ) ? FI_REMOTE_READ : FI_REMOTE_WRITE);
    if (has(WEFT_READ | WEFT_WRITE))
        return memory | (has(WEFT_READ) ? FI_READ : FI_WRITE);
    return (has(WEFT_UNTAGGED) ? FI_MSG : FI_TAGGED) | (has(WEFT_SEND) ? FI_SEND : FI_RECV | data);
}

constexpr auto flags_of_messages = [] {
    std::array<std::uint64_t, (WEFT_SEND | WEFT_RECV | WEFT_UNTAGGED | WEFT_DATA) + 1> table{};
    for (std::uint32_t flags = 0; flags < table.size(); ++flags)
        table[flags] = translate(flags);
    return table;
}();

/// Each format adds members to the one before it.
template <typename Entry>
[[gnu::always_inline]] inline void describe(Entry &entry, const weft_completion &completion)
{
    const auto fill = [&](void *context, std::uint64_t flags, std::size_t length) {
        entry.op_context = context;
        if constexpr (requires { entry.flags; }) {
            entry.flags = flags;
            entry.len = length;
        }
    };
    if (completion.flags < flags_of_messages.size()) [[likely]]
        fill(completion.context, flags_of_messages[completion.flags], completion.length);
    else
        fill((completion.flags & WEFT_REMOTE) == 0 ? completion.context : nullptr,
             translate(completion.flags),
             (completion.flags & WEFT_RELEASED) == 0 ? completion.length : 0);
    if constexpr (requires { entry.data; }) {
        entry.buf = completion.buffer;
        entry.data = completion.data;
    }
    if constexpr (requires { entry.tag; })
        entry.tag = completion.tag;
}

/// Writes completions straight into the application's entries. It leaves a failure and a release
/// in Weft's queue, since those have to be held.
template <typename Entry>
struct EntryReader {
    [[gnu::always_inline]] bool take(const weft_completion &done)
    {
        if (next == end || done.status != WEFT_OK || (done.flags & WEFT_RELEASED) != 0)
            [[unlikely]] {
            has_left_one = true;
            return false;
        }
        describe(*next++, done);
        if (sources) [[unlikely]]
            *sources++ = owner.source_of(done.flags, done.peer);
        return true;
    }

    const CompletionQueue &owner;
    const proto::Completions *queue;
    Entry *next;
    Entry *end;
    fi_addr_t *sources;
    bool has_left_one = false;
};

template <typename Entry>
[[gnu::noinline]] ssize_t read_from(fid_cq *handle, void *entries, std::size_t count,
                                    fi_addr_t *sources)
{
    CompletionQueue &queue = as<CompletionQueue>(handle);
    const Domain::Lock lock(*queue.domain);
    return queue.read(std::span(static_cast<Entry *>(entries), count), sources);
}

template <typename Entry>
ssize_t read(fid_cq *handle, void *entries, std::size_t count)
{
    CompletionQueue &queue = as<CompletionQueue>(handle);
    if (queue.domain->thread_safe || !queue.held.empty() || !queue.extra_cqs.empty()) [[unlikely]]
        return read_from<Entry>(handle, entries, count, nullptr);
    return queue.poll(std::span(static_cast<Entry *>(entries), count), nullptr);
}

/// A threshold is a hint, which libfabric lets a provider ignore.
ssize_t wait_and_read_from(fid_cq *handle, void *entries, std::size_t count, fi_addr_t *sources,
                           const void *, int timeout)
{
    CompletionQueue &queue = as<CompletionQueue>(handle);
    if (!queue.wait_object.can_block())
        return -FI_EINVAL;
    ++queue.blocked;
    const ssize_t outcome = guarded([&] {
        for (Deadline deadline(timeout);;) {
            const ssize_t result = fi_cq_readfrom(handle, entries, count, sources);
            if (result != -FI_EAGAIN || queue.take_signal() ||
                queue.wait_object.wait(deadline) != 0)
                return result;
        }
    });
    --queue.blocked;
    return outcome;
}

ssize_t wait_and_read(fid_cq *queue, void *entries, std::size_t count, const void *condition,
                      int timeout)
{
    return wait_and_read_from(queue, entries, count, nullptr, condition, timeout);
}

ssize_t read_error(fid_cq *handle, fi_cq_err_entry *entry, std::uint64_t)
{
    CompletionQueue &queue = as<CompletionQueue>(handle);
    return queue.domain->locked([&] { return queue.read_error(*entry); });
}

int signal(fid_cq *handle)
{
    CompletionQueue &queue = as<CompletionQueue>(handle);
    if (!queue.wait_object.can_block())
        return -FI_EINVAL;
    queue.signals = std::max(queue.blocked.load(), 1U);
    queue.wait_object.wake();
    return 0;
}

const char *explain(fid_cq *, int number, const void *explanation, char *buffer, std::size_t length)
{
    const char *text = explanation ? static_cast<const char *>(explanation)
                                   : weft_status_text(static_cast<weft_status>(-number));
    if (!buffer || length == 0)
        return text;
    std::snprintf(buffer, length, "%s", text);
    return buffer;
}

int control_queue(fid *queue, int command, void *argument)
{
    return as<CompletionQueue>(queue).wait_object.control(command, argument);
}

template <typename Entry>
fi_ops_cq queue_operations = {
    .size = sizeof(fi_ops_cq),
    .read = read<Entry>,
    .readfrom = read_from<Entry>,
    .readerr = read_error,
    .sread = wait_and_read,
    .sreadfrom = wait_and_read_from,
    .signal = signal,
    .strerror = explain,
};

/// Null if there is no such format.
fi_ops_cq *operations_for(fi_cq_format format)
{
    switch (format) {
    case FI_CQ_FORMAT_UNSPEC:
    case FI_CQ_FORMAT_CONTEXT:
        return &queue_operations<fi_cq_entry>;
    case FI_CQ_FORMAT_MSG:
        return &queue_operations<fi_cq_msg_entry>;
    case FI_CQ_FORMAT_DATA:
        return &queue_operations<fi_cq_data_entry>;
    case FI_CQ_FORMAT_TAGGED:
        return &queue_operations<fi_cq_tagged_entry>;
    }
    return nullptr;
}

} // namespace

fi_ops CompletionQueue::base_operations =
    base_table(close_in_domain<CompletionQueue>, unsupported, control_queue);

CompletionQueue::CompletionQueue(Domain &owner, const fi_cq_attr &attributes)
    : fid_cq{{}, operations_for(attributes.format)}, domain(owner),
      wait_object(owner, attributes.wait_obj, [this] {
          collect();
          return !held.empty() || signals != 0;
      })
{
}

CompletionQueue::~CompletionQueue()
{
    std::erase(domain->wait_queue.queues, this);
    weft_cq_close(queue);
}

int CompletionQueue::open(fid_domain *handle, fi_cq_attr *attributes, fid_cq **queue, void *context)
{
    if (!attributes || (attributes->flags & ~FI_AFFINITY) != 0)
        return -FI_EINVAL;
    if (!operations_for(attributes->format) || !WaitObject::is_supported(attributes->wait_obj))
        return -FI_ENOSYS;
    if (attributes->format == FI_CQ_FORMAT_UNSPEC)
        attributes->format = FI_CQ_FORMAT_CONTEXT;
    Domain &domain = as<Domain>(handle);
    return domain.locked([&] {
        auto opened = std::make_unique<CompletionQueue>(domain, *attributes);
        if (const weft_status status = weft_cq_open(domain.worker, &opened->queue))
            return log_and_errno(status);
        domain.wait_queue.queues.push_back(opened.get());
        return release_to_app(std::move(opened), FI_CLASS_CQ, context, queue);
    });
}

bool CompletionQueue::take_signal()
{
    unsigned left = signals;
    while (left != 0 && !signals.compare_exchange_weak(left, left - 1)) {
    }
    // They share an eventfd, which this thread may have silenced.
    if (left > 1)
        wait_object.wake();
    return left != 0;
}

template <typename Entry>
ssize_t CompletionQueue::read(std::span<Entry> entries, fi_addr_t *sources)
{
    if (held.empty() && !extra_cqs.empty())
        collect();
    return held.empty() ? poll(entries, sources) : read_held(entries, sources);
}

template <typename Entry>
[[gnu::always_inline]] inline ssize_t CompletionQueue::poll(std::span<Entry> entries,
                                                            fi_addr_t *sources)
{
    EntryReader<Entry> reader{*this, &core::unwrap(queue).completions, entries.data(),
                              std::to_address(entries.end()), sources};
    core::poll(queue, reader);
    if (reader.next != entries.data())
        return reader.next - entries.data();
    if (!reader.has_left_one) [[likely]]
        return -FI_EAGAIN;
    hold_oldest();
    return read_held(entries, sources);
}

template <typename Entry>
ssize_t CompletionQueue::read_held(std::span<Entry> entries, fi_addr_t *sources)
{
    weft_poll(queue, nullptr, 0);
    if (!pass_on_early_releases())
        return -FI_EAGAIN;
    if (held.front().status != WEFT_OK)
        return -FI_EAVAIL;
    std::size_t count = 0;
    for (; count < entries.size() && pass_on_early_releases() && held.front().status == WEFT_OK;
         ++count) {
        describe(entries[count], held.front());
        if (sources)
            sources[count] = source_of(held.front().flags, held.front().peer);
        held.pop_front();
    }
    return static_cast<ssize_t>(count);
}

ssize_t CompletionQueue::read_error(fi_cq_err_entry &entry)
{
    if (held.empty())
        collect();
    if (!pass_on_early_releases() || held.front().status == WEFT_OK)
        return -FI_EAGAIN;
    const weft_completion &failed = held.front();
    // Open MPI would follow the null context of a failed inject. And it keeps an error for the
    // request's own wait, which never comes if the rank first awaits the peer's answer.
    const bool is_cut_off =
        failed.status == WEFT_ERR_UNREACHABLE || failed.status == WEFT_ERR_REJECTED;
    if ((!failed.context || is_cut_off) && runs_under_open_mpi()) { // This makes it end the job.
        const int error = error_number(failed.status);
        report_failure(failed.status, weft_explain(domain->runtime, &failed));
        held.pop_front();
        return -error;
    }
    describe(entry, failed);
    entry.olen = failed.lost;
    entry.err = error_number(failed.status);
    entry.prov_errno = -failed.status;
    if (failed.status == WEFT_ERR_NOT_FOUND || failed.status == WEFT_ERR_CANCELED) {
        // These are everyday answers, and some read them into an entry that they have not cleared.
        entry.err_data = nullptr;
        entry.err_data_size = 0;
    } else {
        add_explanation(entry, failed);
    }
    held.pop_front();
    return 1;
}

void CompletionQueue::add_explanation(fi_cq_err_entry &entry, const weft_completion &failed)
{
    const std::string_view text = weft_explain(domain->runtime, &failed);
    report_failure(failed.status, text);
    // An entry that is used again still points at our own text.
    const bool has_room =
        entry.err_data && entry.err_data_size != 0 && entry.err_data != explanation_.data();
    const std::span<char> room =
        has_room ? std::span(static_cast<char *>(entry.err_data), entry.err_data_size)
                 : std::span<char>(explanation_);
    const std::size_t length = text.copy(room.data(), room.size() - 1);
    room[length] = '\0';
    entry.err_data = room.data();
    entry.err_data_size = length + 1;
}

bool CompletionQueue::holds_failure(weft_peer peer) const
{
    return held.has([peer](const weft_completion &done) {
        return done.status != WEFT_OK && done.peer == peer &&
               (done.flags & (WEFT_SEND | WEFT_READ | WEFT_WRITE)) != 0;
    });
}

/// Weft takes the messages of a shared multi-receive buffer for read once any queue holds them. So
/// the buffer's release goes behind those that another still holds. False if nothing can be read.
bool CompletionQueue::pass_on_early_releases()
{
    for (; !held.empty() && (held.front().flags & WEFT_RELEASED) != 0; held.pop_front()) {
        const weft_completion &release = held.front();
        const auto is_in_buffer = [&](const weft_completion &done) {
            const auto offset = reinterpret_cast<std::uintptr_t>(done.buffer) -
                                reinterpret_cast<std::uintptr_t>(release.buffer);
            return (done.flags & WEFT_MULTI) != 0 && done.context == release.context &&
                   offset <= release.length;
        };
        const std::vector<CompletionQueue *> &queues = domain->wait_queue.queues;
        const auto other = std::ranges::find_if(queues, [&](const CompletionQueue *each) {
            return each != this && each->held.has(is_in_buffer);
        });
        if (other == queues.end())
            return true;
        if (!(*other)->held.make_room())
            return false;
        (*other)->held.append({&release, 1});
    }
    return !held.empty();
}

bool CompletionQueue::collect() noexcept
{
    const std::size_t before = held.size();
    collect(queue);
    for (weft_cq *other : extra_cqs)
        collect(other);
    return held.size() != before;
}

void CompletionQueue::collect(weft_cq *from) noexcept
{
    weft_completion done[burst];
    for (std::size_t count = burst; count == burst && held.make_room();) {
        count = weft_poll(from, done, burst);
        held.append({done, count});
    }
}

/// There is room for it while nothing is held.
[[gnu::noinline]] void CompletionQueue::hold_oldest()
{
    weft_completion oldest;
    held.append({&oldest, weft_poll(queue, &oldest, 1)});
}

fi_addr_t CompletionQueue::source_of(std::uint32_t flags, weft_peer peer) const
{
    const bool incoming = (flags & (WEFT_RECV | WEFT_REMOTE)) != 0;
    return senders && incoming ? senders->index_of(peer) : FI_ADDR_NOTAVAIL;
}

} // namespace weft::ofi
