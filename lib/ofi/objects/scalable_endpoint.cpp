// SPDX-License-Identifier: BSD-3-Clause
// fi_scalable_ep, fi_tx_context and fi_rx_context.
#include "ofi/objects/endpoint.hpp"

#include <utility>

namespace weft::ofi {
namespace {

class Context;

enum Way : std::uint8_t { transmitting, receiving };

/// As an endpoint it is never enabled, so it takes bindings and refuses posts.
class ScalableEndpoint final : public Endpoint {
public:
    struct ContextPair {
        std::array<Context *, 2> contexts; ///< By their way. Each may be null.
        /// The queue of a way whose context was not there when Weft's endpoint opened, or has left.
        std::array<weft_cq *, 2> spares;
    };

    ScalableEndpoint(Domain &owner, const fi_info &wanted);

    int enable() override { return 0; }
    int open_context(Way way, int index, fi_info wanted, fid_ep **opened, void *context);

    std::uint32_t number() const { return number_.value_or(0); }

    std::array<ContextPair, offer::contexts> pairs{};

private:
    std::uint64_t wanted_caps_;
    std::array<std::size_t, 2> counts_;
};

class Context final : public Endpoint {
public:
    Context(ScalableEndpoint &parent, const fi_info &wanted, Way way, std::uint32_t index)
        : Endpoint(*parent.domain, wanted), parent_(parent), way_(way), index_(index)
    {
        worker = parent.worker;
        if (!wanted.tx_attr)
            transmit.op_flags = parent.transmit.op_flags;
        if (!wanted.rx_attr)
            receive.op_flags = parent.receive.op_flags;
        translate_op_flags();
        parent.pairs[index].contexts[way] = this;
    }
    ~Context() override { pair().contexts[way_] = nullptr; }

    int enable() override;
    int close() override;

private:
    ScalableEndpoint::ContextPair &pair() const { return parent_->pairs[index_]; }
    Context *partner() const { return pair().contexts[1 - way_]; }
    CompletionQueue *queue() const
    {
        return (way_ == transmitting ? transmit : receive).queue.get();
    }
    bool open_for_post() override
    {
        return enabled_ && guarded([&] { return open_pair(); }) == 0;
    }
    int open_pair();
    int join_late(weft_endpoint *running);
    bool unbind();
    void stop_reading_spare() const;
    void close_spares();

