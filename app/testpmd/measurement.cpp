// SPDX-License-Identifier: BSD-3-Clause
#include "measurement.hpp"

#include "control.hpp"
#include "exercise.hpp"

namespace testpmd {
namespace {

/// Several short rounds, not one long one: a host that turns busy then costs little time.
constexpr Seconds shortest_round{0.015};
constexpr Seconds measuring_time{0.2};

class Leader {
public:
    Leader(Session &session, Exercise &exercise, const Test &test)
        : session_(session), exercise_(exercise), test_(test), total_{.test = test}
    {
        total_.test.burst = exercise.burst();
    }

    weft::Result<> run_for_count(std::uint64_t count)
    {
        if (const weft::Result<Seconds> warm_up = run_round(count / 10 + 1); !warm_up)
            return warm_up.error();
        return record_round(count);
    }

    weft::Result<> run_for_time()
    {
        // Finding how many messages make a round is the warm-up.
        std::uint64_t count = exercise_.burst();
        for (;; count *= 2) {
            const weft::Result<Seconds> elapsed = run_round(count);
            if (!elapsed)
                return elapsed.error();
            if (*elapsed >= shortest_round)
                break;
        }
        while (total_.elapsed < measuring_time) {
            const Seconds before = total_.elapsed;
            if (weft::Result<> recorded = record_round(count); !recorded)
                return recorded;
            // A stall may have ended the warm-up early.
            if (total_.elapsed - before < shortest_round / 2)
                count *= 2;
        }
        return {};
    }

    const Measurement &total() const { return total_; }

private:
    weft::Result<> record_round(std::uint64_t count)
    {
        const weft::Result<Seconds> elapsed = run_round(count);
        if (!elapsed)
            return elapsed.error();
        const Work work = test_.mode->work(total_.test, count);
        total_.count += count;
        total_.work.messages += work.messages;
        total_.work.steps += work.steps;
        total_.elapsed += *elapsed;
        return {};
    }

    weft::Result<Seconds> run_round(std::uint64_t count)
    {
        if (auto sent = session_.send_control(encode_order(Round{test_, count, exercise_.key()}));
            !sent)
            return sent.error();
        const Answer key = await_answer();
        if (!key)
            return key.error();

        const auto start = std::chrono::steady_clock::now();
        const weft::Result<std::uint64_t> ours = exercise_.run(count, weft::Key{*key});
        const Seconds elapsed = std::chrono::steady_clock::now() - start;

        const Answer theirs = ours ? await_answer() : ours.error();
        if (!theirs)
            return theirs.error();
        total_.errors += *ours + *theirs;
        return elapsed;
    }

    Answer await_answer()
    {
        const weft::Result<std::string_view> message = session_.receive_control();
        return message ? decode_answer(*message) : message.error();
    }

    Session &session_;
    Exercise &exercise_;
    Test test_;
    Measurement total_;
};

} // namespace

weft::Result<Measurement> measure(Session &session, const Test &test,
                                  std::optional<std::uint64_t> count)
{
    weft::Result<Exercise> exercise = Exercise::prepare(session, test, Side::connector);
    if (!exercise)
        return exercise.error();
    Leader leader(session, *exercise, test);
    if (auto ran = count ? leader.run_for_count(*count) : leader.run_for_time(); !ran)
        return ran.error();

    const weft::Result<weft::Path> path = session.endpoint().path(session.peer());
    if (!path)
        return path.error();
    Measurement measurement = leader.total();
    measurement.driver = path->driver;
    return measurement;
}

} // namespace testpmd
