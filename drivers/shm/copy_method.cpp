// SPDX-License-Identifier: BSD-3-Clause
#include "shm/copy_method.hpp"

#include "runtime/assert.hpp"
#include "shm/layout.hpp"

#include <bit>

namespace weft::shm {
namespace {

/// Reads overlap, and end together. Those that start a batch find the caches as the last one left
/// them.
constexpr unsigned untimed_reads = copy_slots;
constexpr unsigned reads_per_batch = 4 * copy_slots;

CopyMethod other_than(CopyMethod method)
{
    return method == CopyMethod::relay ? CopyMethod::kernel : CopyMethod::relay;
}

} // namespace

CopyMethod CopyMethodSelector::begin_read(std::size_t length, Instant now)
{
    std::optional<CopyMethod> last_best;
    if (last_length_ != 0) {
        // A method also costs what the application then spends on fetching the bytes from another
        // core. Cap the idle time that is charged to the last read.
        const Instant counted_until =
            under_way_ != 0 ? now : std::min(now, ended_at_ + Duration(last_length_ / 2));
        SizeClass &last = size_class_of(last_length_);
        last.count(last_length_, counted_until - begun_at_);
        last_best = last.best_method;
    }
    ++under_way_;
    last_length_ = length;
    begun_at_ = now;
    SizeClass &size_class = size_class_of(length);
    if (!size_class.best_method)
        size_class.best_method = last_best.value_or(CopyMethod::relay);
    return size_class.method();
}

void CopyMethodSelector::end_read(Instant now)
{
    WEFT_ASSERT(under_way_ > 0);
    --under_way_;
    ended_at_ = now;
}

CopyMethodSelector::SizeClass &CopyMethodSelector::size_class_of(std::size_t length)
{
    return size_classes_[std::min<std::size_t>(std::bit_width(length >> 16),
                                               size_classes_.size() - 1)];
}

CopyMethod CopyMethodSelector::SizeClass::method() const
{
    const CopyMethod best = best_method.value_or(CopyMethod::relay);
    return batches_to_trial == 0 ? other_than(best) : best;
}

void CopyMethodSelector::SizeClass::count(std::size_t length, Duration spent)
{
    if (++reads <= untimed_reads)
        return;
    bytes += length;
    time += spent;
    if (reads < reads_per_batch)
        return;
    reads = 0;
    end_batch(static_cast<double>(std::exchange(time, {}).count()) /
              static_cast<double>(std::exchange(bytes, 0)));
}

void CopyMethodSelector::SizeClass::end_batch(double ns_per_byte)
{
    if (batches_to_trial != 0) {
        --batches_to_trial;
        best_ns_per_byte = ns_per_byte;
        return;
    }
    if (ns_per_byte < 0.97 * best_ns_per_byte) {
        best_method = method();
        batches_between_trials = 2;
    } else {
        // Trials are to take about 1% of the time. A batch may mislead, so the gap grows in steps.
        const double wished = best_ns_per_byte > 0 ? 100 * (ns_per_byte / best_ns_per_byte - 1) : 0;
        batches_between_trials = std::min(static_cast<unsigned>(std::clamp(wished, 8.0, 128.0)),
                                          4 * batches_between_trials);
    }
    batches_to_trial = batches_between_trials;
}

} // namespace weft::shm
