// SPDX-License-Identifier: BSD-3-Clause
// The thread that runs a worker while its user does not.
#pragma once

#include "core/services.hpp"
#include "runtime/event_fd.hpp"
#include "runtime/list.hpp"

#include <atomic>
#include <memory>
#include <thread>

namespace weft::core {

class ProgressThread final : public WorkerService, public ListNode<ProgressThread> {
public:
    static Result<std::unique_ptr<ProgressThread>> start(Worker &worker);
    ~ProgressThread() override;

    static bool is_this_thread();

private:
    ProgressThread(Worker &worker, EventFd event_fd)
        : worker_(worker), event_fd_(std::move(event_fd))
    {
    }

    static void stop_all();
    void stop();
    void run();
    bool is_needed() const;
    void take_over();

    Worker &worker_;
    EventFd event_fd_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace weft::core
