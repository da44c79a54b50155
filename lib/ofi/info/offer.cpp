// SPDX-License-Identifier: BSD-3-Clause
#include "ofi/info/offer.hpp"

#include "ofi/info/cards.hpp"
#include "ofi/provider.hpp"

#include <cstring>

namespace weft::ofi::offer {
namespace {

/// Collects what is asked for beyond the offer.
class HintCheck {
public:
    explicit HintCheck(fi_ep_type of_endpoint) : type(of_endpoint) {}

    std::uint64_t caps() const
    {
        return caps_of(type) | tagged_multi_receive | (type == FI_EP_RDM ? FI_COLLECTIVE : 0);
    }

    void bits(const char *field, std::uint64_t asked, std::uint64_t offered, fi_type format)
    {
        const std::uint64_t beyond = asked & ~offered;
        if (beyond != 0)
            object(field, "asks for [" + describe(&beyond, format) + "], which Weft lacks");
    }

    void limit(const char *field, std::size_t asked, std::size_t most)
    {
        if (asked > most)
            object(field, "is " + std::to_string(asked) + ", above " + std::to_string(most));
    }

    void require(bool holds, const char *field, const char *offered)
    {
        if (!holds)
            object(field, std::string("can only be ") + offered);
    }

    const fi_ep_type type;
    std::string mismatches;

private:
    static std::string describe(const void *value, fi_type format)
    {
        char text[512];
        return fi_tostr_r(text, sizeof text, value, format);
    }

