// SPDX-License-Identifier: BSD-3-Clause
// A policer drops what exceeds a rate and queues nothing, so no window fits it. As BBR does, this
// caps the rate at what was delivered while loss was high. If that does not cut the loss, the loss
// was random, and the cap is lifted.
#pragma once

#include "net/path/path_model.hpp"

#include <limits>

namespace weft::net {

class PolicerLimit {
public:
    static constexpr double none = std::numeric_limits<double>::infinity();

    /// In packets a second.
    double rate() const { return rate_; }
    void end_round(const RoundSummary &round, Instant now);

private:
    void end_interval(double loss, double delivered);
    void cap(double delivered);

    double rate_ = none;
    double step_ = 0;          ///< By how much the cap rises after an interval without loss.
    double uncapped_loss_ = 0; ///< Not 0 until an interval under the cap has been compared with it.
    double random_loss_ = 0;
    double last_delivered_ = 0;
    unsigned lossy_intervals_ = 0;

    Instant began_;
    std::uint32_t acked_ = 0;
    std::uint32_t lost_ = 0;
    int rounds_ = 0;
};

} // namespace weft::net
