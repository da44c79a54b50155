// SPDX-License-Identifier: BSD-3-Clause
// The calls that Open MPI makes on a window. It has checked their arguments, and has dealt with
// MPI_PROC_NULL.
#include "ompi/osc/accumulate.hpp"
#include "ompi/osc/dynamic.hpp"
#include "ompi/osc/entry.h"
#include "ompi/osc/epochs.hpp"

namespace weft::ompi::osc {
namespace {

using Type = ompi_datatype_t *;

/// Calls `function(window, arguments...)`.
template <auto function>
int on_window(ompi_win_t *win, auto... arguments)
{
    return error_of([&] { function(Window::of(win), arguments...); });
}

/// Calls `function(access, origin, target)`.
template <auto function>
int on_target(ompi_win_t *win, ompi_request_t **request, const auto &origin,
              const TargetBuffer &target)
{
    return error_of([&] {
        Access access(win, target.rank, request);
        function(access, origin, target);
    });
}

std::size_t elements(int count) { return static_cast<std::size_t>(count); }

/// For put() and get().
template <auto function, typename Pointer>
int copy(Pointer origin, int origin_count, Type origin_type, int rank, std::ptrdiff_t displacement,
         int count, Type type, ompi_win_t *win, ompi_request_t **request)
{
    return on_target<function>(win, request, Buffer{origin, elements(origin_count), origin_type},
                               {rank, displacement, elements(count), type});
}

int raccumulate(const void *origin, int origin_count, Type origin_type, int rank,
                std::ptrdiff_t displacement, int count, Type type, ompi_op_t *op, ompi_win_t *win,
                ompi_request_t **request)
{
    const Accumulate call = {op, {origin, elements(origin_count), origin_type}};
    return on_target<accumulate>(win, request, call, {rank, displacement, elements(count), type});
}

int rget_accumulate(const void *origin, int origin_count, Type origin_type, void *result,
                    int result_count, Type result_type, int rank, std::ptrdiff_t displacement,
                    int count, Type type, ompi_op_t *op, ompi_win_t *win, ompi_request_t **request)
{
    const Accumulate call = {op,
                             {origin, elements(origin_count), origin_type},
                             Buffer{result, elements(result_count), result_type}};
    return on_target<accumulate>(win, request, call, {rank, displacement, elements(count), type});
}

int on_element(ompi_win_t *win, const Accumulate &call, int rank, std::ptrdiff_t displacement)
{
    if (!ompi_datatype_is_predefined(call.origin.type))
        return MPI_ERR_TYPE;
    return on_target<accumulate>(win, nullptr, call, {rank, displacement, 1, call.origin.type});
}

int fetch_and_op(const void *origin, void *result, Type type, int rank, std::ptrdiff_t displacement,
                 ompi_op_t *op, ompi_win_t *win)
{
    return on_element(win, {op, {origin, 1, type}, Buffer{result, 1, type}}, rank, displacement);
}

int compare_and_swap(const void *origin, const void *compare, void *result, Type type, int rank,
                     std::ptrdiff_t displacement, ompi_win_t *win)
{
    const Accumulate call = {MPI_REPLACE, {origin, 1, type}, Buffer{result, 1, type}, compare};
    return on_element(win, call, rank, displacement);
}

/// Programs often leave an epoch open, so this ends it.
int free_window(ompi_win_t *win)
{
    const std::unique_ptr<Window> window(&Window::of(win));
    const int error = end_all_access(*window);
    // After an error the program keeps its handle.
    win->w_flags |= OMPI_WIN_FREED;
    return first_error(error, window->barrier());
}

using Win = ompi_win_t *;

constexpr auto flush_rank = [](int rank, Win win) { return on_window<flush>(win, rank); };

constexpr ompi_osc_base_module_t calls = {
    .osc_win_shared_query = nullptr,
    .osc_win_attach = on_window<attach>,
    .osc_win_detach = on_window<detach>,
    .osc_free = free_window,

    .osc_put = [](auto... all) { return copy<put>(all..., nullptr); },
    .osc_get = [](auto... all) { return copy<get>(all..., nullptr); },
    .osc_accumulate = [](auto... all) { return raccumulate(all..., nullptr); },
    .osc_compare_and_swap = compare_and_swap,
    .osc_fetch_and_op = fetch_and_op,
    .osc_get_accumulate = [](auto... all) { return rget_accumulate(all..., nullptr); },
    .osc_rput = copy<put>,
    .osc_rget = copy<get>,
    .osc_raccumulate = raccumulate,
    .osc_rget_accumulate = rget_accumulate,

    .osc_fence = [](int promises, Win win) { return on_window<fence>(win, promises); },
    .osc_start = [](ompi_group_t *group, int promises,
                    Win win) { return on_window<start>(win, group, promises); },
    .osc_complete = on_window<complete>,
    .osc_post = [](ompi_group_t *group, int promises,
                   Win win) { return on_window<post>(win, group, promises); },
    .osc_wait = on_window<wait>,
    .osc_test = [](Win win,
                   int *ended) { return error_of([&] { *ended = test(Window::of(win)); }); },

    .osc_lock = [](int type, int rank, int promises,
                   Win win) { return on_window<lock>(win, type, rank, promises); },
    .osc_unlock = [](int rank, Win win) { return on_window<unlock>(win, rank); },
    .osc_lock_all = [](int promises, Win win) { return on_window<lock_all>(win, promises); },
    .osc_unlock_all = on_window<unlock_all>,
    .osc_sync = on_window<sync>,
    .osc_flush = flush_rank,
    .osc_flush_all = on_window<flush_all>,
    .osc_flush_local = flush_rank,
    .osc_flush_local_all = on_window<flush_all>,
};

/// Above all of Open MPI's own components, except where its `sm` can map the whole window. That
/// needs no atomic instruction for each element, and so is much faster at long accumulates.
int priority(ompi_win_t *, void **, std::size_t, int, ompi_communicator_t *comm, opal_info_t *,
             int flavor)
{
    constexpr int below_sm = 99;
    if (flavor == MPI_WIN_FLAVOR_SHARED)
        return -1;
    const bool is_local = !ompi_group_have_remote_peers(comm->c_local_group);
    return flavor == MPI_WIN_FLAVOR_ALLOCATE && is_local ? below_sm : 250;
}

int create(ompi_win_t *win, void **base, std::size_t size, int displacement_unit,
           ompi_communicator_t *comm, opal_info_t *, int flavor, int *model)
{
    *model = MPI_WIN_UNIFIED;
    return error_of([&] {
        win->w_osc_module = new Window(comm, flavor, base, size, displacement_unit);
        *win->w_osc_module = calls;
    });
}

} // namespace
} // namespace weft::ompi::osc

const weft_osc_entry weft_ompi_osc = {
    .is_selected = [] { return weft::ompi::context.is_open(); },
    .query = weft::ompi::osc::priority,
    .create = weft::ompi::osc::create,
};
