// SPDX-License-Identifier: BSD-3-Clause
// The thread that runs a worker while its user does not.
#pragma once

#include "runtime/bell.hpp"
#include "runtime/list.hpp"

#include <atomic>
#include <memory>
#include <thread>

namespace weft::core {

class Worker;

class Helper : public ListNode<Helper> {
public:
    static Result<std::unique_ptr<Helper>> start(Worker &worker);
    ~Helper();

    static bool is_this_thread();

private:
    Helper(Worker &worker, Bell bell) : worker_(worker), bell_(std::move(bell)) {}

    static void stop_all();
    void stop();
    void run();
    bool is_needed() const;
    void take_over();

    Worker &worker_;
    Bell bell_;
    std::atomic<bool> stopping_ = false;
    std::thread thread_;
};

} // namespace weft::core
