// SPDX-License-Identifier: BSD-3-Clause
// One message between two processes:
//     weft-hello listen 127.0.0.1:7400 &
//     weft-hello connect 127.0.0.1:7400
#include <weft/weft.hpp>

#include <iostream>

static int fail(const std::string &message)
{
    std::cerr << "weft-hello: " << message << '\n';
    return 1;
}

int main(int argc, char **argv)
{
    auto runtime = weft::Runtime::start(argc, argv); // Takes EAL's options out.
    if (!runtime)
        return fail(runtime.error().message);
    const std::string role = argc == 3 ? argv[1] : "";
    const bool listening = role == "listen";
    if (!listening && role != "connect")
        return fail("usage: weft-hello [EAL options --] listen|connect HOST:PORT");

    char text[64] = "Hello from C++";
    auto endpoint =
        listening ? runtime->open_endpoint({.listen = argv[2]}) : runtime->open_endpoint();
    if (!endpoint)
        return fail(endpoint.error().message);
    if (listening) {
        std::cerr << "listening on " << weft::to_string(endpoint->address()) << '\n';
        if (auto posted = endpoint->recv(std::span(text), {.tag = 7}); !posted)
            return fail(posted.error().message);
    } else {
        auto peer = runtime->add_peer(argv[2]); // Sends nothing: it connects on first use.
        if (!peer)
            return fail(peer.error().message);
        if (auto posted = endpoint->send(*peer, std::span(text), {.tag = 7}); !posted)
            return fail(posted.error().message);
    }

    weft::Completion done[1];
    endpoint->wait(done); // poll() would return at once.
    if (!done->ok())
        return fail(runtime->explain(*done));
    if (listening)
        std::cout << std::string(text, done->length).c_str() << '\n';
    auto closed = endpoint->close(); // Waits until what was sent has arrived.
    return closed ? 0 : fail(closed.error().message);
}
