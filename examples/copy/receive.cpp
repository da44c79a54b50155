// SPDX-License-Identifier: BSD-3-Clause
#include "file.hpp"
#include "progress_bar.hpp"
#include "transfer.hpp"

#include <cstdio>

namespace {

/// The first chunk may come from anyone, who then is the sender.
weft::Result<> await_first_chunk(Transfer &transfer)
{
    Slot &first = transfer.chunk(0);
    if (auto posted = transfer.receive(first, weft::Peer::any, chunk_tag); !posted)
        return posted;
    return transfer.await(first);
}

/// Chunks match receives in the order of posting, whatever the order in which they complete.
weft::Result<> store_chunks(Transfer &transfer, weft::Peer sender, Destination &destination)
{
    ProgressBar progress(transfer.chunk(0).last.data);
    for (std::uint64_t stored = 0, posted = 1;; ++stored) {
        for (; posted < stored + Transfer::chunks_in_flight; ++posted)
            if (auto accepted = transfer.receive(transfer.chunk(posted), sender, chunk_tag);
                !accepted)
                return accepted;
        const Slot &slot = transfer.chunk(stored);
        if (auto arrived = transfer.await(slot); !arrived)
            return arrived;
        if (slot.last.length == 0)
            return destination.commit();
        if (auto written = destination.write({slot.bytes.data(), slot.last.length}); !written)
            return written;
        progress.advance(slot.last.length);
    }
}

weft::Result<> send_verdict(Transfer &transfer, weft::Peer sender, const std::string &reason)
{
    Slot &verdict = transfer.verdict();
    const std::size_t length = reason.copy(verdict.bytes.data(), verdict.bytes.size());
    if (auto sent = transfer.send(verdict, length, sender, {.tag = verdict_tag}); !sent)
        return sent;
    return transfer.close(); // Waits until it has arrived.
}

} // namespace

weft::Result<> receive_file(weft::Runtime &runtime, const std::string &address,
                            const std::string &path)
{
    weft::Result<Destination> destination = Destination::create(path);
    if (!destination)
        return destination.error();
    // The sender would take this side for dead while it waits for a slow disk.
    weft::Result<weft::Endpoint> endpoint =
        runtime.open_endpoint({.listen = address, .flags = WEFT_BACKGROUND});
    if (!endpoint)
        return endpoint.error();
    std::fprintf(stderr, "weft-copy: listening on %s\n",
                 weft::to_string(endpoint->address()).c_str());

    Transfer transfer(runtime, std::move(*endpoint));
    if (auto begun = await_first_chunk(transfer); !begun)
        return begun;
    const weft::Peer sender = transfer.chunk(0).last.other();
    const weft::Result<> stored = store_chunks(transfer, sender, *destination);
    if (!stored && stored.error().status == WEFT_ERR_PEER_GONE)
        return stored.error();
    const weft::Result<> told =
        send_verdict(transfer, sender, stored ? "" : stored.error().message);
    return stored ? told : stored;
}
