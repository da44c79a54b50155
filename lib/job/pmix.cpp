// SPDX-License-Identifier: BSD-3-Clause
// Joining under mpirun and srun. The launcher carries a job key, and then the ranks' addresses.
#include "job/join.hpp"

#ifdef WEFT_WITHOUT_PMIX

namespace weft::job {

Result<weft_job> join_through_pmix(const Waiter & /*waiter*/, Member & /*member*/)
{
    return Error{WEFT_ERR_INVALID,
                 "the launcher uses PMIx, but Weft was built without it; install libpmix-dev and "
                 "build again, or set RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT"};
}

} // namespace weft::job

#else

#include "runtime/random.hpp"
#include "runtime/text.hpp"

#include <dlfcn.h>
#include <pmix.h>
#include <unistd.h>

#include <cstring>
#include <future>
#include <mutex>

namespace weft::job {
namespace {

/// It is loaded only now, so that other programs do not need it, and MPI's copy is shared.
struct PmixLibrary {
    static Result<PmixLibrary> load()
    {
        void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_NODELETE);
        const auto find = [&]<typename Function>(Function *&function, const char *name) {
            function = reinterpret_cast<Function *>(dlsym(library, name));
            return function != nullptr;
        };
        if (PmixLibrary calls{};
            library && find(calls.init, "PMIx_Init") && find(calls.finalize, "PMIx_Finalize") &&
            find(calls.put, "PMIx_Put") && find(calls.commit, "PMIx_Commit") &&
            find(calls.fence, "PMIx_Fence_nb") && find(calls.get, "PMIx_Get_nb") &&
            find(calls.describe, "PMIx_Error_string"))
            return calls;
        return make_error(WEFT_ERR_RESOURCE,
                          "the launcher uses PMIx, whose library does not load: {}; install "
                          "libpmix2, or add the launcher's folder of libraries to LD_LIBRARY_PATH",
                          dlerror());
    }

    Result<> check(pmix_status_t status, const char *action) const
    {
        if (status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED)
            return {};
        return make_error(WEFT_ERR_UNREACHABLE,
                          "cannot {} through PMIx: {}; see whether the launcher and all ranks "
                          "still run, and whether libpmix.so.2 is the launcher's",
                          action, describe(status));
    }

    decltype(&PMIx_Init) init;
    decltype(&PMIx_Finalize) finalize;
    decltype(&PMIx_Put) put;
    decltype(&PMIx_Commit) commit;
    decltype(&PMIx_Fence_nb) fence;
    decltype(&PMIx_Get_nb) get;
    decltype(&PMIx_Error_string) describe;
};

/// It lasts until the process exits. A launcher takes a rank that exits without finalizing for
/// crashed, and serves one that has finalized no more, which MPI or a later join would need.
struct PmixConnection {
    explicit PmixConnection(const PmixLibrary &pmix)
        : finalize(pmix.finalize), status(pmix.init(&own, nullptr, 0))
    {
    }
    PmixConnection(const PmixConnection &) = delete;
    PmixConnection &operator=(const PmixConnection &) = delete;
    ~PmixConnection()
    {
        if (status == PMIX_SUCCESS && getpid() == process)
            finalize(nullptr, 0);
    }

    decltype(&PMIx_Finalize) finalize;
    pid_t process = getpid();
    pmix_proc_t own{};
    pmix_status_t status;
};

/// What each rank publishes: first random bytes, of which rank 0's are the key, then its address.
using Posting = weft_address;

struct PmixReply {
    pmix_status_t status;
    std::uint32_t number = 0;
    Posting posting = {};
};

/// PMIx's blocking calls can be neither timed nor stopped. A request may outlast the wait for it,
/// so it holds its arguments, and the callback frees it.
struct PmixRequest {
    static void on_value(pmix_status_t status, pmix_value_t *value, void *request)
    {
        PmixReply reply = {status};
        const bool has_value = status == PMIX_SUCCESS && value;
        if (has_value && value->type == PMIX_UINT32)
            reply.number = value->data.uint32;
        if (has_value && value->type == PMIX_BYTE_OBJECT && value->data.bo.size == sizeof(Posting))
            std::memcpy(&reply.posting, value->data.bo.bytes, sizeof(Posting));
        std::unique_ptr<PmixRequest>(static_cast<PmixRequest *>(request))->reply.set_value(reply);
    }

