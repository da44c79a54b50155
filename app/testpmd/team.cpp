// SPDX-License-Identifier: BSD-3-Clause
#include "team.hpp"

#include "interrupt.hpp"
#include "payload.hpp"

namespace testpmd {

weft::Result<> Member::assemble(std::span<const std::string> others)
{
    addresses_ = {endpoint_.address()};
    for (const std::string &text : others)
        addresses_.push_back(WEFT_TRY(weft::parse_address(text)));
    WEFT_TRY(open_group());
    for (std::size_t rank = 1; rank < peers_.size(); ++rank)
        WEFT_TRY(finish(endpoint_.send(peers_[rank], std::span(addresses_), {.tag = control_tag})));
    return {};
}

weft::Result<> Member::join(std::size_t size)
{
    addresses_.resize(size);
    const weft::Posted posted = endpoint_.recv(std::span(addresses_), {.tag = control_tag});
    if (!posted)
        return posted.error();
    // Asleep: the others need the cores to start.
    weft::Completion done;
    endpoint_.wait({&done, 1});
    return done.ok() ? open_group() : failure_of(done);
}

weft::Result<> Member::pair_up(Side side)
{
    addresses_ = {endpoint_.address(), WEFT_TRY(session_.runtime().address_of(session_.peer()))};
    if (side == Side::listener)
        std::ranges::reverse(addresses_);
    return open_group();
}

weft::Result<> Member::adopt(weft::Group group, std::span<const weft::Peer> peers)
{
    peers_.assign(peers.begin(), peers.end());
    group_ = std::move(group);
    const auto host_of = [](const std::string &text) { return text.substr(0, text.rfind(':')); };
    const std::string own_host = host_of(address());
    std::size_t &here = local_members_.emplace(0);
    for (const weft::Peer each : peers_) {
        const weft_address other = WEFT_TRY(session_.runtime().address_of(each));
        here += host_of(weft::to_string(other)) == own_host ? 1 : 0;
    }
    return {};
}

weft::Result<> Member::open_group()
{
    for (const weft_address &address : addresses_)
        peers_.push_back(WEFT_TRY(session_.runtime().add_peer(address)));
    group_ = WEFT_TRY(weft::Group::open(endpoint_, peers_));
    return {};
}

weft::Result<> Member::run(const Options &options)
{
    const auto start_test = [&](const Test &test) { return start(test, options); };
    WEFT_TRY(sweep(options, start_test, group().rank() == 0));
    group_.reset();
    return errors_ > 0 ? payload_error(errors_) : endpoint_.close();
}

weft::Result<Run> Member::start(const Test &test, const Options &options)
{
    const RoundFunction part = WEFT_TRY(test.mode->prepare(*this, test));
    WEFT_TRY(finish(group().barrier()));
    // Now, for at the end of the last round the others leave. The highest ranks are the likeliest
    // to be on another host.
    std::string driver = "self";
    for (std::size_t rank = peers_.size(); rank > 0 && driver == "self"; --rank)
        if (const weft::Result<weft::Path> path = endpoint_.path(peers_[rank - 1]))
            driver = path->driver;
    return Run(test, driver, options,
               [this, part](std::uint64_t count) { return play(part, count); });
}

/// All get the same result, with the slowest member's time, so all choose the same next round.
weft::Result<RoundResult> Member::play(const RoundFunction &part, std::uint64_t count)
{
    WEFT_TRY(finish(group().barrier()));
    const auto start = std::chrono::steady_clock::now();
    const std::uint64_t wrong = WEFT_TRY(part(count));
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;

    tally_ = {static_cast<std::uint64_t>(elapsed.count()), interrupted(), wrong};
    const std::span tally(tally_);
    WEFT_TRY(finish(group().allreduce(WEFT_OP_MAX, tally.first(2), tally.first(2))));
    WEFT_TRY(finish(group().allreduce(WEFT_OP_SUM, tally.last(1), tally.last(1))));
    errors_ += tally_[2];
    return RoundResult{.elapsed = std::chrono::nanoseconds(tally_[0]),
                       .errors = tally_[2],
                       .interrupted = tally_[1] != 0};
}

weft::Result<std::span<std::byte>> Member::allocate(std::size_t length, const Test &test)
{
    return session_.allocate(length, test.pool, local_members_.value_or(test.procs));
}

weft::Result<> Member::finish(weft::Posted posted)
{
    if (!posted)
        return posted.error();
    weft::Completion done;
    // Members that have finished leave. One that is still needed fails the operation.
    while (endpoint_.poll({&done, 1}).empty() || done.is(WEFT_PEER_EVENT)) {
    }
    return done.ok() ? weft::Result<>() : failure_of(done);
}

} // namespace testpmd
