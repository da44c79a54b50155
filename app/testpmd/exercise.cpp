// SPDX-License-Identifier: BSD-3-Clause
#include "exercise.hpp"

namespace testpmd {

weft::Result<TestSide> TestSide::prepare(Session &session, const Test &test, Side side)
{
    const auto wrap = [&](auto prepared) -> weft::Result<TestSide> {
        if (!prepared)
            return prepared.error();
        return TestSide(std::move(*prepared), *test.mode, side);
    };
    return test.op == Op::send ? wrap(MessageLoop::prepare(session, test, side))
                               : wrap(RmaLoop::prepare(session, test));
}

std::size_t TestSide::burst() const
{
    return std::visit([](const Window &window) { return window.burst(); }, operations_);
}

weft::Key TestSide::key() const
{
    const auto *accesses = std::get_if<RmaLoop>(&operations_);
    return accesses ? accesses->key() : weft::Key{};
}

weft::Result<std::uint64_t> TestSide::run(std::uint64_t count, weft::Key peers_key,
                                          Histogram *trips)
{
    const auto play = [&](const auto &parts, auto &operations) -> weft::Result<std::uint64_t> {
        if (!(side_ == Side::connector ? parts.lead(operations, count, trips)
                                       : parts.follow(operations, count)))
            return operations.failure();
        return operations.take_errors();
    };
    auto *accesses = std::get_if<RmaLoop>(&operations_);
    if (!accesses)
        return play(mode_->messages, std::get<MessageLoop>(operations_));
    accesses->set_remote_key(peers_key);
    return play(mode_->accesses, *accesses);
}

} // namespace testpmd
