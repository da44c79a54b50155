// SPDX-License-Identifier: BSD-3-Clause
// Two real workers in virtual time, and the steps that an input makes them take. They bring each
// other into the states that random bytes would never reach. Then one of them lies.
#pragma once

#include "network.hpp"
#include "user.hpp"

namespace weft::fuzz {

enum class Medium : std::uint8_t {
    encrypted,
    checksummed,
    verbs,
    mlx5,
    efa,
    plain,
    shm,
    shm_without_cma
};

/// The hosts of one medium. They are opened once, and each scene leaves them as it found them.
class Stage final : public Clock {
public:
    static Stage &of(Medium medium);

    /// Each look takes time, or a call that spins would never end.
    Instant now() const override { return now_ += std::chrono::nanoseconds(100); }
    Duration wall_time() const override { return now_.time_since_epoch(); }
    Duration spin_time() const override { return {}; }
    /// The host that is not `active` runs meanwhile.
    void sleep(std::span<pollfd> descriptors, Instant until) const override;
    void pass(Duration time) const;

    bool has_cards() const { return medium >= Medium::verbs && medium <= Medium::efa; }

    const Medium medium;
    Network network;
    std::array<Host, 2> hosts;
    Party active = victim;

private:
    explicit Stage(Medium chosen);
    void open(Party party);

    mutable Instant now_{std::chrono::seconds(1)};
};

class Scene {
public:
    using Step = void (*)(Scene &scene);

    Scene(Medium medium, Input &from);
    /// Both sides close, and must have nothing left.
    ~Scene();

    void connect();
    /// Until the input ends.
    void play(std::span<const Step> steps);
    /// The same, for steps that must not fail a connection or an operation, or change a message.
    void play_unharmed(std::span<const Step> steps);

    /// Of one of that user's endpoints. Null if it has no connection.
    link::Channel *channel_of(Party party, std::size_t endpoint = 0) const;

    // Steps.

    template <void (User::*call)(Input &)>
    static void by_user(Scene &scene)
    {
        (scene.turn_of(Party(scene.argument_ % 2)).*call)(scene.input);
    }
    template <void (Network::*call)(Input &)>
    static void by_network(Scene &scene)
    {
        (scene.stage.network.*call)(scene.input);
    }
    static void poll_one(Scene &scene);
    static void let_time_pass(Scene &scene);
    /// Leaves the first bulk data of a rendezvous on its way to the victim.
    static void begin_transfer(Scene &scene);
    static void forge_frame(Scene &scene);
    static void forge_notice(Scene &scene);

    Stage &stage;
    Input &input;

private:
    User &turn_of(Party party);
    void poll_both(Duration then);

    std::array<User, 2> users_;
    unsigned argument_ = 0; ///< What the choice of the step has left of its byte.
};

} // namespace weft::fuzz
