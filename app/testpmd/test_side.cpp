// SPDX-License-Identifier: BSD-3-Clause
#include "test_side.hpp"

namespace testpmd {

weft::Result<TestSide::Collective> TestSide::Collective::prepare(Session &session, const Test &test,
                                                                 Side side)
{
    auto member = std::make_unique<Member>(session);
    WEFT_TRY(member->pair_up(side));
    RoundFunction play = WEFT_TRY(test.mode->prepare(*member, test));
    return Collective{std::move(member), std::move(play)};
}

weft::Result<TestSide> TestSide::prepare(Session &session, const Test &test, Side side)
{
    const auto wrap = [&](auto prepared) -> weft::Result<TestSide> {
        if (!prepared)
            return prepared.error();
        return TestSide(std::move(*prepared), *test.mode, side);
    };
    if (test.op != Op::send && !test.mode->accesses.lead)
        return invalid("the mode {} has only messages; give the operation send", test.mode->name);
    if (test.page != 0 && test.op != Op::write && test.op != Op::read)
        return invalid("only a write or a read has pages; give that operation, or no page size");
    if (test.op == Op::call)
        return wrap(CallLoop::prepare(session, test));
    if (test.mode->prepare)
        return wrap(Collective::prepare(session, test, side));
    return test.op == Op::send ? wrap(MessageLoop::prepare(session, test, side))
                               : wrap(RmaLoop::prepare(session, test));
}

std::size_t TestSide::burst() const
{
    return std::visit([](const auto &operations) { return operations.burst(); }, operations_);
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
    if (const auto *collective = std::get_if<Collective>(&operations_))
        return collective->play(count);
    if (auto *calls = std::get_if<CallLoop>(&operations_))
        return play(mode_->calls, *calls);
    auto *accesses = std::get_if<RmaLoop>(&operations_);
    if (!accesses)
        return play(mode_->messages, std::get<MessageLoop>(operations_));
    accesses->set_remote_key(peers_key);
    return play(mode_->accesses, *accesses);
}

} // namespace testpmd
