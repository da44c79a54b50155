// SPDX-License-Identifier: BSD-3-Clause
// An endpoint. It collects its bindings, and opens Weft's when it is enabled.
#pragma once

#include "core/call.hpp"
#include "ofi/datapath/buffered_receive.hpp"
#include "ofi/objects/completion_queue.hpp"
#include "ofi/objects/counter.hpp"

#include <weft/collective.h>

#include <rdma/fi_collective.h>
#include <rdma/fi_endpoint.h>

#include <array>

namespace weft::ofi {

/// Transmit or receive.
struct Direction {
    /// WEFT_QUIET, if an operation with these flags is to have no entry.
    std::uint32_t quiet_flag(std::uint64_t flags) const
    {
        return selective && (flags & FI_COMPLETION) == 0 ? WEFT_QUIET : 0;
    }

    std::uint64_t op_flags = 0;   ///< For the calls that take no flags.
    std::uint32_t weft_flags = 0; ///< The same, as a message of Weft's takes them.
    bool selective = false;
    Use<CompletionQueue> queue;
};

class SharedReceive;

/// Also a context of a scalable endpoint, and a shared receive context.
class Endpoint : public fid_ep, public Used {
public:
    using Handle = fid_ep;
    static fi_ops base_operations;

    static int open(fid_domain *handle, fi_info *info, fid_ep **endpoint, void *context);
    Endpoint(Domain &owner, const fi_info &info);
    virtual ~Endpoint();

    // The domain is locked for these.
    /// Gives it the worker that its fi_info asks for. These three throw if none can be opened.
    virtual int place(const fi_info &info);
    int set_name(const weft_address &wanted);
    int permit_shared_memory(bool is_permitted);
    /// Empty if it has none yet.
    virtual std::optional<weft_address> name() const;
    int bind(struct fid *other, std::uint64_t flags);
    virtual int enable();
    virtual int close();
    int control(int command, void *argument);

    /// Makes a call of Weft's that posts, with the domain locked, and gives its result as
    /// libfabric's.
    ssize_t post(auto &&call)
    {
        const Domain::DataLock lock(*domain);
        return endpoint || open_for_post() ? result_of(call()) : -FI_EOPBADSTATE;
    }

    /// The same for a call that takes only `op`, whose peer has that index. It is the data path.
    template <auto call>
    [[gnu::always_inline]] ssize_t post(auto &op, fi_addr_t index)
    {
        const Domain::DataLock lock(*domain);
        if (!endpoint && !open_for_post()) [[unlikely]]
            return -FI_EOPBADSTATE;
        return result_of(core::post<call>(endpoint, set_peer(op, index)));
    }

    /// Sets the peer. The domain is locked.
    template <typename Op>
    Op *set_peer(Op &op, fi_addr_t index) const
    {
        const bool takes_any =
            std::is_same_v<Op, weft_recv_op> && (!directed || index == FI_ADDR_UNSPEC);
        op.peer = takes_any ? weft_peer{WEFT_ANY_PEER} : peers->peer(index);
        return &op;
    }

    /// libfabric's flags as Weft's, for a write, a read or an atomic, and for a message.
    std::uint32_t transmit_flags(std::uint64_t flags) const
    {
        return transmit.quiet_flag(flags) | ((flags & FI_INJECT) != 0 ? WEFT_INJECT : 0) |
               ((flags & FI_REMOTE_CQ_DATA) != 0 ? WEFT_DATA : 0) |
               ((flags & FI_MORE) != 0 ? WEFT_MORE : 0) |
               ((flags & FI_FENCE) != 0 ? WEFT_FENCE : 0);
    }
    std::uint32_t send_flags(std::uint64_t flags) const
    {
        if (type_ == FI_EP_DGRAM) // It is as complete as it gets once it has left.
            return transmit_flags(flags);
        if ((flags & FI_MATCH_COMPLETE) != 0)
            return transmit_flags(flags) | WEFT_DELIVERED;
        return transmit_flags(flags) |
               ((flags & (FI_TRANSMIT_COMPLETE | FI_DELIVERY_COMPLETE)) != 0 ? WEFT_ARRIVED : 0);
    }

    Use<Domain> domain;
    weft_endpoint *endpoint = nullptr; ///< Null until it is enabled.
    Use<AddressVector> peers;
    Direction transmit;
    Direction receive;
    std::uint64_t tagged_op_flags = 0; ///< Of `receive`, as far as they apply to fi_trecv.
    const bool directed;
    DomainWorker *worker; ///< It changes only until it is enabled.
    std::unique_ptr<BufferedReceive> buffered;
    std::size_t min_multi_receive = 64;
    std::unordered_map<void *, weft_completion> claimed; ///< What a peek found, by its context.
    Use<EventQueue> events;

