// SPDX-License-Identifier: BSD-3-Clause
#include "job/member.hpp"

#include "coll/group.hpp"
#include "core/call.hpp"
#include "job/bootstrap.hpp"

#include <bit>

namespace weft::job {
namespace {

using namespace std::chrono_literals;

/// No rank sends a message of the program's before all have received this one.
constexpr std::uint64_t addresses_tag = 0x31626f6a'00000000;

} // namespace

std::uint32_t parent_of(std::uint32_t rank) { return rank - std::bit_floor(rank); }

Member::~Member()
{
    if (!endpoint_)
        return;
    // The join has failed. The other ranks get a moment to finish connecting and to hear of that,
    // but the close must not linger for those that cannot be reached.
    constexpr int notice_ms = 100;
    group_.reset();
    weft_completion ignored;
    weft_wait(weft_endpoint_cq(endpoint_.get()), &ignored, 1, notice_ms);
    core::guarded(endpoint_.get(), [this] {
        core::ConnectionSet &connections = core::unwrap(endpoint_.get()).connections;
        for (const proto::Connection &connection : connections)
            connections.drop(connection.peer);
        return WEFT_OK;
    });
    // A parent that is stopped in the middle of its copy writes to the list when it runs again.
    if (weft_endpoint_close(endpoint_.release()) == WEFT_ERR_BUSY)
        std::ignore = new (std::nothrow) std::vector(std::move(addresses_));
} // NOLINT(clang-analyzer-cplusplus.NewDeleteLeaks)

Result<> Member::open(Place place, bool is_one_host, std::span<const std::byte> launchers_key)
{
    place_ = place;
    addresses_.resize(place.size);

    weft_worker_options worker{};
    worker.size = sizeof worker;
    worker.listen = options_.listen || is_one_host ? options_.listen : "[::]:0";
    worker.flags = options_.flags & core::Worker::all_flags;
    if (!core::unwrap(runtime_).settings.job_key.is_set()) {
        worker.job_key = launchers_key.data();
        worker.job_key_length = launchers_key.size();
    }
    WEFT_TRY(open_into(worker_, weft_worker_open, runtime_, &worker));
    WEFT_TRY(open_into(barrier_queue_, weft_cq_open, worker_.get()));

    weft_endpoint_options endpoint{};
    endpoint.size = sizeof endpoint;
    endpoint.worker = worker_.get();
    endpoint.flags = options_.flags & ~core::Worker::all_flags;
    endpoint.context = options_.context;
    WEFT_TRY(open_into(endpoint_, weft_endpoint_open, runtime_, &endpoint));
    addresses_[place.rank] = address();
    return {};
}

weft_address Member::address() const
{
    weft_address own;
    weft_endpoint_address(endpoint_.get(), &own);
    return own;
}

Result<weft_completion> Member::complete(Status posted, weft_cq *queue, std::string_view purpose)
{
    const auto failure = [&](Status status, const char *cause) {
        const std::optional<std::size_t> silent = find_silent_rank();
        return make_error(status, "rank {} cannot {}{}: {}", place_.rank, purpose,
                          silent ? fmt::format(" while rank {} is silent", *silent) : "", cause);
    };
    if (posted < 0)
        return failure(posted, weft_last_error());
    // All ranks have come by now. A connection that fails must have the time to say why.
    const Duration connecting = core::unwrap(runtime_).settings.connect_timeout;
    const Instant until = std::max(waiter_.deadline, Waiter::now() + 2 * connecting);
    for (;;) {
        const Waiter::Event done = WEFT_TRY(waiter_.next(queue, until));
        if (!done)
            return failure(WEFT_ERR_UNREACHABLE,
                           "the time ran out after all ranks had come; see whether one is stopped");
        if ((done->flags & WEFT_PEER_EVENT) != 0)
            continue;
        if (done->status != WEFT_OK)
            return failure(done->status, weft_explain(runtime_, &*done));
        return *done;
    }
}

std::optional<std::size_t> Member::find_silent_rank() const
{
    // A rank that only waits for another has answered a probe by then.
    constexpr Duration long_silence = 1s;
    core::Endpoint &endpoint = core::unwrap(endpoint_.get());
    const core::WorkerGuard guard(endpoint.worker);
    for (std::size_t rank = 0; rank < peers_.size(); ++rank)
        if (const proto::Connection *connection = endpoint.connections.find(PeerId{peers_[rank]});
            connection && connection->channel->silent_for() >= long_silence)
            return rank;
    return std::nullopt;
}

bool Member::is_all_acknowledged() const
{
    core::Endpoint &endpoint = core::unwrap(endpoint_.get());
    const core::WorkerGuard guard(endpoint.worker);
    for (const proto::Connection &connection : endpoint.connections)
        if (!connection.failed() && !connection.channel->delivered())
            return false;
    return true;
}

Result<> Member::await_acknowledgements() const
{
    // Only a poll sends a lost packet again, or a delayed acknowledgement, and the program may not
    // poll for long. A rank that has returned already may never answer, so the wait has a limit.
    WEFT_TRY(waiter_.wait(Waiter::now() + 1s, [this](Duration /*longest*/) {
        weft_completion none;
        weft_wait(barrier_queue_.get(), &none, 1, 1);
        return is_all_acknowledged();
    }));
    return {};
}

Result<> Member::receive_addresses(const weft_address &parent)
{
    weft_recv_op op{};
    op.buffer = addresses_.data();
    op.length = std::span(addresses_).size_bytes();
    op.peer = WEFT_TRY(add_peer_to(runtime_, parent));
    op.tag = addresses_tag;
    const std::string purpose = fmt::format("hear from rank {}", parent_of(place_.rank));
    weft_cq *queue = weft_endpoint_cq(endpoint_.get());
    if (WEFT_TRY(complete(weft_recv(endpoint_.get(), &op), queue, purpose)).length != op.length)
        return make_error(WEFT_ERR_PROTOCOL, "rank {} sent too few addresses; run one release",
                          parent_of(place_.rank));
    return {};
}

Result<> Member::send_addresses()
{
    // The nearest child has the largest subtree.
    for (std::uint32_t distance = std::bit_ceil(place_.rank + 1);
         distance < place_.size - place_.rank; distance *= 2) {
        const std::uint32_t child = place_.rank + distance;
        weft_send_op op{};
        op.buffer = addresses_.data();
        op.length = std::span(addresses_).size_bytes();
        op.peer = WEFT_TRY(add_peer_to(runtime_, addresses_[child]));
        op.tag = addresses_tag;
        const std::string purpose = fmt::format("reach rank {}", child);
        WEFT_TRY(
            complete(weft_send(endpoint_.get(), &op), weft_endpoint_cq(endpoint_.get()), purpose));
    }
    return {};
}

Result<weft_job> Member::finish()
{
    job_log.info("rank {} has all addresses", place_.rank);
    peers_.reserve(addresses_.size());
    for (const weft_address &each : addresses_)
        peers_.push_back(WEFT_TRY(add_peer_to(runtime_, each)));
    const weft_group_options members = {sizeof members, peers_.data(), peers_.size(),
                                        WEFT_JOB_GROUP};
    WEFT_TRY(open_into(group_, weft_group_open, endpoint_.get(), &members));

    // It has a queue of its own, since ranks that finish first may cause the caller's completions.
    weft_collective_op barrier{};
    barrier.kind = WEFT_BARRIER;
    barrier.cq = barrier_queue_.get();
    WEFT_TRY(complete(weft_collective(group_.get(), &barrier), barrier.cq, "form the job's group"));
    WEFT_TRY(await_acknowledgements());
    barrier_queue_.reset();

    // weft_endpoint_open could not have given a worker of its own the launcher's key.
    core::Endpoint &endpoint = core::unwrap(endpoint_.get());
    const core::WorkerGuard guard(endpoint.worker);
    endpoint.adopt_worker(std::unique_ptr<core::Worker>(&core::unwrap(worker_.release())));
    const std::span<const PeerId> listed = reinterpret_cast<coll::Group *>(group_.get())->members();
    return weft_job{.size = sizeof(weft_job),
                    .endpoint = endpoint_.release(),
                    .group = group_.release(),
                    .rank = place_.rank,
                    .member_count = place_.size,
                    .members = reinterpret_cast<const weft_peer *>(listed.data())};
}

} // namespace weft::job
