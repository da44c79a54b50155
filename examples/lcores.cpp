// SPDX-License-Identifier: BSD-3-Clause
// A server with a worker on each lcore, and a client that asks each of them in turn:
//     weft-lcores -l 0-3 -- serve 127.0.0.1:7400 &
//     weft-lcores ask 127.0.0.1:7400 "some text"
//     weft-lcores stop 127.0.0.1:7400
#include <weft/lcores.hpp>

#include <array>
#include <cctype>
#include <iostream>
#include <mutex>
#include <utility>

namespace {

enum Tag : std::uint64_t { shout, stop };
using Text = std::array<char, 256>;

/// How the worker that is told to stop tells the others.
class Mailboxes {
public:
    void add(weft::Mailbox mailbox)
    {
        const std::scoped_lock lock(mutex_);
        untold_.push_back(mailbox);
        if (stopping_)
            tell();
    }

    void stop_all()
    {
        const std::scoped_lock lock(mutex_);
        stopping_ = true;
        tell();
    }

private:
    void tell()
    {
        for (const weft::Mailbox &mailbox : std::exchange(untold_, {}))
            std::ignore = mailbox.post(nullptr); // Its only post finds room.
    }

    std::mutex mutex_;
    std::vector<weft::Mailbox> untold_;
    bool stopping_ = false;
};

/// Answers with the text in capitals, and with the number of workers as the immediate data.
weft::Result<> serve(weft::Runtime &runtime, weft::Launched &here, Mailboxes &mailboxes)
{
    // It posts no receives: each message is lent in a buffer of Weft's.
    auto endpoint = runtime.open_endpoint({.worker = &here.worker, .lend_limit = sizeof(Text)});
    const auto mailbox = endpoint ? weft::Mailbox::open(*endpoint, 1) : endpoint.error();
    if (!mailbox)
        return mailbox.error();
    mailboxes.add(*mailbox);
    if (here.index == 0)
        std::cerr << "listening on " + weft::to_string(endpoint->address()) + '\n';

    for (weft::Completion room[1];;) {
        const weft::Completion &done = endpoint->wait(room).front();
        if (done.is(WEFT_MAIL))
            return endpoint->close();
        if (!done.ok()) {
            std::cerr << runtime.explain(done) + '\n';
            continue;
        }
        for (std::byte &letter : done.bytes())
            letter = static_cast<std::byte>(std::toupper(std::to_integer<int>(letter)));
        // A client that has gone, or that takes no answers, gets none.
        std::ignore = endpoint->send(
            done.other(), done.bytes(),
            {.tag = here.index, .data = here.count, .flags = WEFT_INJECT | WEFT_QUIET});
        std::ignore = endpoint->discard(done.claimed());
        if (done.tag == stop)
            mailboxes.stop_all();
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
        if (tag == stop)
            break;
        workers = done->data;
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
    if (Mailboxes mailboxes; role == "serve" && argc == 3)
        return weft::launch(*runtime, {.listen = argv[2]},
                            [&](weft::Launched &here) { return serve(*runtime, here, mailboxes); });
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
