// SPDX-License-Identifier: BSD-3-Clause
// An endpoint's opening and closing, and the Python class.
#include "arguments.hpp"
#include "endpoint.hpp"
#include "module.hpp"
#include "peer.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include <algorithm>
#include <set>

namespace weft::python {
namespace {

// Never destroyed: the endpoints that are not closed, and what those that could not close held.
auto &live_endpoints = *new std::set<Endpoint *>;
auto &abandoned = *new std::vector<std::shared_ptr<void>>;

bool is_exiting = false;
std::thread::id exiting_thread;
unsigned closing_daemons = 0; ///< Guarded by the GIL.

const Error closed_error = {WEFT_ERR_CANCELED,
                            "the endpoint was closed before the operation had finished"};

void open_endpoint(nb::pointer_and_handle<Endpoint> self, const char *listen)
{
    weft_endpoint_options options{};
    options.size = sizeof options;
    options.listen = listen;
    options.flags = Worker::flags;
    weft_endpoint *opened = nullptr;
    check(weft_endpoint_open(runtime(), &options, &opened));
    new (self.p) Endpoint(opened, self.h);
    nb::inst_mark_ready(self.h); // So that it is closed if the next step fails.
    check(self.p->worker.open_descriptor());
}

void close_or_warn(const nb::object &endpoint)
{
    try {
        nb::inst_ptr<Endpoint>(endpoint)->close();
    } catch (const Failure &failure) {
        warn(failure.what());
    }
}

/// Other threads and event loops wait for operations that only the end of closing finishes.
void close_in_daemon_thread(nb::handle endpoint)
try {
    const auto run = [](const nb::object &closing) {
        close_or_warn(closing);
        --closing_daemons;
    };
    ++closing_daemons;
    nb::module_::import_("_thread").attr("start_new_thread")(nb::cpp_function(run),
                                                             nb::make_tuple(endpoint));
} catch (nb::python_error &error) {
    --closing_daemons;
    error.discard_as_unraisable(endpoint);
}

} // namespace

void check_not_abandoned()
{
    // A daemon thread then ends without a traceback.
    if (is_exiting && std::this_thread::get_id() != exiting_thread) [[unlikely]] {
        PyErr_SetNone(PyExc_SystemExit);
        throw nb::python_error();
    }
}

Endpoint::Endpoint(weft_endpoint *opened, nb::handle self) : worker(opened), object(self)
{
    live_endpoints.insert(this);
}

Endpoint::~Endpoint()
{
    live_endpoints.erase(this);
    if (phase_ == Phase::closed || is_forked)
        return;
    const nb::error_scope pending_exception;
    begin_close();
    Worker::Closed closed = [this] {
        const ReleasedGil released;
        return close_worker();
    }();
    if (const Result<> outcome = end_close(std::move(closed)); !outcome)
        warn(outcome.error().message);
    if (phase_ != Phase::closed) { // A stopped peer may still write to their buffers.
        std::ranges::copy(attachments_, std::back_inserter(abandoned));
        std::ranges::move(finisher.remove_all_pending(), std::back_inserter(abandoned));
    }
}

void Endpoint::refuse_use() const
{
    check_not_forked();
    check_not_abandoned();
    refuse("the endpoint is closed; open another");
}

void Endpoint::attach(std::shared_ptr<Attachment> attachment)
{
    attachments_.insert(std::move(attachment));
}

void Endpoint::detach(const std::shared_ptr<Attachment> &attachment)
{
    if (is_forked)
        return;
    if (!is_open())
        return close();
    attachment->is_closing = true;
    ++worker.users;
    const weft_status status = [&] {
        const ReleasedGil released;
        const weft_status closed = attachment->close();
        --worker.users;
        return closed;
    }();
    if (status == WEFT_ERR_BUSY)
        check(status);
    if (is_open()) // Otherwise another thread is reading the set.
        attachments_.erase(attachment);
    poll();
}

void Endpoint::detach_or_warn(const std::shared_ptr<Attachment> &attachment) noexcept
try {
    const nb::error_scope pending_exception;
    if (is_open())
        detach(attachment);
} catch (const std::exception &failure) {
    warn(failure.what());
}

void Endpoint::begin_close()
{
    phase_ = Phase::closing;
    if (leader_)
        leader_->wake();
    for (Inbox *inbox : inboxes())
        inbox->fail(WEFT_ANY_PEER, closed_error);
}

Worker::Closed Endpoint::close_worker()
{
    std::vector<Attachment *> all(attachments_.size());
    std::ranges::transform(attachments_, all.begin(), [](const auto &each) { return each.get(); });
    return worker.close(all);
}

Result<> Endpoint::end_close(Worker::Closed closed)
{
    decltype(attachments_) released;
    record(closed.completions);
    if (closed.outcome.error().status != WEFT_ERR_BUSY) {
        phase_ = Phase::closed;
        live_endpoints.erase(this);
        released.swap(attachments_);
        fetches.clear();
        for (StatePtr &state : finisher.remove_all_pending()) {
            if (!closed.outcome || !state->ends_on_arrival)
                state->fail(closed_error.status, closed_error.message);
            finish(std::move(state));
        }
        for (Inbox *inbox : inboxes())
            inbox->clear();
    }
    finisher.settle();
    return closed.outcome;
}

void Endpoint::close()
{
    if (phase_ == Phase::closed || is_forked)
        return;
    // Closing may wait for peers. A thread does that, so that Ctrl-C need not.
    if (!closer_.valid()) {
        begin_close();
        closer_ = std::async(std::launch::async, &Endpoint::close_worker, this);
        kept_for_closer_ = nb::borrow(object);
    }
    const std::shared_future<Worker::Closed> closer = closer_;
    const auto has_ended = [&] {
        const ReleasedGil released;
        return closer.wait_for(std::chrono::milliseconds(20)) == std::future_status::ready;
    };
    finisher.settle();
    try {
        while (!has_ended())
            check_signals();
    } catch (const nb::python_error &) {
        if (!is_exiting)
            close_in_daemon_thread(object);
        throw;
    }
    if (!closer_.valid() || closer_.wait_for(Clock::duration()) != std::future_status::ready)
        return close(); // Another thread has taken the outcome.
    const Worker::Closed closed = std::exchange(closer_, {}).get();
    const nb::object kept = std::move(kept_for_closer_);
    if (const Result<> outcome = end_close(closed); !outcome)
        throw Failure(outcome.error().status, outcome.error().message);
}

void Endpoint::close_all_at_exit()
{
    is_exiting = true;
    exiting_thread = std::this_thread::get_id();
    std::vector<nb::object> all;
    all.reserve(live_endpoints.size());
    for (const Endpoint *endpoint : live_endpoints)
        all.push_back(nb::borrow(endpoint->object));
    std::ranges::for_each(all, close_or_warn);
    // The process would abort if the interpreter ended one inside a warning or a callback.
    while (closing_daemons != 0 && !is_forked) {
        const ReleasedGil released;
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
}

EndpointClass bind_endpoint(nb::module_ &module)
{
    nb::module_::import_("atexit").attr("register")(nb::cpp_function(Endpoint::close_all_at_exit));

    return EndpointClass(module, "Endpoint", nb::is_weak_referenceable(),
                         R"(An address at which messages, calls and remote accesses arrive.

`listen` is "HOST:PORT", where port 0 selects a free port. Without it, only
processes of this host can start a connection.

Each method that moves data starts an Operation and returns at once. Any
threads may use an endpoint together. While none is waiting on it, a thread of
Weft's own serves its peers.)")
        .def(
            "__init__",
            [](nb::pointer_and_handle<Endpoint> self, const std::optional<std::string> &listen) {
                open_endpoint(self, listen ? listen->c_str() : nullptr);
            },
            "listen"_a = nb::none())
        .def_prop_ro(
            "address", [](const Endpoint &self) { return address_text(self.worker.address); },
            "Its address, as \"HOST:PORT\".")
        .def_prop_ro(
            "packed_address",
            [](const Endpoint &self) { return address_bytes(self.worker.address); },
            "Its address in 64 bytes, which also hold the host's other IP addresses.")
        .def_prop_ro(
            "closed", [](const Endpoint &self) { return !self.is_open(); },
            "Whether it can no longer be used.")
        .def(
            "drop_peer", [](Endpoint &self, const PeerArg &peer) { self.drop_peer(to_peer(peer)); },
            "peer"_a,
            R"(End the connection to a peer, whatever it is doing.

The operations that are pending with it raise CanceledError, and release their
buffers. Either side can connect again.)")
        .def("close", &Endpoint::close,
             R"(Wait for the sends to arrive, and release all buffers.

It raises PeerError if some did not arrive. Other operations that were pending
raise CanceledError. An endpoint also closes with its last reference, and when
the interpreter exits.)")
        .def(
            "__enter__", [](const nb::object &self) { return self; },
            nb::sig("def __enter__(self) -> Endpoint"))
        .def(
            "__exit__",
            [](Endpoint &self, nb::handle type, nb::handle, nb::handle) {
                try {
                    self.close();
                } catch (const Failure &failure) {
                    if (type.is_none() || failure.status != WEFT_ERR_UNDELIVERED)
                        throw;
                }
            },
            "type"_a.none(), "value"_a.none(), "traceback"_a.none())
        .def("_descriptor",
             [](const Endpoint &self) {
                 self.check_open();
                 return self.worker.descriptor;
             })
        .def("_run_for_event_loop", &Endpoint::run_for_event_loop);
}

} // namespace weft::python
