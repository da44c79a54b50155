// SPDX-License-Identifier: BSD-3-Clause
// A cluster whose machines, faults and traffic are all drawn from a seed.
#pragma once

#include "sim/cluster.hpp"

#include <random>

namespace weft::sim {

class Scenario : public Cluster {
public:
    explicit Scenario(std::uint64_t seed);

    /// Plans messages from now on, and returns a time by which all are due. A receive between
    /// `fragile` and another machine names its peer, since it could not fail otherwise.
    Instant plan_traffic(const Machine *fragile = nullptr);

    /// Cuts a machine off, one way or both.
    void partition(const Machine &machine, Instant from, Instant until);

    /// From `least` to `most`, evenly.
    std::size_t between(std::size_t least, std::size_t most);
    Instant between(Instant earliest, Instant latest);
    bool one_in(std::size_t cases) { return between(1, cases) == 1; }
    auto &pick(auto &choices) { return choices[between(0, std::size(choices) - 1)]; }

    Duration peer_timeout;
    Duration connect_timeout = 3s;

private:
    template <typename T>
    T one_of(std::initializer_list<T> choices)
    {
        return choices.begin()[between(0, choices.size() - 1)];
    }

    void draw_faults();
    RuntimeOptions draw_options();
    std::size_t draw_length(std::size_t longest);
    Plan draw_message(Node &from, Node &to, std::size_t longest);

    std::mt19937_64 random_;
};

} // namespace weft::sim
