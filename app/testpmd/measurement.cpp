// SPDX-License-Identifier: BSD-3-Clause
#include "measurement.hpp"

#include "control.hpp"
#include "exercise.hpp"

namespace testpmd {
namespace {

/// Several short rounds, not one long one: a host that turns busy then costs little time.
constexpr Seconds shortest_round{0.015};
constexpr Seconds measuring_time{0.2};

weft::Result<> record_round(Measurement &total, std::uint64_t count, const Player &play)
{
    const weft::Result<Seconds> elapsed = play(count);
    if (!elapsed)
        return elapsed.error();
    const Work work = total.test.mode->work(total.test, count);
    total.count += count;
    total.work.messages += work.messages;
    total.work.steps += work.steps;
    total.elapsed += *elapsed;
    return {};
}

weft::Result<> run_for_time(Measurement &total, const Player &play)
{
    // Finding how many messages make a round is the warm-up.
    std::uint64_t count = total.test.burst;
    for (;; count *= 2) {
        const weft::Result<Seconds> elapsed = play(count);
        if (!elapsed)
            return elapsed.error();
        if (*elapsed >= shortest_round)
            break;
    }
    while (total.elapsed < measuring_time) {
        const Seconds before = total.elapsed;
        if (weft::Result<> recorded = record_round(total, count, play); !recorded)
            return recorded;
        // A stall may have ended the warm-up early.
        if (total.elapsed - before < shortest_round / 2)
            count *= 2;
    }
    return {};
}

Answer await_answer(Session &session)
{
    const weft::Result<std::string_view> message = session.receive_control();
    return message ? decode_answer(*message) : message.error();
}

weft::Result<Seconds> lead_round(Session &session, Exercise &exercise, const Round &round,
                                 std::uint64_t &errors)
{
    if (auto sent = session.send_control(encode_order(round)); !sent)
        return sent.error();
    const Answer key = await_answer(session);
    if (!key)
        return key.error();

    const auto start = std::chrono::steady_clock::now();
    const weft::Result<std::uint64_t> ours = exercise.run(round.count, weft::Key{*key});
    const Seconds elapsed = std::chrono::steady_clock::now() - start;

    const Answer theirs = ours ? await_answer(session) : ours.error();
    if (!theirs)
        return theirs.error();
    errors += *ours + *theirs;
    return elapsed;
}

} // namespace

weft::Result<> run_rounds(Measurement &total, std::optional<std::uint64_t> count,
                          const Player &play)
{
    if (!count)
        return run_for_time(total, play);
    const weft::Result<Seconds> warm_up = play(*count / 10 + 1);
    return warm_up ? record_round(total, *count, play) : warm_up.error();
}

weft::Result<Measurement> measure(Session &session, const Test &test,
                                  std::optional<std::uint64_t> count)
{
    weft::Result<Exercise> exercise = Exercise::prepare(session, test, Side::connector);
    if (!exercise)
        return exercise.error();
    Measurement total{.test = test};
    total.test.burst = exercise->burst();
    const auto play = [&](std::uint64_t operations) {
        return lead_round(session, *exercise, {test, operations, exercise->key()}, total.errors);
    };
    if (const weft::Result<> ran = run_rounds(total, count, play); !ran)
        return ran.error();

    const weft::Result<weft::Path> path = session.endpoint().path(session.peer());
    if (!path)
        return path.error();
    total.driver = path->driver;
    return total;
}

} // namespace testpmd