    static void on_done(pmix_status_t status, void *request) { on_value(status, nullptr, request); }

    pmix_proc_t process{};
    pmix_key_t key{};
    pmix_info_t info{};
    std::promise<PmixReply> reply;
};

/// A join has two rounds, in each of which every rank publishes one Posting and starts a fence.
/// The launcher pairs the ranks' fences by their order, and none can be withdrawn. So a join goes
/// on from the round in which an earlier one gave up.
struct PmixRounds {
    /// Whether this rank has published a key, but not yet the address that follows it.
    bool has_begun_join() const { return begun % 2 != 0; }

    std::mutex mutex;
    unsigned begun = 0;
    std::shared_future<PmixReply> fence; ///< Of the latest round.
};

class PmixClient {
public:
    PmixClient(const PmixLibrary &pmix, const pmix_proc_t &own, PmixRounds &rounds,
               const Waiter &waiter)
        : pmix_(pmix), own_(own), rounds_(rounds), lock_(rounds.mutex), waiter_(waiter)
    {
    }

    /// For a step that waits for no late rank, so that a short timeout must not cut it off.
    Instant next_deadline() const
    {
        return Waiter::now() + std::max<Duration>(waiter_.timeout, std::chrono::seconds(20));
    }

    Result<std::uint32_t> count(const char *key) const
    {
        return WEFT_TRY(get(PMIX_RANK_WILDCARD, key)).number;
    }

    /// In the latest round.
    Result<Posting> posting_of(pmix_rank_t rank) const
    {
        return WEFT_TRY(get(rank, key_of(rounds_.begun))).posting;
    }

    Result<> begin_round(Posting posting)
    {
        pmix_value_t value{};
        value.type = PMIX_BYTE_OBJECT;
        value.data.bo = {reinterpret_cast<char *>(&posting), sizeof posting};
        pmix_key_t name{};
        key_of(rounds_.begun + 1).copy(name, sizeof name - 1);
        WEFT_TRY(pmix_.check(pmix_.put(PMIX_GLOBAL, name, &value), "publish this rank's data"));
        WEFT_TRY(pmix_.check(pmix_.commit(), "publish this rank's data"));

        rounds_.fence = ask([&](PmixRequest &request) {
            std::memcpy(request.info.key, PMIX_COLLECT_DATA, sizeof PMIX_COLLECT_DATA);
            request.info.value.type = PMIX_BOOL;
            request.info.value.data.flag = true;
            return pmix_.fence(nullptr, 0, &request.info, 1, PmixRequest::on_done, &request);
        });
        ++rounds_.begun;
        return {};
    }

    /// Waits until all ranks have begun the latest round, if there is one.
    Result<> end_round(std::uint32_t size, Instant until) const
    {
        if (rounds_.begun == 0)
            return {};
        const PmixReply reply = WEFT_TRY(await(rounds_.fence, until));
        if (reply.status == PMIX_ERR_TIMEOUT)
            WEFT_TRY(check_all_have_published(size));
        return pmix_.check(reply.status, "wait for the other ranks");
    }

private:
    /// The launcher keeps what the earlier rounds have published.
    static std::string key_of(unsigned round) { return fmt::format("weft.job.{}", round); }

    static std::shared_future<PmixReply> ask(auto &&start)
    {
        auto request = std::make_unique<PmixRequest>();
        std::shared_future<PmixReply> reply = request->reply.get_future();
        if (const pmix_status_t status = start(*request); status != PMIX_SUCCESS)
            request->reply.set_value({status});
        else
            std::ignore = request.release();
        return reply;
    }