    struct Group {
        weft_group *group = nullptr;
        std::unordered_map<fi_addr_t, std::size_t> ranks;
    };
    std::unordered_map<fi_addr_t, Group> groups;
    std::unordered_map<std::uint64_t, std::uint64_t> joins; ///< So far, by a hash of the members.

protected:
    int place_at(const fi_info &info, const std::optional<weft_address> &source);
    /// After each change of `op_flags` or `selective`. Doing it as Weft's endpoint opens would be
    /// too late, because a post that opens it has read the flags by then.
    void translate_op_flags();

    // The steps of enable() and close().
    int check_bindings() const;
    void add_bindings(weft_endpoint_options &options) const;
    int bind_counters_late(weft_endpoint *running) const;
    void begin(weft_endpoint *opened);
    void end();
    int open_on_worker(const weft_endpoint_options &options, DomainWorker::Number taken);

    std::optional<std::uint32_t> number_; ///< If it is reserved.
    bool needs_number_ = false;           ///< It is to have a name before it is enabled.

private:
    int move_to(const WorkerChoice &choice, std::optional<std::uint32_t> number);
    int open_buffered(weft_endpoint_options &options);
    void close_buffered();

    virtual bool open_for_post() { return false; }
    ssize_t result_of(weft_status status) const { return status >= 0 ? 0 : not_posted(status); }
    [[gnu::cold]] ssize_t not_posted(weft_status status) const;

    int bind_shared(struct fid *other);
    int bind_queue(CompletionQueue &queue, std::uint64_t flags);
    int bind_counter(Counter &counter, std::uint64_t flags);
    bool reports_sources() const { return (caps_ & FI_SOURCE) != 0 && receive.queue; }

    std::uint64_t caps_;
    fi_ep_type type_;
    WorkerChoice choice_;
    std::array<Use<Counter>, 6> counters_; ///< In the order of weft_counters.
    Use<Used> transmitter_;
    Use<SharedReceive> receiver_;
};

/// fi_srx_context. It holds no queue or address vector of an endpoint that has closed.
class SharedReceive final : public Endpoint {
public:
    SharedReceive(Domain &owner, const fi_info &info);
    ~SharedReceive() override { peers = {}; }

    int enable() override { return 0; }
    int close() override;

    /// Before the member opens.
    int serve(const Endpoint &member);
    void add(Endpoint &member);
    void remove(Endpoint &member);

private:
    bool open_for_post() override;
    int start();
    /// Takes the address vector of its oldest member, and that one's queue unless it has its own.
    void follow_oldest();

    AddressVector no_peers_;
    std::vector<Endpoint *> members_;
    weft_cq *spare_ = nullptr; ///< For what no message completes, if no queue was bound to it.
};

extern fi_ops_ep option_operations;
extern fi_ops_cm name_operations;
extern fi_ops_msg message_operations;
extern fi_ops_tagged tagged_operations;
extern fi_ops_rma rma_operations;
extern fi_ops_atomic atomic_operations;
extern fi_ops_collective collective_operations;

int query_atomic(fid_domain *domain, fi_datatype type, fi_op op, fi_atomic_attr *attributes,
                 std::uint64_t flags);

/// fi_open_ops.
int open_atomic_extension(fid *handle, const char *wanted, std::uint64_t flags, void **operations,
                          void *context);

int join_collective(fid_ep *handle, const void *address, std::uint64_t flags, fid_mc **joined,
                    void *context);
int query_collective(fid_domain *domain, fi_collective_op kind, fi_collective_attr *attributes,
                     std::uint64_t flags);

// Scalable endpoints and shared contexts. A scalable endpoint has one endpoint of Weft's for each
// index, with that index's transmit and receive context. Its name is that of index 0.

int open_scalable_endpoint(fid_domain *handle, fi_info *info, fid_ep **endpoint, void *context);
int open_shared_receive(fid_domain *domain, fi_rx_attr *attributes, fid_ep **shared, void *context);

/// A domain's endpoints share its worker's queues in any case, so it only holds their flags.
struct SharedTransmit : fid_stx, Used {
    using Handle = fid_stx;
    static fi_ops base_operations;

    static int open(fid_domain *domain, fi_tx_attr *attributes, fid_stx **shared, void *context);
    SharedTransmit(Domain &owner, const fi_tx_attr *attributes);

    Use<Domain> domain;
    std::optional<std::uint64_t> op_flags;
};

} // namespace weft::ofi
