// SPDX-License-Identifier: BSD-3-Clause
// What the conformance suite runs on. WEFT_TEST_BED chooses one of those that are registered.
#pragma once

#include <weft/weft.hpp>

#include <chrono>
#include <functional>
#include <string>
#include <vector>

namespace weft::test {

/// The suite puts its nodes on host 0 and host 1. Nodes of one host never talk to each other.
class Bed {
public:
    /// `device` is the --vdev value, such as "weft_shm0".
    Bed(const char *name, std::string device);
    virtual ~Bed() = default;

    /// Starts EAL on first use.
    static Bed &current();

    /// `engine_keys` and `link_keys` are devargs to add, each with a comma in front.
    virtual Runtime attach(int host, const std::string &engine_keys, const std::string &link_keys);
    virtual std::vector<std::string> eal_options() const { return {}; }
    /// Called once, before EAL starts.
    virtual void set_up() {}
    virtual std::string ip(int /*host*/) const { return "127.0.0.1"; }

    /// A simulator has its own time, and moves it on between the rounds of polls.
    virtual std::chrono::nanoseconds now() const
    {
        return std::chrono::steady_clock::now().time_since_epoch();
    }
    virtual void between_polls() {}
    virtual bool runs_in_real_time() const { return true; }

    /// Makes a call that blocks, and polls the other nodes until it returns.
    virtual void wait_beside(const std::function<void()> &call, const std::function<void()> &poll);

    /// Whether nodes may run in other processes, and be killed.
    virtual bool spans_processes() const { return true; }
    /// Whether an arrival makes a descriptor readable. If not, a sleeper looks now and then.
    virtual bool signals_arrivals() const { return true; }
    /// The same for room at a receiver that had none. If not, the sender tries again on a timer.
    virtual bool signals_room() const { return signals_arrivals(); }
    /// Whether a card moves the bytes, in its own time and with no poll.
    virtual bool has_card() const { return false; }
    /// Gives such a card the time to deliver a packet.
    virtual void let_packets_land() {}
    /// Whether it drops packets on purpose.
    virtual bool is_lossy() const { return false; }
    /// How many nodes with a worker of their own one host can have at once.
    virtual std::size_t workers_per_host() const { return 1000; }

    const std::string &name() const { return name_; }
    bool is_local() const { return device_.starts_with("weft_shm"); }
    /// Whether its receivers read large messages, so that grants are not needed.
    virtual bool reads() const { return device_ == "weft_shm0"; }

private:
    std::string name_;
    std::string device_;
};

} // namespace weft::test