    Use<ScalableEndpoint> parent_;
    Way way_;
    std::uint32_t index_;
    bool enabled_ = false;
};

int Context::enable()
{
    if (enabled_)
        return 0;
    if (!peers && parent_->peers)
        peers = Use(*parent_->peers);
    if (const int result = check_bindings())
        return result;
    // Weft's endpoint takes its bindings as it opens, so it waits for those of the other way.
    const Context *other = partner();
    int result = 0;
    if (other && other->endpoint)
        result = join_late(other->endpoint);
    else if (!other || other->enabled_)
        result = open_pair();
    enabled_ = result == 0;
    return result;
}

int Context::open_pair()
{
    Context *other = partner() && partner()->enabled_ ? partner() : nullptr;
    weft_endpoint_options options{};
    add_bindings(options);
    if (other)
        other->add_bindings(options);
    else if (const weft_status status = weft_cq_open(worker->handle, &pair().spares[1 - way_]))
        return log_and_errno(status);
    else
        (way_ == transmitting ? options.recv_cq : options.send_cq) = pair().spares[1 - way_];
    if (const int result =
            open_on_worker(options, {.first = parent_->number() + index_ * offer::context_stride,
                                     .exact = true})) {
        close_spares();
        return result;
    }
    if (other)
        other->begin(endpoint);
    return 0;
}

int Context::join_late(weft_endpoint *running)
{
    if (const int result = bind_counters_late(running))
        return result;
    if (queue())
        queue()->add_extra(pair().spares[way_]);
    begin(running);
    return 0;
}

void Context::stop_reading_spare() const
{
    if (CompletionQueue *reader = queue())
        reader->drop_extra(pair().spares[way_]);
}

void Context::close_spares()
{
    for (const Way way : {transmitting, receiving}) {
        if (const Context *reader = pair().contexts[way])
            reader->stop_reading_spare();
        weft_cq_close(std::exchange(pair().spares[way], nullptr));
    }
}

/// Lets a transmit context go while Weft's endpoint stays open, if all that it started ends.
bool Context::unbind()
{
    weft_cq *&spare = pair().spares[transmitting];
    if ((!spare && weft_cq_open(worker->handle, &spare) != WEFT_OK) ||
        weft_endpoint_rebind_sends(endpoint, spare) != WEFT_OK)
        return false;
    stop_reading_spare();
    // Closing drops the errors that are unread.
    for (weft_completion dropped; weft_poll(spare, &dropped, 1) != 0;) {
    }
    end();
    return true;
}

// Only closing Weft's endpoint frees buffers that are in use. The partner then opens another: at
// its next post, or at once if peers may be sending or writing to it.
int Context::close()
{
    Context *other = partner();
    const bool can_unbind = endpoint && way_ == transmitting && other && other->endpoint;
    if (endpoint && !(can_unbind && unbind())) {
        if (const int result = Endpoint::close())
            return result;
        if (other && other->endpoint)
            other->end();
        close_spares();
    }
    enabled_ = false;
    if (other && other->way_ != transmitting && !other->endpoint)
        other->open_for_post();
    return 0;
}

int ScalableEndpoint::open_context(Way way, int index, fi_info wanted, fid_ep **opened,
                                   void *context)
{
    if (!offer::check_info(wanted, "context"))
        return -FI_EINVAL;
    const auto at = static_cast<std::uint32_t>(index);
    if (at >= counts_[way]) {
        warn("the scalable endpoint has no context " + std::to_string(index) +
             "; ask for more in ep_attr");
        return -FI_EINVAL;
    }
    if (pairs[at].contexts[way])
        return -FI_EBUSY;
    wanted.caps =
        wanted_caps_ &
        (way == transmitting ? offer::tx_caps : offer::rx_caps | offer::tagged_multi_receive);
    std::unique_ptr<Endpoint> made = std::make_unique<Context>(*this, wanted, way, at);
    return release_to_app(std::move(made), way == transmitting ? FI_CLASS_TX_CTX : FI_CLASS_RX_CTX,
                          context, opened);
}

template <Way way, auto fi_info::*member>
int open_context(fid_ep *handle, int index,
                 std::remove_reference_t<decltype(fi_info().*member)> attributes, fid_ep **opened,
                 void *context)
{
    ScalableEndpoint &self = as<ScalableEndpoint>(handle);
    fi_info wanted{};
    wanted.*member = attributes;
    return self.domain->locked(
        [&] { return self.open_context(way, index, wanted, opened, context); });
}

ScalableEndpoint::ScalableEndpoint(Domain &owner, const fi_info &wanted)
    : Endpoint(owner, wanted), wanted_caps_(wanted.caps),
      counts_{wanted.ep_attr->tx_ctx_cnt, wanted.ep_attr->rx_ctx_cnt}
{
    static fi_ops_ep with_contexts = [] {
        fi_ops_ep table = option_operations;
        table.tx_ctx = ofi::open_context<transmitting, &fi_info::tx_attr>;
        table.rx_ctx = ofi::open_context<receiving, &fi_info::rx_attr>;
        return table;
    }();
    ops = &with_contexts;
    needs_number_ = true;
}

} // namespace

int open_scalable_endpoint(fid_domain *handle, fi_info *info, fid_ep **endpoint, void *context)
{
    Domain &domain = as<Domain>(handle);
    return domain.locked([&] {
        if (!info || !info->ep_attr || !offer::check_info(*info, "scalable endpoint"))
            return -FI_EINVAL;
        const fi_ep_attr &wanted = *info->ep_attr;
        if (offer::type_of(*info) != FI_EP_RDM || offer::asks_for_buffering(*info) ||
            std::max(wanted.tx_ctx_cnt, wanted.rx_ctx_cnt) == FI_SHARED_CONTEXT) {
            warn("a scalable endpoint is FI_EP_RDM, has contexts of its own, and lacks "
                 "FI_BUFFERED_RECV");
            return -FI_EINVAL;
        }
        auto opened = std::make_unique<ScalableEndpoint>(domain, *info);
        const int result = opened->place(*info);
        return result != 0 ? result
                           : release_to_app(std::move(opened), FI_CLASS_SEP, context, endpoint);
    });
}

} // namespace weft::ofi
