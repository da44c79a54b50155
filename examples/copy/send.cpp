// SPDX-License-Identifier: BSD-3-Clause
#include "file.hpp"
#include "progress_bar.hpp"
#include "transfer.hpp"

namespace {

weft::Result<> send_chunks(Transfer &transfer, weft::Peer receiver, Source &source)
{
    ProgressBar progress(source.size());
    for (std::uint64_t number = 0; transfer.verdict().busy; ++number) {
        Slot &slot = transfer.chunk(number);
        if (auto free = transfer.await(slot); !free)
            return free;
        const weft::Result<std::size_t> length = source.read(slot.bytes);
        if (!length)
            return length.error();
        auto sent =
            transfer.send(slot, *length, receiver, {.tag = chunk_tag, .data = source.size()});
        if (!sent || *length == 0)
            return sent;
        progress.advance(*length);
    }
    return weft::Error{WEFT_ERR_PROTOCOL, "the receiver stopped early; run weft-copy recv there"};
}

} // namespace

weft::Result<> send_file(weft::Runtime &runtime, const std::string &address,
                         const std::string &path)
{
    weft::Result<Source> source = Source::open(path);
    if (!source)
        return source.error();
    const weft::Result<weft::Peer> receiver = runtime.add_peer(address);
    if (!receiver)
        return receiver.error();
    // The receiver would take this side for dead while it waits for a slow pipe.
    weft::Result<weft::Endpoint> endpoint = runtime.open_endpoint({.flags = WEFT_BACKGROUND});
    if (!endpoint)
        return endpoint.error();

    Transfer transfer(runtime, std::move(*endpoint));
    Slot &verdict = transfer.verdict();
    if (auto posted = transfer.receive(verdict, *receiver, verdict_tag); !posted)
        return posted;
    weft::Result<> sent = send_chunks(transfer, *receiver, *source);
    if (!sent && verdict.busy)
        return sent;

    // If the receiver has given up, its reason says more than the sends that failed after it.
    if (auto judged = transfer.await(verdict); !judged)
        return judged;
    if (verdict.last.length > 0)
        return weft::Error{WEFT_ERR_REJECTED,
                           "the receiver says: " +
                               std::string(verdict.bytes.data(), verdict.last.length)};
    return sent ? transfer.close() : sent;
}
