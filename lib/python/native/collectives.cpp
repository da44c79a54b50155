// SPDX-License-Identifier: BSD-3-Clause
// The one call behind the methods of weft.Group. It checks that every buffer has the length that
// Weft will take it to have.
#include "arguments.hpp"
#include "group.hpp"
#include "module.hpp"
#include "operation.hpp"
#include "peer.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

namespace weft::python {
namespace {

enum class Extent { none, block, root_block, all, root_all };

struct Form {
    std::string_view name;
    Extent input;
    Extent result;
};

/// In the order of weft_collective_kind.
constexpr Form forms[] = {
    {"barrier", Extent::none, Extent::none},
    {"broadcast", Extent::root_block, Extent::block},
    {"reduce", Extent::block, Extent::root_block},
    {"allreduce", Extent::block, Extent::block},
    {"gather", Extent::block, Extent::root_all},
    {"allgather", Extent::block, Extent::all},
    {"scatter", Extent::root_all, Extent::block},
    {"alltoall", Extent::all, Extent::all},
    {"reduce_scatter", Extent::all, Extent::block},
};

/// The input or the result on this member.
struct Side {
    Side(Extent extent, bool is_root)
        : is_used(extent == Extent::block || extent == Extent::all ||
                  (extent != Extent::none && is_root)),
          is_all(extent == Extent::all || extent == Extent::root_all)
    {
    }

    bool is_used;
    bool is_all;
    const Buffer *buffer = nullptr;
    std::vector<std::size_t> counts;
};

/// Turns the user's counts of items into counts of `unit` bytes.
std::vector<std::size_t> to_counts(nb::handle given, const Buffer &buffer, std::size_t members,
                                   std::size_t unit)
{
    std::vector<std::size_t> counts = to_sizes(given, "counts");
    if (counts.size() != members)
        refuse("{} has {} counts; give one for each of the {} members", buffer.name, counts.size(),
               members);
    const std::size_t item = buffer.item_size();
    std::size_t left = buffer.size() / item;
    bool fits = item % unit == 0;
    for (std::size_t &count : counts) {
        fits &= count <= left;
        left -= count;
        count *= item / unit;
    }
    if (!fits || left != 0)
        refuse("the counts for {0} do not add up to its {1} elements; correct them, or pass a part "
               "of {0}",
               buffer.name, buffer.size() / item);
    return counts;
}

using Arguments = GroupHandle::Arguments;

/// One operation as the C ABI takes it. The state holds its buffers.
class Description {
public:
    Description(const Form &form, const Arguments &given, std::size_t rank, std::size_t members,
                OperationState &state)
        : members_(members), root_(to_unsigned(given.root, "root")),
          input_(form.input, root_ == rank), result_(form.result, root_ == rank)
    {
        const bool is_in_place = given.data.is(given.out);
        const bool only_reads = &form == &forms[WEFT_BROADCAST] && input_.is_used;
        if (result_.is_used) {
            const auto access = only_reads ? Buffer::Access::read : Buffer::Access::write;
            result_.buffer = &state.output.emplace(given.out, access, is_in_place ? "data" : "out");
            op().result = result_.buffer->data();
            if (result_.buffer->is_read_only()) { // Weft needs a result even on the root.
                op().result = state.allocate_value(result_.buffer->size());
                state.needed = std::move(state.value);
            }
        }
        if (input_.is_used) {
            input_.buffer = result_.is_used && is_in_place
                                ? result_.buffer
                                : &state.input.emplace(given.data, Buffer::Access::read, "data");
            op().input = input_.buffer->data();
        }
        op().kind = static_cast<std::uint16_t>(&form - forms);
        op().root = root_;
        op().context = &state;
        op().type = WEFT_UINT8;
        if (op().kind == WEFT_REDUCE || op().kind == WEFT_ALLREDUCE ||
            op().kind == WEFT_REDUCE_SCATTER)
            set_reduction(to_operator(given.op));
        if (given.data_counts.is_none() && given.out_counts.is_none())
            set_equal_counts();
        else
            set_counts(given);
    }

    weft_collective_op &op() { return uneven_.op; }

private:
    void set_reduction(weft_operator reduction)
    {
        const Buffer::Element element = input_.buffer->element();
        if (result_.is_used && result_.buffer != input_.buffer &&
            result_.buffer->element() != element)
            refuse("data and out have different types of element; convert one of them");
        op().type = static_cast<std::uint16_t>(element.type);
        op().op = static_cast<std::uint16_t>(element.adapt(reduction));
        unit_ = element.size();
    }

