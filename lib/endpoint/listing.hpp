// SPDX-License-Identifier: BSD-3-Clause
// The process's runtimes and their workers' desks, for the threads that ask for reports.
#pragma once

#include "runtime/readings.hpp"

#include <memory>
#include <mutex>

namespace weft::core {

class Desk;
struct Runtime;

/// One runtime's entry. Only opening and closing take the list's lock, and no poll.
class Listing {
public:
    explicit Listing(const Runtime &runtime);
    Listing(const Listing &) = delete;
    Listing &operator=(const Listing &) = delete;
    ~Listing();

    void add(std::shared_ptr<Desk> desk);
    void remove(const std::shared_ptr<Desk> &desk);

    /// On one runtime, or with null on all.
    static Sheet report(const Runtime *only, weft_topic topic);

private:
    const Runtime &runtime_;
    mutable std::mutex desks_mutex_; ///< Apart: a report on the host holds the list for long.
    std::vector<std::shared_ptr<Desk>> desks_;
};

/// Whether it is of a runtime, and needs no worker's answer.
inline bool is_about_setup(weft_topic topic)
{
    return topic == WEFT_TOPIC_CONFIG || topic == WEFT_TOPIC_HOST;
}

} // namespace weft::core
