// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: launching workers, and mailboxes.
#include "api/entry.hpp"
#include "progress/launch.hpp"
#include "runtime/text.hpp"
#include "wire/address.hpp"

#include <weft/lcores.h>

using namespace weft;
using namespace weft::core;

weft_status weft_launch(weft_runtime *runtime, const weft_launch_options *options,
                        weft_lcore_function *function, void *context)
{
    return guarded({runtime, reinterpret_cast<const void *>(function)}, [&]() -> Result<> {
        const weft_launch_options given = WEFT_TRY(read_options(options));
        if (!given.lcores && given.lcore_count != 0)
            return Error{WEFT_ERR_INVALID, "`lcores` is null; give them, or a count of 0 for all"};
        LaunchPlan plan{.listen = given.listen, .flags = given.flags, .lcores = {}};
        for (const unsigned id : std::span(given.lcores, given.lcore_count))
            plan.lcores.push_back(Lcore{id});
        return launch(unwrap(runtime), std::move(plan),
                      [&](Worker &worker, std::size_t index, std::size_t count) {
                          function(reinterpret_cast<weft_worker *>(&worker), index, count, context);
                      });
    });
}

weft_status weft_address_sibling(const weft_address *first, size_t worker, uint32_t number,
                                 weft_address *sibling)
{
    return guarded({first, sibling}, [&]() -> Result<> {
        Address decoded = WEFT_TRY(wire::decode(*first));
        if (number > UINT16_MAX)
            return make_error(WEFT_ERR_LIMIT, "there is no endpoint {}; count up to 65535", number);
        decoded.context = static_cast<EndpointIndex>(number);
        return store_result(on_worker(decoded, worker), sibling,
                            [](const Address &found) { return wire::encode(found); });
    });
}

weft_status weft_mailbox_open(weft_cq *cq, size_t capacity, weft_mailbox **mailbox)
{
    return guarded({cq, mailbox}, [&]() -> Result<> {
        CompletionQueue &queue = unwrap(cq);
        const WorkerGuard guard(queue.worker);
        if (queue.mailbox)
            return Error{WEFT_ERR_BUSY, "the queue has a mailbox already; share that one"};
        Waker *const waker = WEFT_TRY(queue.worker.sleep.waker());
        return store_result(Mailbox::open(capacity, queue.worker.placement(), *waker), mailbox,
                            [&](std::unique_ptr<Mailbox> opened) {
                                queue.mailbox = std::move(opened);
                                return reinterpret_cast<weft_mailbox *>(queue.mailbox.get());
                            });
    });
}

weft_status weft_mailbox_post(weft_mailbox *mailbox, void *context, uint64_t data)
{
    return guarded([=] {
        return reinterpret_cast<Mailbox *>(mailbox)->post(context, data) ? WEFT_OK : WEFT_AGAIN;
    });
}
