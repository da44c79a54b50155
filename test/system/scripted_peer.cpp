// SPDX-License-Identifier: BSD-3-Clause
// scripted-peer HOST:PORT TAG:HEX...: sends those messages, and stays until the other side goes.
// With `call` in place of a tag, it makes that request of weft-testpmd, which must echo it.
#include <weft/rpc.hpp>

#include <iostream>

namespace {

template <typename T>
T expect(weft::Result<T> result)
{
    if (!result) {
        std::cerr << "scripted-peer: " << result.error().message << '\n';
        std::exit(EXIT_FAILURE);
    }
    return *std::move(result);
}

std::string from_hex(const std::string &digits)
{
    std::string bytes;
    for (std::size_t at = 0; at < digits.size(); at += 2)
        bytes += static_cast<char>(std::stoi(digits.substr(at, 2), nullptr, 16));
    return bytes;
}

/// Repeats the call until the other side has begun to serve.
bool is_echoed(weft::Endpoint &endpoint, weft::Peer peer, const std::string &request)
{
    std::string reply(request.size(), 0);
    weft::Completion done;
    do {
        if (!weft::call(endpoint, peer, std::span(request), std::span(reply), {.method = 1}))
            return false;
        endpoint.wait({&done, 1});
    } while (done.status == WEFT_ERR_METHOD);
    return done.ok() && reply == request;
}

} // namespace

int main(int argc, char **argv)
{
    weft::Runtime runtime = expect(weft::Runtime::start(argc, argv));
    weft::Endpoint endpoint = expect(runtime.open_endpoint());
    const weft::Peer peer = expect(runtime.add_peer(argc > 1 ? argv[1] : ""));

    for (const std::string step : std::span(argv + 2, argv + argc)) {
        const std::string message = from_hex(step.substr(step.find(':') + 1));
        if (step.starts_with("call:")) {
            if (!is_echoed(endpoint, peer, message))
                return EXIT_FAILURE;
            continue;
        }
        const weft::SendOptions options = {.tag = std::stoul(step),
                                           .flags = WEFT_INJECT | WEFT_QUIET};
        while (endpoint.send(peer, std::span(message), options).again())
            endpoint.poll({});
    }

    // Nothing has this tag, so the receive ends only with the peer.
    if (!endpoint.recv(std::span<char>(), {.from = peer, .tag = UINT64_MAX}))
        return EXIT_FAILURE;
    for (weft::Completion done[1]; endpoint.poll(done).empty();)
        continue;
}
