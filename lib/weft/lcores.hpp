// SPDX-License-Identifier: BSD-3-Clause
/// @file
/// The C++ wrapper over lcores.h.
#pragma once

#include <weft/lcores.h>
#include <weft/weft.hpp>

#include <mutex>
#include <tuple>

namespace weft {

struct LaunchOptions {
    std::optional<std::string> listen = {};
    std::uint64_t flags = 0; ///< The flags of each worker, as in WorkerOptions.
    std::vector<unsigned> lcores = {};
};

/// The argument of launch()'s function: this lcore's worker, its index, and the number of workers.
class Launched {
public:
    Launched(weft_worker *borrowed, std::size_t number, std::size_t of)
        : worker(borrowed), index(number), count(of)
    {
    }
    Launched(const Launched &) = delete;
    Launched &operator=(const Launched &) = delete;
    ~Launched() { std::ignore = worker.handle_.release(); }

    Worker worker;
    const std::size_t index;
    const std::size_t count;
};

/// Calls `Result<> function(Launched &)` on each lcore, and returns the first error. As with a
/// thread, an exception that leaves the function ends the process.
Result<> launch(Runtime &runtime, const LaunchOptions &options, auto &&function)
{
    std::mutex mutex;
    Result<> outcome;
    auto run = [&](Launched &&here) {
        Result<> result = function(here);
        if (const std::scoped_lock lock(mutex); outcome)
            outcome = std::move(result);
    };
    const auto enter = [](weft_worker *worker, std::size_t index, std::size_t count,
                          void *context) noexcept {
        (*static_cast<decltype(run) *>(context))({worker, index, count});
    };
    const weft_launch_options plain = {sizeof plain,
                                       options.listen ? options.listen->c_str() : nullptr,
                                       options.flags, options.lcores.data(), options.lcores.size()};
    const Status status = weft_launch(runtime.handle(), &plain, enter, &run);
    return outcome ? detail::checked(status) : outcome;
}

inline Result<weft_address> sibling(const weft_address &first, std::size_t worker,
                                    std::uint32_t number = 0)
{
    weft_address address;
    const Status status = weft_address_sibling(&first, worker, number, &address);
    return status < 0 ? Result<weft_address>(detail::last_error(status)) : address;
}

/// A handle for a queue's mailbox. You may copy it to any thread. It is valid until the queue
/// closes.
class Mailbox {
public:
    static Result<Mailbox> open(CompletionQueue &queue, std::size_t capacity)
    {
        return open(queue.handle(), capacity);
    }
    /// Opens the mailbox of the endpoint's own queue.
    static Result<Mailbox> open(Endpoint &endpoint, std::size_t capacity)
    {
        return open(weft_endpoint_cq(endpoint.handle()), capacity);
    }

    Posted post(void *context, std::uint64_t data = 0) const
    {
        return {weft_mailbox_post(handle_, context, data)};
    }

    weft_mailbox *handle() const { return handle_; }

private:
    Mailbox() = default;

    static Result<Mailbox> open(weft_cq *cq, std::size_t capacity)
    {
        Mailbox mailbox;
        const Status status = weft_mailbox_open(cq, capacity, &mailbox.handle_);
        return status < 0 ? Result<Mailbox>(detail::last_error(status)) : mailbox;
    }

    weft_mailbox *handle_ = nullptr;
};

} // namespace weft
