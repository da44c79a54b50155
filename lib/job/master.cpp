// SPDX-License-Identifier: BSD-3-Clause
// Joining at the master address. Each rank registers with rank 0, and is told its parent in a tree.
// The list of all addresses then travels down that tree, so no rank sends it more than log n times.
#include "core/call.hpp"
#include "job/coordinator.hpp"
#include "job/join.hpp"
#include "wire/address.hpp"

namespace weft::job {
namespace {

using namespace std::chrono_literals;

constexpr Duration retry_interval = 200ms;
/// How long a rank 0 that listens takes to accept a connection, at most.
constexpr Duration accept_time = 1s;

Error cannot_listen(const Error &cause)
{
    return make_error(cause.status, "rank 0 cannot listen on the job's MASTER_PORT: {}",
                      cause.message);
}

/// Whether the address would be right with an IP address in place of its host's name.
bool lacks_only_its_host(const std::string &address)
{
    const std::size_t name_end = address.find_first_of(":%");
    return name_end != 0 && name_end != std::string::npos &&
           resolve_address("127.0.0.1" + address.substr(name_end));
}

/// Its attempts give WEFT_AGAIN if another one may succeed.
class Meeting {
public:
    Meeting(weft_runtime *runtime, const Launch &launch, const Waiter &waiter)
        : runtime_(runtime), launch_(launch), waiter_(waiter)
    {
    }

    Result<> resolve();
    /// For rank 0. Returns all ranks' addresses.
    Result<std::vector<weft_address>> lead(const weft_address &own);
    /// For the others. Returns the address of the rank's parent.
    Result<weft_address> follow(const weft_address &own);

private:
    Registration registration(const weft_address &own) const;
    Result<weft_address> try_to_register(const weft_address &own, Duration patience);
    Result<weft_address> read_answer(const weft_completion &done, Bytes answer);
    /// `port_taken` says why this process could not listen, or is null.
    Result<> look_for_other_rank_0(const weft_address &own, const Error *port_taken);
    std::string hint() const;
    Error silence() const;

