// SPDX-License-Identifier: BSD-3-Clause
// A server with a worker on each lcore, and a client that asks each of them in turn:
//     weft-lcores -l 0-3 -- serve 127.0.0.1:7400 &
//     weft-lcores ask 127.0.0.1:7400 "some text"
//     weft-lcores stop 127.0.0.1:7400
#include <weft/lcores.hpp>

#include <array>
#include <cctype>
#include <iostream>

namespace {

enum Tag : std::uint64_t { shout, stop };
using Text = std::array<char, 256>;

/// Answers with the text in capitals, and with the number of workers as the immediate data.
weft::Result<> serve(weft::Runtime &runtime, weft::Launched &here)
{
    auto endpoint = runtime.open_endpoint({.worker = &here.worker});
    if (!endpoint)
        return endpoint.error();
    if (here.index == 0)
        std::cerr << "listening on " + weft::to_string(endpoint->address()) + '\n';

    Text text;
    for (;;) {
        if (auto posted = endpoint->recv(std::span(text), {.ignore = stop}); !posted)
            return posted.error();
        weft::Completion done[1];
        while (endpoint->wait(done).empty() || !done->is_recv()) // An answer has failed.
            std::cerr << runtime.explain(*done) + '\n';

        for (char &letter : std::span(text).first(done->length))
            letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
        // A client that has gone, or that takes no answers, gets none.
        std::ignore = endpoint->send(
            done->other(), std::span(text).first(done->length),
            {.tag = here.index, .data = here.count, .flags = WEFT_INJECT | WEFT_QUIET});
        if (done->ok() && done->tag == stop)
            return endpoint->close();
    }
}

weft::Result<> ask_each(weft::Runtime &runtime, const std::string &server, Tag tag,
                        std::string_view question)
{
    const auto first = weft::parse_address(server);
    if (!first)
        return first.error();
    Text answer;
    auto endpoint = runtime.open_endpoint();
    if (!endpoint)
        return endpoint.error();

    for (std::size_t index = 0, workers = 1; index < workers; ++index) {
        const auto address = weft::sibling(*first, index);
        const auto peer = address ? runtime.add_peer(*address) : address.error();
        if (!peer)
            return peer.error();
        if (auto posted = endpoint->recv(std::span(answer), {.from = *peer, .tag = index}); !posted)
            return posted.error();
        if (auto posted =
                endpoint->send(*peer, std::span(question), {.tag = tag, .flags = WEFT_QUIET});
            !posted)
            return posted.error();
        weft::Completion done[1];
        endpoint->wait(done);
        if (!done->ok())
            return weft::Error{done->status, runtime.explain(*done)};
        workers = done->data;
        if (tag == shout)
            std::cout << "worker " << index << ": " << std::string_view(answer.data(), done->length)
                      << '\n';
    }
    return endpoint->close();
}

weft::Result<> run(int argc, char **argv)
{
    auto runtime = weft::Runtime::start(argc, argv);
    if (!runtime)
        return runtime.error();
    const std::string role = argc >= 3 ? argv[1] : "";
    if (role == "serve" && argc == 3)
        return weft::launch(*runtime, {.listen = argv[2]},
                            [&](weft::Launched &here) { return serve(*runtime, here); });
    if (role == "ask" && argc == 4 && std::string_view(argv[3]).size() <= sizeof(Text))
        return ask_each(*runtime, argv[2], shout, argv[3]);
    if (role == "stop" && argc == 3)
        return ask_each(*runtime, argv[2], stop, {});
    return weft::Error{WEFT_ERR_INVALID,
                       "usage: weft-lcores [EAL options --] serve|stop HOST:PORT, "
                       "or ask HOST:PORT TEXT, with 256 bytes at most"};
}

} // namespace

int main(int argc, char **argv)
{
    const weft::Result<> outcome = run(argc, argv);
    if (!outcome)
        std::cerr << "weft-lcores: " << outcome.error().message << '\n';
    return outcome ? 0 : 1;
}
