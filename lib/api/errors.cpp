// SPDX-License-Identifier: BSD-3-Clause
// The C ABI: errors in words.
#include "api/entry.hpp"
#include "runtime/text.hpp"

using namespace weft;
using namespace weft::core;

namespace {

/// For a failure that the completion's own fields do not explain.
std::string cause_at_peer(const Runtime &runtime, const weft_completion &completion)
{
    const Error failure = runtime.peers.last_failure(PeerId{completion.peer});
    if (failure.status == completion.status && failure.status != WEFT_ERR_CANCELED)
        return failure.message;
    if (completion.status == WEFT_ERR_RESOURCE && (completion.flags & WEFT_LIST) != 0)
        return "it had no memory for the list, so no byte has changed; split the list, or try "
               "again";
    return weft_status_text(completion.status);
}

std::string outcome(const Runtime &runtime, const weft_completion &completion)
{
    switch (completion.status) {
    case WEFT_OK:
        return fmt::format("done, {} bytes", completion.length);
    case WEFT_ERR_SERVER:
        return fmt::format("it answered with the error code {}", completion.data);
    case WEFT_ERR_METHOD:
        return "it does not serve that method; check the number, and that it calls weft_serve";
    case WEFT_ERR_TIMEOUT:
        return "no reply came in time; check that it is running and polls, or allow longer";
    case WEFT_ERR_TRUNCATED:
        return fmt::format("the message has {} bytes and the buffer only {}; post a larger one",
                           completion.length + completion.lost, completion.length);
    case WEFT_ERR_KEY:
        return fmt::format("it has no region with the key {}, or has just closed it; get the key "
                           "from its weft_region_open",
                           completion.tag);
    case WEFT_ERR_RANGE:
        if ((completion.flags & WEFT_LIST) != 0)
            return fmt::format(
                "remote range {} is not within its region, so no byte has changed; check "
                "it, and whether the region was opened with WEFT_BY_ADDRESS",
                completion.lost);
        return "the bytes are not all within its region; check the offset and the length, and "
               "whether the region was opened with WEFT_BY_ADDRESS";
    case WEFT_ERR_RIGHTS:
        return "its region does not allow that; it needs WEFT_READ to read or fetch, and "
               "WEFT_WRITE to change";
    case WEFT_ERR_ALIGNMENT:
        return "the target address is not aligned for the type; align the region and the offset";
    case WEFT_ERR_FENCE:
        return "it was not started, because an operation before its fence failed; read that error, "
               "and post both again";
    default:
        return cause_at_peer(runtime, completion);
    }
}

const char *action(std::uint32_t flags)
{
    constexpr std::pair<std::uint32_t, const char *> actions[] = {
        {WEFT_PEER_EVENT, "connection to "}, {WEFT_REMOTE, "access by "},
        {WEFT_ATOMIC, "atomic on "},         {WEFT_READ, "read from "},
        {WEFT_WRITE, "write to "},           {WEFT_SEND, "send to "},
        {WEFT_REQUEST, "request from "}};
    for (const auto &[flag, words] : actions)
        if ((flags & flag) != 0)
            return words;
    return "receive from ";
}

std::string explain(const Runtime &runtime, const weft_completion &completion)
{
    if ((completion.flags & WEFT_MAIL) != 0)
        return "a post to the queue's mailbox";
    if ((completion.flags & (WEFT_COLLECTIVE | WEFT_CONNECTION)) != 0) {
        const std::string words =
            completion.status < 0 ? runtime.error_texts.find(completion.data) : "";
        const char *what = (completion.flags & WEFT_COLLECTIVE) != 0 ? "collective" : "connection";
        return words.empty() ? fmt::format("{}: {}", what, weft_status_text(completion.status))
                             : words;
    }
    const PeerId peer{completion.peer};
    if ((completion.flags & WEFT_CALL) != 0) {
        const bool has_reply = completion.status == WEFT_OK ||
                               completion.status == WEFT_ERR_SERVER ||
                               completion.status == WEFT_ERR_TRUNCATED;
        const char *fate =
            (completion.flags & WEFT_NOT_RUN) != 0 ? " did not run" : " may have run";
        return fmt::format("call of method {} on {}{}: {}", completion.tag,
                           runtime.peers.name_of(peer), has_reply ? "" : fate,
                           outcome(runtime, completion));
    }
    return fmt::format("{}{}: {}", action(completion.flags),
                       peer == PeerId::any ? "any peer" : runtime.peers.name_of(peer),
                       outcome(runtime, completion));
}

} // namespace

const char *weft_status_text(weft_status status)
{
    switch (status) {
    case WEFT_OK:
        return "done";
    case WEFT_QUEUED:
        return "queued";
    case WEFT_AGAIN:
        return "no room now; poll and try again";
    case WEFT_ERR_INVALID:
        return "invalid argument";
    case WEFT_ERR_LIMIT:
        return "limit exceeded";
    case WEFT_ERR_RESOURCE:
        return "out of memory or another resource";
    case WEFT_ERR_ADDRESS_IN_USE:
        return "address in use";
    case WEFT_ERR_BUSY:
        return "still in use";
    case WEFT_ERR_TRUNCATED:
        return "message truncated";
    case WEFT_ERR_CANCELED:
        return "canceled";
    case WEFT_ERR_UNREACHABLE:
        return "peer unreachable";
    case WEFT_ERR_PEER_GONE:
        return "peer gone";
    case WEFT_ERR_REJECTED:
        return "rejected by the peer";
    case WEFT_ERR_PROTOCOL:
        return "protocol violation by the peer";
    case WEFT_ERR_UNDELIVERED:
        return "messages undelivered";
    case WEFT_ERR_NOT_FOUND:
        return "no such message or operation";
    case WEFT_ERR_KEY:
        return "wrong region key";
    case WEFT_ERR_RANGE:
        return "outside the region";
    case WEFT_ERR_RIGHTS:
        return "not allowed by the region";
    case WEFT_ERR_ALIGNMENT:
        return "misaligned atomic";
    case WEFT_ERR_MISMATCH:
        return "the members disagree";
    case WEFT_ERR_FENCE:
        return "an operation before the fence failed";
    case WEFT_ERR_SERVER:
        return "the server answered with an error";
    case WEFT_ERR_METHOD:
        return "unknown method";
    case WEFT_ERR_TIMEOUT:
        return "timed out";
    }
    return "unknown status";
}

const char *weft_last_error(void) { return last_error.c_str(); }

const char *weft_explain(weft_runtime *runtime, const weft_completion *completion)
{
    guarded({runtime, completion}, [&] {
        last_error.set(explain(unwrap(runtime), *completion));
        return Result<>();
    });
    return weft_last_error();
}
