// SPDX-License-Identifier: BSD-3-Clause
// A send or a receive in flight, as Weft and Open MPI both see it.
#pragma once

#include "ompi/pml/buffer.hpp"
#include "ompi/pml/envelope.hpp"

#include <ompi/mca/pml/pml.h>
#include <ompi/request/request.h>

namespace weft::ompi {

/// What starting a request gave: MPI_SUCCESS or an error if it has ended already, and otherwise
/// `in_flight`.
using Outcome = int;
inline constexpr Outcome in_flight = INT_MIN;

/// A blocking call has one on its stack.
class Request : public Operation, public ompi_request_t {
public:
    Request()
    {
        req_complete = REQUEST_PENDING;
        req_complete_cb = nullptr;
    }

    /// Takes the result of the call that posted it.
    Outcome posted(Status status)
    {
        if (status == WEFT_QUEUED)
            return in_flight;
        staging.finish(0);
        return status == WEFT_OK ? MPI_SUCCESS : report(status);
    }

    void complete(const weft_completion &completion) override;

    /// Returns the request's error. `status` may be MPI_STATUS_IGNORE.
    int wait(Outcome started, ompi_status_public_t *status)
    {
        if (started != in_flight)
            return started;
        // In this wait, one thread polls while the others sleep.
        if (opal_using_threads())
            ompi_request_wait_completion(this);
        while (!REQUEST_COMPLETE(this))
            wait_step();
        if (status != MPI_STATUS_IGNORE)
            OMPI_COPY_STATUS(status, req_status, false);
        return req_status.MPI_ERROR;
    }

    Staging staging;

protected:
    void record(const weft_completion &completion);
};

/// What a persistent request does each time that it starts.
struct Recipe {
    Outcome (*start)(Request &request, const Recipe &recipe);
    Buffer buffer;
    Envelope envelope;
    mca_pml_base_send_mode_t mode;
};

/// One that outlives its call. It is used again once it has completed and has been freed, which may
/// come in either order.
class PooledRequest final : public Request {
public:
    /// Starts one with `Outcome start(Request &)`, and gives the caller a handle.
    [[gnu::always_inline]] static int start(ompi_communicator_t *comm, ompi_request_t **handle,
                                            auto start)
    {
        PooledRequest *request = take();
        if (!request) [[unlikely]]
            return MPI_ERR_NO_MEM;
        const Outcome outcome = start(*request);
        if (outcome == in_flight) {
            *handle = request->bind(comm);
            return MPI_SUCCESS;
        }
        request->put_back();
        *handle = &ompi_request_empty; // It is always complete, and freeing it does nothing.
        return outcome;
    }

    static int make_persistent(const Recipe &recipe, ompi_request_t **handle);
    static int start_persistent(std::size_t count, ompi_request_t **handles);

    /// Null if the request is of another kind.
    static PooledRequest *from(ompi_request_t *handle)
    {
        return handle->req_free == free_handle ? static_cast<PooledRequest *>(handle) : nullptr;
    }

    /// Of those that have not been freed or restarted since.
    static bool has_any_failed() { return failures_.load(std::memory_order_relaxed) != 0; }

    /// Frees those that are not in use.
    static void empty_pool();

    void complete(const weft_completion &completion) override;

    /// For one of its two holders.
    [[gnu::always_inline]] void release()
    {
        if (OPAL_THREAD_ADD_FETCH32(&holders_, -1) != 0)
            return;
        if (req_persistent || req_f_to_c_index != MPI_UNDEFINED ||
            marks_.load(std::memory_order_relaxed) != 0) [[unlikely]]
            clear_rare_state();
        OBJ_RELEASE(req_mpi_object.comm);
        reset();
        put_back();
    }

private:
    enum Mark : std::uint8_t { counted_as_failure = 1, cancel_requested = 2 };

    PooledRequest();

    /// To the state of a request in flight, so that starting one has little to do.
    void reset()
    {
        req_state = OMPI_REQUEST_ACTIVE;
        req_complete = REQUEST_PENDING;
        req_complete_cb = nullptr;
        req_status.MPI_ERROR = MPI_SUCCESS; // Open MPI reads it when another request's wait fails.
        holders_ = 2;
    }

    /// Null if memory runs out.
    static PooledRequest *take()
    {
        if (opal_using_threads() || !pool_) [[unlikely]]
            return take_locked();
        return std::exchange(pool_, pool_->next_);
    }

    void put_back()
    {
        if (opal_using_threads()) [[unlikely]]
            return put_back_locked();
        next_ = std::exchange(pool_, this);
    }

    [[gnu::noinline]] static PooledRequest *take_locked();
    [[gnu::noinline]] void put_back_locked();

    /// Holding the communicator keeps its context id from being given to another.
    PooledRequest *bind(ompi_communicator_t *comm)
    {
        req_mpi_object.comm = comm;
        OBJ_RETAIN(comm);
        return this;
    }

    static int free_handle(ompi_request_t **handle);
    static int cancel(ompi_request_t *handle, int);
    void restart();
    void finish();
    /// Posts a receive that only MPI_Cancel ends, in place of one whose source has finalized.
    [[gnu::cold, gnu::noinline]] bool stays_pending(const weft_completion &failed);
    /// What a persistent request has, or one with a Fortran handle or a mark.
    void clear_rare_state();
    void clear_marks();

    static inline PooledRequest *pool_ = nullptr;
    static inline std::mutex pool_mutex_;
    static inline std::atomic<int> failures_ = 0;

    PooledRequest *next_ = nullptr;
    /// One for the handle, and one while it is in flight.
    volatile std::int32_t holders_;
    std::atomic<std::uint8_t> marks_ = 0;
    Recipe recipe_{};
};

} // namespace weft::ompi
