// SPDX-License-Identifier: BSD-3-Clause
// Decides which of a connection's paths work, and follows the peer to a new address. A path is
// blamed only while another one answers: a peer that is silent on all of them may just be busy.
#pragma once

#include "net/transmitter.hpp"

namespace weft::net {

class PathMonitor {
public:
    PathMonitor(Session &session, Transmitter &transmitter)
        : session_(session), transmitter_(transmitter)
    {
    }

    /// Starts to use a path that is new, or was not in use. It carries data once it has answered.
    void open(Path &path, const FourTuple &tuple, std::size_t longest, Instant now);
    void retire(Path &path, Instant now);
    /// Asks the path for an echo.
    void check(Path &path, Instant now);
    /// Asks every path that is in use for an answer.
    void ask_all(Instant now);
    /// Tells the peer where this side listens, unless it knows.
    void announce_ips(Instant now);

    /// The newest packet of the path has come from there, which is not its address.
    void on_other_address(Path &path, const FourTuple &from, Instant now);
    void on_check(Path &path, const wire::PathCheck &check, const FourTuple &from, Instant now);
    void on_echo(Path &path, const wire::PathCheck &echo, Instant now);
    /// After a receipt, on a connection with several paths.
    void on_receipt(Path &path, Instant now);
    /// Its probe timeout has expired.
    void on_overdue(Path &path, Instant now);
    /// Called about ten times a second. An idle connection checks none of its paths.
    void review(bool is_active, Instant now);

    std::uint32_t announced_version = 0; ///< As PortSet::ip_version, which the peer has.

private:
    void set_state(Path &path, PathState state, Instant now);
    void take_description(Path &path, const wire::PathCheck &peers, Instant now);
    void finish_move(Path &path, const FourTuple &to, const wire::PathCheck &peers, Instant now);
    void continue_trial(Path &path, Instant now);
    void bring_up(Path &path, Instant now);
    /// Another path that has answered since then, one that is up if there is any. Null if none has.
    Path *witness(const Path &against, Instant since) const;
    void suspend(Path &path, Path &successor, Instant now);
    void check_if_due(Path &path, Instant now);
    void check_again(Path &path, Instant now);
    void warn_of_loss(const Path &path) const;

    Session &session_;
    Transmitter &transmitter_;
};

/// For reports.
const char *name_of(PathState state);
Address local_end(const PortSet &ports, const Path &path);
Address remote_end(const Path &path);

} // namespace weft::net
