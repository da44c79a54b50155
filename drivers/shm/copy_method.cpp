// SPDX-License-Identifier: BSD-3-Clause
#include "shm/copy_method.hpp"

#include "shm/layout.hpp"

#include <bit>

namespace weft::shm {
namespace {

/// Reads overlap, and end together. Those that start a heat find the caches as the last one left
/// them.
constexpr unsigned untimed_reads = copy_slots;
constexpr unsigned reads_in_heat = 4 * copy_slots;

Way other_than(Way way) { return way == Way::relay ? Way::kernel : Way::relay; }

} // namespace

Way CopyMethodSelector::begin_read(std::size_t length, Instant now)
{
    std::optional<Way> last_champion;
    if (last_length_ != 0) {
        // A way also costs what the application then spends on fetching the bytes from another
        // core. A pause that is longer than that could take says nothing.
        const Instant counted_until =
            under_way_ != 0 ? now : std::min(now, ended_at_ + Duration(last_length_ / 2));
        SizeClass &last = size_class_of(last_length_);
        last.count(last_length_, counted_until - begun_at_);
        last_champion = last.champion;
    }
    ++under_way_;
    last_length_ = length;
    begun_at_ = now;
    SizeClass &size_class = size_class_of(length);
    if (!size_class.champion)
        size_class.champion = last_champion.value_or(Way::relay);
    return size_class.way();
}

void CopyMethodSelector::end_read(Instant now)
{
    --under_way_;
    ended_at_ = now;
}

CopyMethodSelector::SizeClass &CopyMethodSelector::size_class_of(std::size_t length)
{
    return size_classes_[std::min<std::size_t>(std::bit_width(length >> 16),
                                               size_classes_.size() - 1)];
}

Way CopyMethodSelector::SizeClass::way() const
{
    const Way best = champion.value_or(Way::relay);
    return heats_to_trial == 0 ? other_than(best) : best;
}

void CopyMethodSelector::SizeClass::count(std::size_t length, Duration spent)
{
    if (++reads <= untimed_reads)
        return;
    bytes += length;
    time += spent;
    if (reads < reads_in_heat)
        return;
    reads = 0;
    end_heat(static_cast<double>(std::exchange(time, {}).count()) /
             static_cast<double>(std::exchange(bytes, 0)));
}

void CopyMethodSelector::SizeClass::end_heat(double pace)
{
    if (heats_to_trial != 0) {
        --heats_to_trial;
        champions_pace = pace;
        return;
    }
    if (pace < 0.97 * champions_pace) {
        champion = way();
        heats_between_trials = 2;
    } else {
        // Trials are to take about 1% of the time. One heat may mislead, so the gap grows by steps.
        const double wished = champions_pace > 0 ? 100 * (pace / champions_pace - 1) : 0;
        heats_between_trials = std::min(static_cast<unsigned>(std::clamp(wished, 8.0, 128.0)),
                                        4 * heats_between_trials);
    }
    heats_to_trial = heats_between_trials;
}

} // namespace weft::shm