    Result<PmixReply> await(const std::shared_future<PmixReply> &reply, Instant until) const
    {
        const bool has_come = WEFT_TRY(waiter_.wait(until, [&](Duration longest) {
            return reply.wait_for(longest) == std::future_status::ready;
        }));
        return has_come ? reply.get() : PmixReply{PMIX_ERR_TIMEOUT};
    }

    Result<PmixReply> try_get(pmix_rank_t rank, const std::string &key, Instant until) const
    {
        const auto start = [&](PmixRequest &request) {
            request.process = own_;
            request.process.rank = rank;
            key.copy(request.key, sizeof request.key - 1);
            return pmix_.get(&request.process, request.key, nullptr, 0, PmixRequest::on_value,
                             &request);
        };
        return await(ask(start), until);
    }

    Result<PmixReply> get(pmix_rank_t rank, const std::string &key) const
    {
        const PmixReply reply = WEFT_TRY(try_get(rank, key, next_deadline()));
        WEFT_TRY(pmix_.check(reply.status, "read the job's data"));
        return reply;
    }

    Result<> check_all_have_published(std::uint32_t size) const
    {
        constexpr Duration patience = std::chrono::seconds(1);
        for (pmix_rank_t rank = 0; rank < size; ++rank)
            if (rank != own_.rank &&
                WEFT_TRY(try_get(rank, key_of(rounds_.begun), Waiter::now() + patience)).status !=
                    PMIX_SUCCESS)
                return make_error(WEFT_ERR_UNREACHABLE,
                                  "rank {} of {} did not join the job within {}; have every rank "
                                  "join, or give a longer timeout",
                                  rank, size, to_string(waiter_.timeout));
        return {};
    }

    const PmixLibrary &pmix_;
    const pmix_proc_t own_;
    PmixRounds &rounds_;
    const std::scoped_lock<std::mutex> lock_;
    const Waiter &waiter_;
};

} // namespace

Result<weft_job> join_through_pmix(const Waiter &waiter, Member &member)
{
    const PmixLibrary pmix = WEFT_TRY(PmixLibrary::load());
    static const PmixConnection connection(pmix);
    WEFT_TRY(pmix.check(connection.status, "reach the launcher"));
    const pmix_proc_t &own = connection.own;
    static PmixRounds rounds;
    PmixClient launcher(pmix, own, rounds, waiter);
    const Place place = {own.rank, WEFT_TRY(launcher.count(PMIX_JOB_SIZE))};
    if (place.rank >= place.size || place.size > WEFT_MAX_RANKS)
        return make_error(WEFT_ERR_LIMIT,
                          "the launcher gives rank {} of {}; start from 1 to {} processes",
                          place.rank, place.size, int{WEFT_MAX_RANKS});

    if (!rounds.has_begun_join()) {
        std::array<std::uint64_t, sizeof(Posting) / sizeof(std::uint64_t)> random;
        std::ranges::generate(random, random_id);
        WEFT_TRY(launcher.end_round(place.size, waiter.deadline));
        WEFT_TRY(launcher.begin_round(std::bit_cast<Posting>(random)));
    }
    WEFT_TRY(launcher.end_round(place.size, waiter.deadline));
    const Posting key = WEFT_TRY(launcher.posting_of(0));
    if (std::ranges::count(key.bytes, 0) == sizeof key.bytes)
        return Error{WEFT_ERR_PROTOCOL, "rank 0 has published no job key; run one release"};

    const bool is_one_host = WEFT_TRY(launcher.count(PMIX_LOCAL_SIZE)) == place.size;
    WEFT_TRY(member.open(place, is_one_host, std::as_bytes(std::span(key.bytes))));
    WEFT_TRY(launcher.begin_round(member.address()));
    WEFT_TRY(launcher.end_round(place.size, launcher.next_deadline()));
    for (pmix_rank_t rank = 0; rank < place.size; ++rank)
        member.addresses()[rank] = WEFT_TRY(launcher.posting_of(rank));
    return member.finish();
}

} // namespace weft::job

#endif