    weft_runtime *runtime_;
    const Launch &launch_;
    const Waiter &waiter_;
    Address master_;
    bool has_met_other_job_ = false; ///< In the last attempt.
};

Result<> Meeting::resolve()
{
    // A container's name may appear a little after the others have started.
    const Duration patience = core::unwrap(runtime_).settings.connect_timeout;
    const Instant until = std::min(waiter_.deadline, Waiter::now() + patience);
    Result<Address> found = resolve_address(launch_.master);
    while (!found && lacks_only_its_host(launch_.master) && Waiter::now() < until) {
        job_log.info("waiting for the master's name in {} to resolve", quote(launch_.master));
        WEFT_TRY(waiter_.pause(500ms));
        found = resolve_address(launch_.master);
    }
    if (!found)
        return make_error(found.error().status, "the job's master address is wrong: {}",
                          found.error().message);
    if (found->port == 0 || found->context != EndpointIndex{})
        return make_error(WEFT_ERR_INVALID,
                          "the job's master address cannot be {}; give a port from 1 to 65535, "
                          "and nothing after it",
                          quote(launch_.master));
    master_ = *found;
    return {};
}

Registration Meeting::registration(const weft_address &own) const
{
    const Duration left = std::max(waiter_.deadline - Waiter::now(), Duration{});
    return {launch_.place, static_cast<std::uint64_t>(left / 1ms),
            JobKey("weft job name").derive(launch_.name), own};
}

std::string Meeting::hint() const
{
    if (!master_.host.known())
        return fmt::format("start every rank, and check MASTER_ADDR: {} is not an address of rank "
                           "0's host",
                           to_string(master_.ip));
    if (launch_.is_one_host)
        return "start every rank on this host, or give a MASTER_ADDR that other hosts reach";
    return fmt::format("start every rank, give all hosts the same job key, and let UDP port {} "
                       "through",
                       master_.port);
}

Error Meeting::silence() const
{
    if (has_met_other_job_)
        return make_error(WEFT_ERR_ADDRESS_IN_USE,
                          "a job of another name is meeting at {}; give each job its own "
                          "MASTER_PORT, and all ranks of one the same WEFT_JOB_NAME",
                          quote(launch_.master));
    return make_error(WEFT_ERR_UNREACHABLE,
                      "rank 0 did not answer at {} within {}; start it, and check MASTER_ADDR, "
                      "MASTER_PORT and that no other process has rank {}",
                      quote(launch_.master), to_string(waiter_.timeout), launch_.place.rank);
}

Result<weft_address> Meeting::try_to_register(const weft_address &own, Duration patience)
{
    Registration said{};
    std::array<std::byte, longest_answer> answer;
    Bootstrap bootstrap = WEFT_TRY(Bootstrap::dial(runtime_, master_, patience));
    const weft_peer master = WEFT_TRY(add_peer_to(bootstrap.runtime(), wire::encode(master_)));
    // The registration says how much time is left, so it is written only once rank 0 is there.
    WEFT_TRY(bootstrap.send(master, BootstrapTag::ping));
    for (bool has_registered = false;;) {
        const Instant until = waiter_.deadline + (has_registered ? answer_time : Duration{});
        const Waiter::Event done = WEFT_TRY(waiter_.next(bootstrap.queue(), until));
        if (!done)
            return Error{WEFT_AGAIN, {}};
        if (done->status == WEFT_ERR_REJECTED || done->status == WEFT_ERR_RESOURCE)
            return make_error(done->status, "rank {} cannot join the job: {}", launch_.place.rank,
                              weft_explain(bootstrap.runtime(), &*done));
        if ((done->flags & WEFT_RECV) != 0 && done->status == WEFT_OK)
            return read_answer(*done, Bytes(answer).first(done->length));
        // If rank 0 has answered and left, the receive says so.
        if (done->status != WEFT_OK && (!has_registered || (done->flags & WEFT_RECV) != 0)) {
            has_met_other_job_ = false;
            return Error{WEFT_AGAIN, {}};
        }
        if (std::exchange(has_registered, true))
            continue;
        said = registration(own);
        WEFT_TRY(bootstrap.receive(master, BootstrapTag::answer, answer));
        WEFT_TRY(
            bootstrap.send(master, BootstrapTag::registration, std::as_bytes(std::span(&said, 1))));
    }
}

Result<weft_address> Meeting::read_answer(const weft_completion &done, Bytes answer)
{
    const auto is = [&](Status status) { return done.data == static_cast<std::uint64_t>(status); };
    if (is(WEFT_AGAIN) && !has_met_other_job_)
        job_log.info("waiting for another job to leave {}", quote(launch_.master));
    has_met_other_job_ = is(WEFT_AGAIN);
    if (has_met_other_job_)
        return Error{WEFT_AGAIN, {}};
    for (const Status status : {WEFT_ERR_MISMATCH, WEFT_ERR_UNREACHABLE})
        if (is(status))
            return Error{status,
                         escape({reinterpret_cast<const char *>(answer.data()), answer.size()})};
    weft_address parent;
    if (!is(WEFT_OK) || answer.size() != sizeof parent || launch_.place.rank == 0)
        return make_error(WEFT_ERR_PROTOCOL, "the answer from {} is malformed; run one release",
                          quote(launch_.master));
    std::memcpy(&parent, answer.data(), sizeof parent);
    return parent;
}

Result<weft_address> Meeting::follow(const weft_address &own)
{
    do {
        // Only an attempt that fails shows that the other job has left.
        const Duration patience = has_met_other_job_ ? accept_time : waiter_.timeout + answer_time;
        Result<weft_address> parent = try_to_register(own, patience);
        if (parent || parent.error().status != WEFT_AGAIN)
            return parent;
        WEFT_TRY(waiter_.pause(retry_interval));
    } while (Waiter::now() < waiter_.deadline);
    return silence();
}

Result<> Meeting::look_for_other_rank_0(const weft_address &own, const Error *port_taken)
{
    // Another rank 0 of this job refuses us, and so tells all ranks.
    const Result<weft_address> answer = try_to_register(own, accept_time);
    if (answer || answer.error().status == WEFT_AGAIN)
        return {};
    // A listener with another key, or of another user, is just another program.
    const bool is_stranger = port_taken && answer.error().status == WEFT_ERR_REJECTED;
    return is_stranger ? cannot_listen(*port_taken) : answer.error();
}

Result<std::vector<weft_address>> Meeting::lead(const weft_address &own)
{
    // A job that has the port answers, and one that has just ended frees it.
    for (int unanswered = 0;;) {
        Result<Bootstrap> bootstrap =
            Bootstrap::listen(runtime_, master_.port, launch_.is_one_host);
        const bool is_taken = !bootstrap && bootstrap.error().status == WEFT_ERR_ADDRESS_IN_USE;
        if (!bootstrap && (!is_taken || unanswered == 2))
            return cannot_listen(bootstrap.error());
        if (bootstrap) {
            // A master address that is not this host's may be a NAT's, or another rank 0's.
            const Instant alone_until =
                master_.host.known() ? Instant::max() : Waiter::now() + accept_time;
            auto addresses = Coordinator(std::move(*bootstrap), registration(own), waiter_, hint())
                                 .run(alone_until);
            if (addresses || addresses.error().status != WEFT_AGAIN)
                return addresses;
        }
        WEFT_TRY(look_for_other_rank_0(own, is_taken ? &bootstrap.error() : nullptr));
        unanswered = is_taken && !has_met_other_job_ ? unanswered + 1 : 0;
        WEFT_TRY(waiter_.pause(is_taken ? retry_interval : Duration{}));
        if (has_met_other_job_ && Waiter::now() >= waiter_.deadline)
            return silence();
    }
}

} // namespace

Result<weft_job> join_at_master(weft_runtime *runtime, const Launch &launch, const Waiter &waiter,
                                Member &member)
{
    WEFT_TRY(member.open(launch.place, launch.is_one_host));
    if (launch.place.size == 1)
        return member.finish();
    Meeting meeting(runtime, launch, waiter);
    WEFT_TRY(meeting.resolve());
    if (launch.place.rank == 0) {
        member.addresses() = WEFT_TRY(meeting.lead(member.address()));
    } else {
        const weft_address parent = WEFT_TRY(meeting.follow(member.address()));
        WEFT_TRY(member.receive_addresses(parent));
    }
    WEFT_TRY(member.send_addresses());
    return member.finish();
}

} // namespace weft::job
