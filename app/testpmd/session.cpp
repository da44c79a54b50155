// SPDX-License-Identifier: BSD-3-Clause
#include "session.hpp"

#include "text.hpp"

#include <utility>

namespace testpmd {
namespace {

char idle_context;

/// The longest message is a host's description for --check.
constexpr std::size_t inbox_size = 256 * kibi;

} // namespace

weft::Result<weft::Runtime> start_runtime(std::vector<char *> eal)
{
    char dashes[] = "--";
    eal.insert(eal.end(), {dashes, nullptr});
    int argc = static_cast<int>(eal.size() - 1);
    char **argv = eal.data();
    return weft::Runtime::start(argc, argv);
}

Session::Session(weft::Runtime &runtime, weft::Endpoint endpoint, weft::Peer peer)
    : runtime_(&runtime), peer_(peer), inbox_(inbox_size), endpoint_(std::move(endpoint))
{
}

weft::Result<Session> Session::listen(weft::Runtime &runtime, const std::string &address,
                                      std::uint64_t flags)
{
    return Session(runtime, WEFT_TRY(runtime.open_endpoint({.listen = address, .flags = flags})),
                   weft::Peer::any);
}

weft::Result<Session> Session::connect(weft::Runtime &runtime, const std::string &address,
                                       std::uint64_t flags)
{
    const weft::Peer peer = WEFT_TRY(runtime.add_peer(address));
    return Session(runtime, WEFT_TRY(runtime.open_endpoint({.flags = flags})), peer);
}

weft::Result<> Session::post(auto attempt)
{
    for (;;) {
        const weft::Posted posted = attempt();
        if (!posted.again())
            return posted ? weft::Result<>() : posted.error();
        endpoint_.poll({});
    }
}

weft::Result<> Session::send_control(std::string_view message)
{
    return post([&] {
        return endpoint_.send(peer_, std::span(message),
                              {.tag = control_tag, .flags = WEFT_INJECT | WEFT_QUIET});
    });
}

weft::Result<> Session::deliver_control(std::string_view message)
{
    const weft::SendOptions options = {.tag = control_tag, .flags = WEFT_ARRIVED};
    WEFT_TRY(post([&] { return endpoint_.send(peer_, std::span(message), options); }));
    weft::Completion done;
    endpoint_.wait({&done, 1});
    return done.ok() ? weft::Result<>() : failure_of(done);
}

weft::Result<Session::ControlMessage> Session::poll_control(std::chrono::milliseconds timeout)
{
    const auto expect = [&] {
        return endpoint_.recv(std::span(inbox_), {.from = peer_, .tag = control_tag});
    };
    if (!std::exchange(inbox_posted_, true))
        WEFT_TRY(post(expect));

    // Between rounds nothing else can succeed, so the next completion is this one or a failure.
    weft::Completion done;
    if ((timeout.count() > 0 ? endpoint_.wait({&done, 1}, timeout) : endpoint_.poll({&done, 1}))
            .empty())
        return ControlMessage();
    inbox_posted_ = false;
    if (!done.ok())
        return failure_of(done);
    peer_ = done.other();
    return ControlMessage({inbox_.data(), done.length});
}

weft::Result<> Session::set_depth(std::uint64_t depth)
{
    for (; depth_ > depth && endpoint_.cancel(&idle_context); --depth_) {
        weft::Completion done;
        endpoint_.wait({&done, 1});
        if (done.status != WEFT_ERR_CANCELED)
            return failure_of(done);
    }
    for (; depth_ < depth; ++depth_) {
        const weft::RecvOptions idle = {
            .from = peer_, .tag = first_idle_tag + idle_tags_++, .context = &idle_context};
        WEFT_TRY(post([&] { return endpoint_.recv(std::span<char>(), idle); }));
    }
    return {};
}

weft::Result<std::span<std::byte>> Session::allocate(std::size_t length, bool pool,
                                                     std::size_t processes)
{
    region_.reset();
    memory_ = {};
    memory_ = WEFT_TRY(Memory::allocate(*runtime_, length, pool, processes));
    return memory_.bytes();
}

weft::Result<weft::Key> Session::expose(std::span<std::byte> memory)
{
    return region_.emplace(WEFT_TRY(endpoint_.open_region(memory))).key();
}

weft::Result<> Session::close()
{
    region_.reset();
    return endpoint_.close();
}

weft::Error Session::failure_of(const weft::Completion &completion) const
{
    return {completion.status, runtime_->explain(completion)};
}

} // namespace testpmd