    void set_equal_counts()
    {
        const Side &first =
            input_.is_used && !(input_.is_all && result_.is_used) ? input_ : result_;
        if (!first.is_used)
            return;
        op().count = first.buffer->size() / unit_ / (first.is_all ? members_ : 1);
        if (first.is_all && first.buffer->size() / first.buffer->item_size() % members_ != 0)
            refuse("{} does not divide into {} equal blocks; give counts", first.buffer->name,
                   members_);
        for (const Side *side : {&input_, &result_}) {
            const std::size_t needed = op().count * unit_ * (side->is_all ? members_ : 1);
            if (side->is_used && side->buffer->size() != needed)
                refuse("{} has {} bytes, and must have {} to go with {} in a group of {}",
                       side->buffer->name, side->buffer->size(), needed, first.buffer->name,
                       members_);
        }
    }

    void set_counts(const Arguments &given)
    {
        for (auto [side, counts] :
             {std::pair(&input_, given.data_counts), {&result_, given.out_counts}}) {
            if (side->is_used && side->is_all)
                side->counts = to_counts(counts, *side->buffer, members_, unit_);
            else if (side->is_used)
                op().count = side->buffer->size() / unit_;
        }
        op().flags = WEFT_UNEVEN;
        uneven_.input_counts = input_.counts.data();
        uneven_.result_counts = result_.counts.data();
    }

    std::size_t members_;
    std::size_t root_;
    std::size_t unit_ = 1; ///< The bytes of one element. Data that is only moved goes as bytes.
    Side input_;
    Side result_;
    weft_uneven_op uneven_{};
};

} // namespace

Operation GroupHandle::post(std::string_view kind, const Arguments &given) const
{
    const Form *const form = std::ranges::find(forms, kind, &Form::name);
    if (form == std::end(forms))
        refuse("there is no collective '{}'", kind);
    auto state = std::make_shared<OperationState>();
    std::optional<Description> description;
    try {
        description.emplace(*form, given, rank, peers.size(), *state);
    } catch (...) {
        if (attached.get())
            post_refused();
        throw;
    }
    attached.endpoint.post(state, [&] { return weft_collective(handle(), &description->op()); });
    return {attached.endpoint, std::move(state)};
}

void GroupHandle::post_refused() const
{
    weft_collective_op invalid{};
    invalid.kind = UINT16_MAX;
    attached.endpoint.post(std::make_shared<OperationState>(), [&] {
        return weft_collective(handle(), &invalid) == WEFT_AGAIN ? WEFT_AGAIN : WEFT_OK;
    });
}

weft_group *GroupHandle::handle() const
{
    const OpenGroup *group = attached.get();
    if (!group)
        refuse("the group is closed; open another, with a new id");
    return group->handle;
}

void bind_collectives(nb::module_ &module)
{
    using OptionalBuffer = const std::optional<BufferArg> &;
    using Counts = const std::optional<IntsArg> &;
    nb::class_<GroupHandle>(module, "GroupHandle", "What weft.Group is built on.")
        .def(
            "__init__",
            [](GroupHandle *self, Endpoint &endpoint, const std::vector<Peer> &members,
               const IntArg &id) {
                std::vector<weft_peer> handles(members.size());
                std::ranges::transform(members, handles.begin(), &Peer::handle);
                const weft_group_options options = {sizeof options, handles.data(), handles.size(),
                                                    to_unsigned(id, "id")};
                weft_group *group = nullptr;
                check(endpoint.use(
                    [&] { return weft_group_open(endpoint.worker.endpoint, &options, &group); }));
                new (self) GroupHandle(endpoint, group, members);
            },
            "endpoint"_a, "members"_a, "id"_a)
        .def_prop_ro(
            "endpoint",
            [](const GroupHandle &self) -> Endpoint & { return self.attached.endpoint; },
            nb::rv_policy::none)
        .def_ro("peers", &GroupHandle::peers, nb::rv_policy::copy)
        .def_ro("rank", &GroupHandle::rank)
        .def(
            "post",
            [](const GroupHandle &self, const char *kind, OptionalBuffer data, OptionalBuffer out,
               nb::handle op, const IntArg &root, Counts data_counts,
               Counts out_counts) -> OperationOf<> {
                const auto or_none = [](const auto &given) {
                    return given ? nb::handle(*given) : Py_None;
                };
                return self.post(kind, {or_none(data), or_none(out), op, root, or_none(data_counts),
                                        or_none(out_counts)});
            },
            "kind"_a, "data"_a = nb::none(), "out"_a = nb::none(), "op"_a = nb::none(),
            "root"_a.none() = 0, "data_counts"_a = nb::none(), "out_counts"_a = nb::none())
        .def("close", [](GroupHandle &self) { self.attached.close(); });
}

} // namespace weft::python
