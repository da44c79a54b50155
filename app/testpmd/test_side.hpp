// SPDX-License-Identifier: BSD-3-Clause
// One side of one test: its operations, of any kind, and its part in the mode.
#pragma once

#include "accesses.hpp"
#include "calls.hpp"
#include "mode.hpp"
#include "team.hpp"
#include "traffic.hpp"

#include <variant>

namespace testpmd {

class TestSide {
public:
    static weft::Result<TestSide> prepare(Session &session, const Test &test, Side side);

    std::size_t burst() const;
    /// Of this side's region, if it has one.
    weft::Key key() const;

    /// Plays one round. Returns how many operations brought wrong bytes.
    weft::Result<std::uint64_t> run(std::uint64_t count, weft::Key peers_key,
                                    Histogram *trips = nullptr);

private:
    struct Collective {
        static weft::Result<Collective> prepare(Session &session, const Test &test, Side side);
        static std::size_t burst() { return 1; }

        std::unique_ptr<Member> member; ///< `play` points to it.
        RoundFunction play;
    };
    using Operations = std::variant<MessageLoop, RmaLoop, CallLoop, Collective>;

    TestSide(Operations operations, const Mode &mode, Side side)
        : operations_(std::move(operations)), mode_(&mode), side_(side)
    {
    }

    Operations operations_;
    const Mode *mode_;
    Side side_;
};

} // namespace testpmd
