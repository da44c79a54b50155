// SPDX-License-Identifier: BSD-3-Clause
// Chooses between the relay and the kernel's copy by timing both. Either can take twice as long as
// the other: that depends on the processor, the size, and which core last touched the buffers.
#pragma once

#include "runtime/clock.hpp"

#include <array>

namespace weft::shm {

enum class CopyMethod : std::uint8_t { relay, kernel };

class CopyMethodSelector {
public:
    /// The method for a read that starts now.
    CopyMethod begin_read(std::size_t length, Instant now);
    void end_read(Instant now);

private:
    /// For lengths within a factor of two. Reads go in batches: the best method's, and then one
    /// trial.
    struct SizeClass {
        CopyMethod method() const;
        void count(std::size_t length, Duration spent);
        void end_batch(double ns_per_byte);

        std::optional<CopyMethod> best_method;
        double best_ns_per_byte = 0; ///< Nanoseconds a byte, in its last batch.
        unsigned batches_between_trials = 1;
        unsigned batches_to_trial = 1;
        unsigned reads = 0;
        std::size_t bytes = 0;
        Duration time{};
    };

    SizeClass &size_class_of(std::size_t length);

    std::array<SizeClass, 8> size_classes_{};
    std::size_t under_way_ = 0;
    std::size_t last_length_ = 0;
    Instant begun_at_;
    Instant ended_at_;
};

} // namespace weft::shm