    void object(const char *field, const std::string &problem)
    {
        mismatches += (mismatches.empty() ? "" : "; ") + std::string(field) + " " + problem;
    }
};

void check_transmit(HintCheck &check, const fi_tx_attr &asked)
{
    check.bits("tx_attr.caps", asked.caps, check.caps(), FI_TYPE_CAPS);
    check.bits("tx_attr.op_flags", asked.op_flags, tx_op_flags, FI_TYPE_OP_FLAGS);
    check.bits("tx_attr.msg_order", asked.msg_order, order_of(check.type), FI_TYPE_MSG_ORDER);
    check.require(asked.comp_order == 0, "tx_attr.comp_order", "FI_ORDER_NONE");
    check.limit("tx_attr.inject_size", asked.inject_size, longest_inject(check.type));
    check.limit("tx_attr.size", asked.size, queue_size);
    check.limit("tx_attr.iov_limit", asked.iov_limit, WEFT_MAX_SEGMENTS);
    check.limit("tx_attr.rma_iov_limit", asked.rma_iov_limit, WEFT_MAX_SEGMENTS);
}

void check_receive(HintCheck &check, const fi_rx_attr &asked)
{
    check.bits("rx_attr.caps", asked.caps, check.caps(), FI_TYPE_CAPS);
    check.bits("rx_attr.op_flags", asked.op_flags, rx_op_flags, FI_TYPE_OP_FLAGS);
    check.bits("rx_attr.msg_order", asked.msg_order, order_of(check.type), FI_TYPE_MSG_ORDER);
    check.require(asked.comp_order == 0, "rx_attr.comp_order", "FI_ORDER_NONE");
    check.limit("rx_attr.size", asked.size, queue_size);
    check.limit("rx_attr.iov_limit", asked.iov_limit, WEFT_MAX_SEGMENTS);
}

void check_endpoint(HintCheck &check, const fi_ep_attr &asked)
{
    check.require(asked.type <= FI_EP_RDM, "ep_attr.type", "FI_EP_RDM, FI_EP_MSG or FI_EP_DGRAM");
    const auto is_several = [](std::size_t count) {
        return count > 1 && count != FI_SHARED_CONTEXT;
    };
    check.require(check.type == FI_EP_RDM ||
                      (!is_several(asked.tx_ctx_cnt) && !is_several(asked.rx_ctx_cnt)),
                  "ep_attr.type", "FI_EP_RDM with several contexts");
    check.require(check.type != FI_EP_DGRAM || asked.rx_ctx_cnt != FI_SHARED_CONTEXT,
                  "ep_attr.type", "FI_EP_RDM or FI_EP_MSG with a shared receive context");
    check.require(asked.protocol == FI_PROTO_UNSPEC, "ep_attr.protocol", "FI_PROTO_UNSPEC");
    check.limit("ep_attr.max_msg_size", asked.max_msg_size, longest_message(check.type));
    check.limit("ep_attr.max_order_raw_size", asked.max_order_raw_size, WEFT_MAX_ATOMIC);
    check.limit("ep_attr.max_order_war_size", asked.max_order_war_size, WEFT_MAX_ATOMIC);
    check.limit("ep_attr.max_order_waw_size", asked.max_order_waw_size, WEFT_MAX_ATOMIC);
    if (asked.tx_ctx_cnt != FI_SHARED_CONTEXT)
        check.limit("ep_attr.tx_ctx_cnt", asked.tx_ctx_cnt, contexts);
    if (asked.rx_ctx_cnt != FI_SHARED_CONTEXT)
        check.limit("ep_attr.rx_ctx_cnt", asked.rx_ctx_cnt, contexts);
    check.limit("ep_attr.auth_key_size", asked.auth_key_size, longest_auth_key);
}

void check_domain(HintCheck &check, const fi_domain_attr &asked)
{
    check.require(!asked.name || std::strcmp(asked.name, name) == 0 || find_card(asked.name),
                  "domain_attr.name", "weft, or a usable RDMA card if FI_WEFT_ARGS names no link");
    check.bits("domain_attr.caps", asked.caps, domain_caps, FI_TYPE_CAPS);
    check.limit("domain_attr.cq_data_size", asked.cq_data_size, sizeof(weft_completion::data));
    check.limit("domain_attr.ep_cnt", asked.ep_cnt, objects);
    check.limit("domain_attr.max_ep_tx_ctx", asked.max_ep_tx_ctx, contexts);
    check.limit("domain_attr.max_ep_rx_ctx", asked.max_ep_rx_ctx, contexts);
    check.limit("domain_attr.max_ep_stx_ctx", asked.max_ep_stx_ctx, objects);
    check.limit("domain_attr.max_ep_srx_ctx", asked.max_ep_srx_ctx, objects);
    check.limit("domain_attr.mr_iov_limit", asked.mr_iov_limit, 1);
    check.limit("domain_attr.mr_key_size", asked.mr_key_size, sizeof(weft_rma_op::key));
    check.limit("domain_attr.auth_key_size", asked.auth_key_size, longest_auth_key);
}

} // namespace

std::string hint_mismatch(const fi_info &hints)
{
    HintCheck check(type_of(hints));
    check.bits("caps", hints.caps, check.caps(), FI_TYPE_CAPS);
    check.require(hints.addr_format <= FI_SOCKADDR_IN6, "addr_format",
                  "FI_FORMAT_UNSPEC, FI_SOCKADDR, FI_SOCKADDR_IN or FI_SOCKADDR_IN6");
    // Each would have a worker of its own, for its port.
    check.require(hints.addr_format == FI_FORMAT_UNSPEC || check.type != FI_EP_RDM ||
                      !hints.ep_attr || hints.ep_attr->rx_ctx_cnt != FI_SHARED_CONTEXT,
                  "addr_format", "FI_FORMAT_UNSPEC if FI_EP_RDM endpoints share a receive context");
    if (hints.tx_attr)
        check_transmit(check, *hints.tx_attr);
    if (hints.rx_attr)
        check_receive(check, *hints.rx_attr);
    if (hints.ep_attr)
        check_endpoint(check, *hints.ep_attr);
    if (hints.domain_attr)
        check_domain(check, *hints.domain_attr);
    if (hints.fabric_attr && hints.fabric_attr->name)
        check.require(std::strcmp(hints.fabric_attr->name, name) == 0, "fabric_attr.name", name);
    return check.mismatches;
}

bool check_info(const fi_info &info, const char *object)
{
    const std::string objection = hint_mismatch(info);
    if (!objection.empty())
        warn(std::string("cannot open the ") + object + ": " + objection);
    return objection.empty();
}

} // namespace weft::ofi::offer
