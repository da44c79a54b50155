// SPDX-License-Identifier: BSD-3-Clause
// Collective operations, among endpoints of two nodes and among processes.
#include "conformance/processes.hpp"
#include "conformance/sleep.hpp"
#include "support/trial.hpp"

#include <complex>
#include <cstring>
#include <list>
#include <random>

using namespace weft;
using namespace weft::test;
using namespace std::chrono_literals;

namespace {

/// Members that alternate between the workers of two nodes.
struct Team {
    struct Member {
        Node &node;
        Endpoint endpoint;
        std::vector<Peer> peers = {};
        std::optional<Group> group = {};
    };

    explicit Team(std::size_t size) : nodes({.link = small_thresholds.link, .shares_worker = true})
    {
        for (std::size_t rank = 0; rank < size; ++rank) {
            Node &node = rank % 2 == 0 ? nodes.a : nodes.b;
            members.push_back(
                {node, must(node.runtime.open_endpoint({.worker = &node.worker.value()}))});
        }
        for (Member &member : members) {
            for (const Member &other : members)
                member.peers.push_back(
                    must(member.node.runtime.add_peer(other.endpoint.address())));
            member.group = must(Group::open(member.endpoint, member.peers));
        }
    }

    Group &operator[](std::size_t rank) { return members[rank].group.value(); }

    Completion next(std::size_t rank)
    {
        Member &member = members[rank];
        Completion done;
        poll_until([&] { return !member.endpoint.poll({&done, 1}).empty(); });
        return done;
    }

    std::string expect_failure(std::size_t rank, Status status)
    {
        const Completion done = next(rank);
        const std::string words = members[rank].node.runtime.explain(done);
        require(done.status == status && done.is(WEFT_COLLECTIVE), words);
        return words;
    }

    /// Has them all in flight at once. Each member posts all of them before the next one starts.
    void run(std::span<const Trial::Shape> shapes)
    {
        std::deque<Trial> trials;
        for (std::size_t rank = 0; rank < members.size(); ++rank)
            for (const Trial::Shape &shape : shapes)
                CHECK(trials.emplace_back(shape, rank, members.size()).post((*this)[rank]));
        for (std::size_t rank = 0; rank < members.size(); ++rank)
            for (std::size_t left = shapes.size(); left > 0; --left)
                Trial::check(members[rank].node.runtime, next(rank));
    }

    void run(const Trial::Shape &shape) { run({&shape, 1}); }

    Pair nodes;
    std::deque<Member> members;
};

/// Each kind, with each count. The counts of the tests lie on both sides of each algorithm's limit.
std::vector<Trial::Shape> shapes_of(std::size_t size, std::initializer_list<std::size_t> counts)
{
    std::mt19937_64 random(seed() + size);
    std::vector<Trial::Shape> shapes;
    for (const weft_collective_kind kind : all_collectives)
        for (const bool one_block = kind <= WEFT_ALLREDUCE; const std::size_t count : counts)
            shapes.push_back({kind, one_block || count < 1000 ? count : count / size,
                              random() % size, random() % 2 == 0});
    return shapes;
}

template <typename T>
T reduced(Operator op, T left, T right)
{
    const T none{};
    if (op == WEFT_OP_SUM || op == WEFT_OP_PRODUCT)
        return T(op == WEFT_OP_SUM ? left + right : left * right);
    if (op == WEFT_OP_LOGICAL_XOR)
        return T((left != none) != (right != none));
    if (op == WEFT_OP_LOGICAL_OR || op == WEFT_OP_LOGICAL_AND)
        return T(op == WEFT_OP_LOGICAL_OR ? left != none || right != none
                                          : left != none && right != none);
    if constexpr (requires { left & right; }) {
        if (op >= WEFT_OP_OR)
            return T(op == WEFT_OP_OR ? left | right
                                      : (op == WEFT_OP_AND ? left & right : left ^ right));
    }
    if constexpr (requires { left < right; })
        return op == WEFT_OP_MIN ? std::min(left, right) : std::max(left, right);
    return none;
}

/// Each member's input and result, as bytes that need not be aligned.
struct Operands {
    std::array<std::byte *, 2> inputs;
    std::array<std::byte *, 2> results;
};

template <typename T>
std::vector<T> random_terms(std::size_t count, std::mt19937_64 &random)
{
    std::vector<T> terms(count);
    for (T &element : terms)
        if constexpr (requires { element.imag(); })
            element = T(short(random() % 3), short(random() % 3 - 1));
        else
            element = T(short(random() % 9) - 4);
    return terms;
}

template <typename T>
void check_reductions(Team &team, const Operands &at, std::size_t count)
{
    std::mt19937_64 random(seed());
    const std::vector<T> terms[] = {random_terms<T>(count, random), random_terms<T>(count, random)};
    constexpr weft_type type = weft::detail::type_of<T>();
    for (int number = WEFT_OP_MIN; number <= WEFT_OP_AND_XOR; ++number) {
        const auto op = static_cast<Operator>(number);
        const bool exists =
            op <= WEFT_OP_XOR && op != WEFT_OP_DIFFERENCE && weft_atomic_size(op, type) != 0;
        for (const std::size_t rank : {0U, 1U}) {
            std::memcpy(at.inputs[rank], terms[rank].data(), count * sizeof(T));
            weft_collective_op call{};
            call.input = at.inputs[rank];
            call.result = at.results[rank];
            call.count = count;
            call.kind = WEFT_ALLREDUCE;
            call.type = type;
            call.op = static_cast<std::uint16_t>(op);
            CHECK_EQ(weft_collective(team[rank].handle(), &call) == WEFT_QUEUED, exists);
        }
        if (!exists)
            continue;
        CHECK(team.next(0).ok() && team.next(1).ok());
        std::vector<T> wanted(count);
        std::ranges::transform(terms[0], terms[1], wanted.begin(),
                               [op](T left, T right) { return reduced(op, left, right); });
        std::vector<T> found(count);
        std::memcpy(static_cast<void *>(found.data()), at.results[0], count * sizeof(T));
        CHECK(found == wanted);
        CHECK(std::memcmp(at.results[0], at.results[1], count * sizeof(T)) == 0);
    }
}

/// Of an odd number of elements, in at most `length` bytes.
void check_each_type(Team &team, const Operands &at, std::size_t length)
{
    [&]<typename... T>(T...) {
        (check_reductions<T>(team, at, (length / sizeof(T) - 1) | 1), ...);
    }(std::int8_t{}, std::uint8_t{}, std::int16_t{}, std::uint16_t{}, std::int32_t{},
      std::uint32_t{}, std::int64_t{}, std::uint64_t{}, __extension__ __int128_t{},
      __extension__ __uint128_t{}, 0.0F, 0.0, 0.0L, std::complex<float>{}, std::complex<double>{},
      std::complex<long double>{});
}

std::vector<Peer> add_all(Node &node, std::size_t size, const std::function<std::string()> &next)
{
    std::vector<Peer> peers;
    while (peers.size() < size)
        peers.push_back(must(node.runtime.add_peer(next())));
    return peers;
}

/// Starts the role for each rank, and tells each the addresses of all.
std::list<Process> start_members(const std::string &role, std::size_t size)
{
    std::list<Process> processes;
    while (processes.size() < size)
        processes.emplace_back(role, Arguments{std::to_string(size)});
    std::vector<std::string> addresses;
    for (const Process &process : processes)
        addresses.push_back(process.hear());
    for (const Process &process : processes)
        for (const std::string &address : addresses)
            process.tell(address);
    return processes;
}

/// Others may still need its answers.
void stay_until_dismissed(Node &node)
{
    tell_parent("done");
    for (Completion none; !parent_has_spoken();)
        CHECK(node.endpoint.wait({&none, 1}, 20ms).empty());
}

void dismiss(std::list<Process> &processes)
{
    for (const Process &process : processes)
        CHECK_EQ(process.hear(), "done");
    for (const Process &process : processes)
        process.tell("go");
    for (Process &process : processes)
        process.join();
}

} // namespace

TEST(all_nine_collectives_are_right_with_many_in_flight)
{
    for (const std::size_t size : {1U, 2U, 3U, 6U}) {
        Team team(size);
        team.run(shapes_of(size, {0, 1, 7, 60, 300, 3001, 40'003}));
    }
}

TEST(uneven_collectives_are_right_with_many_in_flight)
{
    for (const std::size_t size : {1U, 2U, 3U, 6U}) {
        std::vector<Trial::Shape> shapes = shapes_of(size, {0, 1, 2, 3, 60, 3001, 80'003});
        std::erase_if(shapes, [](const Trial::Shape &shape) { return shape.kind < WEFT_GATHER; });
        for (Trial::Shape &shape : shapes)
            shape.uneven = true;
        Team(size).run(shapes);
    }
}

TEST(uneven_counts_that_disagree_fail_on_all_and_change_no_result)
{
    constexpr std::size_t size = 5;
    struct Mistake {
        weft_collective_kind kind;
        std::size_t rank;
        void (*spoil)(Trial &);
        const char *words;
    };
    // Rank 1 is the root. No buffer is touched, so its real length does not matter.
    const Mistake mistakes[] = {
        {WEFT_GATHER, 4, [](Trial &its) { its.count += 3; },
         "rank 4 would send 3 more elements than rank 1 would receive"},
        {WEFT_SCATTER, 2, [](Trial &its) { its.count += 1; },
         "rank 1 would send 1 fewer elements than rank 2 would receive"},
        {WEFT_ALLGATHER, 0, [](Trial &its) { its.result_counts[0] = ++its.count; },
         "rank 0 would send 4 more elements than several ranks would receive"},
        {WEFT_REDUCE_SCATTER, 3, [](Trial &its) { its.input_counts[4] += 1; },
         "rank 3 would send 1 more elements than rank 4 would receive"},
        {WEFT_ALLTOALL, 4,
         [](Trial &its) { std::swap(its.result_counts[0], its.result_counts[2]); },
         "the members' counts differ; each member"},
    };
    Team team(size);
    for (const Mistake &mistake : mistakes) {
        const Trial::Shape shape = {mistake.kind, 5000, 1, false, true};
        std::deque<Trial> trials;
        std::vector<std::uint32_t> results(size * size * shape.count);
        for (std::size_t rank = 0; rank < size; ++rank) {
            Trial &trial = trials.emplace_back(shape, rank, size);
            if (rank == mistake.rank)
                mistake.spoil(trial);
            weft_uneven_op its = trial.uneven_op();
            its.op.input = its.op.input ? its.op.input : &shape;
            its.op.result = &results[rank * size * shape.count];
            CHECK_EQ(weft_collective(team[rank].handle(), &its.op), WEFT_QUEUED);
        }
        for (std::size_t rank = 0; rank < size; ++rank)
            CHECK_CONTAINS(team.expect_failure(rank, WEFT_ERR_MISMATCH), mistake.words);
        CHECK(results == std::vector<std::uint32_t>(results.size()));
        team.run(shape);
    }
}

TEST(each_uneven_collective_of_the_cpp_api_takes_spans_that_fit_its_counts)
{
    using Numbers = std::vector<int>;
    using Counts = std::array<std::size_t, 2>;
    Team team(2);
    constexpr Counts counts = {1, 2};
    const Counts sent[] = {{0, 3}, {2, 1}};
    const Counts received[] = {{0, 2}, {3, 1}};
    struct Buffers {
        Numbers own, all, gathered, everyones, part, exchanged, slice;
    } of[] = {{{1}, {1, 2, 3}, {}, Numbers(3), Numbers(1), Numbers(2), Numbers(1)},
              {{2, 3}, {10, 20, 30}, Numbers(3), Numbers(3), Numbers(2), Numbers(4), Numbers(2)}};
    for (const std::size_t rank : {0U, 1U}) {
        Group &group = team[rank];
        Buffers &mine = of[rank];
        CHECK(group.gatherv(mine.own, std::span(mine.gathered), counts, 1) &&
              group.allgatherv(mine.own, std::span(mine.everyones), counts) &&
              group.scatterv(mine.all, counts, std::span(mine.part), 0) &&
              group.alltoallv(mine.all, sent[rank], std::span(mine.exchanged), received[rank]) &&
              group.reduce_scatterv(WEFT_OP_SUM, mine.all, counts, std::span(mine.slice)));
        CHECK_CONTAINS(group.allgatherv(mine.own, std::span(mine.part), counts).error().message,
                       "does not fit its buffer");
        const Posted odd = group.reduce_scatterv(WEFT_OP_SUM, mine.all, counts, std::span<int>());
        CHECK_EQ(odd.status, WEFT_ERR_MISMATCH);
        CHECK_CONTAINS(odd.error().message, "elements for itself in this reduce-scatter");
    }
    for (int left = 5; left > 0; --left)
        CHECK(team.next(0).ok() && team.next(1).ok());
    CHECK(of[1].gathered == Numbers{1, 2, 3} && of[0].everyones == of[1].gathered);
    CHECK(of[0].part == Numbers{1} && of[1].part == Numbers{2, 3});
    CHECK(of[0].exchanged == Numbers{10, 20} && of[1].exchanged == Numbers{1, 2, 3, 30});
    CHECK(of[0].slice == Numbers{11} && of[1].slice == Numbers{22, 33});
}

TEST(half_floats_are_reduced_and_told_apart)
{
    Team team(2);
    const auto check = [&]<typename T>(T one, T two, T three) {
        for (const std::size_t count : {3U, 20'001U}) {
            std::vector<T> data[] = {std::vector(count, one), std::vector(count, two)};
            for (const std::size_t rank : {0U, 1U})
                CHECK(team[rank].allreduce(WEFT_OP_SUM, data[rank], std::span(data[rank])));
            CHECK(team.next(0).ok() && team.next(1).ok());
            CHECK(data[0] == std::vector(count, three) && data[1] == data[0]);
        }
    };
    check(Float16{0x3c00}, Float16{0x4000}, Float16{0x4200});
    check(BFloat16{0x3f80}, BFloat16{0x4000}, BFloat16{0x4040});

    Float16 half[1] = {};
    BFloat16 brain[1] = {};
    CHECK(team[0].allreduce(WEFT_OP_MAX, half, std::span(half)));
    CHECK(team[1].allreduce(WEFT_OP_MAX, brain, std::span(brain)));
    CHECK_CONTAINS(team.expect_failure(0, WEFT_ERR_MISMATCH),
                   "of 1 float16 by max, but rank 1 posted allreduce of 1 bfloat16");
    team.expect_failure(1, WEFT_ERR_MISMATCH);
    CHECK_EQ(weft_atomic_size(WEFT_OP_SUM, WEFT_FLOAT16), 0U);
}

TEST(a_repeated_uneven_collective_takes_its_new_counts)
{
    Team team(2);
    const int inputs[2][3] = {{1, 2, 3}, {4, 5, 6}};
    std::array<int, 3> results[2] = {};
    std::size_t sent[2][2];
    std::size_t received[2][2];
    // The operations differ only in what their arrays hold.
    for (const std::size_t kept : {1U, 2U}) {
        for (const std::size_t rank : {0U, 1U}) {
            sent[rank][rank] = received[rank][rank] = kept;
            sent[rank][1 - rank] = received[rank][1 - rank] = 3 - kept;
            weft_uneven_op its = {{}, sent[rank], received[rank]};
            its.op.input = inputs[rank];
            its.op.result = results[rank].data();
            its.op.kind = WEFT_ALLTOALL;
            its.op.type = WEFT_INT32;
            its.op.flags = WEFT_UNEVEN;
            CHECK_EQ(weft_collective(team[rank].handle(), &its.op), WEFT_QUEUED);
        }
        CHECK(team.next(0).ok() && team.next(1).ok());
        CHECK(results[0] == (kept == 1 ? std::array{1, 4, 5} : std::array{1, 2, 4}));
    }
}

TEST(a_repeated_collective_takes_its_new_input)
{
    Team team(2);
    std::array<std::uint64_t, 2> values{};
    std::array<std::uint64_t, 2> sums{};
    for (std::uint64_t round = 1; round <= 50; ++round) {
        values = {round, 1000 * round};
        for (const std::size_t rank : {0U, 1U})
            CHECK(team[rank].allreduce(WEFT_OP_SUM, {&values[rank], 1}, std::span(&sums[rank], 1)));
        CHECK(team.next(0).ok() && team.next(1).ok());
        CHECK(sums[0] == 1001 * round && sums[1] == 1001 * round);
    }
}

TEST(each_collective_of_the_cpp_api_takes_spans_of_its_lengths)
{
    Team team(2);
    struct Buffers {
        std::array<int, 2> own, shared, total, part, slice;
        std::array<int, 4> all, gathered, everyones, exchanged;
    } of[2] = {};
    for (int rank = 0; Buffers & mine : of) {
        mine.shared = mine.own = {10 * rank + 1, 10 * rank + 2};
        mine.all = {rank, rank + 2, rank + 4, rank + 6};
        Group &group = team[std::size_t(rank++)];
        CHECK(group.barrier() && group.broadcast(std::span(mine.shared), 1) &&
              group.reduce(WEFT_OP_MAX, mine.own, std::span(mine.total), 0) &&
              group.gather(mine.own, std::span(mine.gathered), 1) &&
              group.allgather(mine.own, std::span(mine.everyones)) &&
              group.scatter(mine.all, std::span(mine.part), 0) &&
              group.alltoall(mine.all, std::span(mine.exchanged)) &&
              group.reduce_scatter(WEFT_OP_SUM, mine.all, std::span(mine.slice)));
        CHECK_CONTAINS(group.allgather(mine.own, std::span(mine.part)).error().message,
                       "wrong length");
        CHECK_CONTAINS(
            group.reduce_scatter(WEFT_OP_SUM, mine.all, std::span<int>()).error().message,
            "wrong length");
    }
    for (int left = 8; left > 0; --left)
        CHECK(team.next(0).ok() && team.next(1).ok());
    using std::array;
    CHECK(of[0].shared == array{11, 12} && of[0].total == array{11, 12});
    CHECK(of[1].gathered == array{1, 2, 11, 12} && of[0].everyones == of[1].gathered);
    CHECK(of[1].part == array{4, 6} && of[1].exchanged == array{4, 6, 5, 7});
    CHECK(of[0].slice == array{1, 5} && of[1].slice == array{9, 13});
}

TEST(reductions_have_each_type_and_operator)
{
    constexpr std::size_t length = 608;
    std::array<std::array<std::byte, length>, 4> memory;
    Team team(2);
    check_each_type(
        team, {{memory[0].data(), memory[1].data()}, {memory[2].data(), memory[3].data()}}, length);
}

TEST(large_reductions_have_each_type_and_operator_in_unaligned_buffers)
{
    // Each half goes in segments, and then by rendezvous.
    for (const std::size_t length : {9'000U, 40'000U}) {
        std::vector<std::byte> ordinary(2 * length + 3);
        Team team(2);
        const Buffer pooled = must(team.nodes.b.runtime.allocate(length + 5));
        // Rank 1 works in place, in a buffer that a local peer can read.
        std::byte *both = &pooled.bytes()[5];
        check_each_type(team, {{&ordinary[1], both}, {&ordinary[length + 3], both}}, length);
    }
}

TEST(large_reductions_are_right_in_pool_buffers)
{
    constexpr std::size_t count = 160'001;
    Team team(2);
    const auto allocate = [](Node &node) {
        return must(node.runtime.allocate(2 * count * sizeof(double)));
    };
    const Buffer buffers[] = {allocate(team.nodes.a), allocate(team.nodes.b)};
    std::byte *first = buffers[0].bytes().data();
    std::byte *second = buffers[1].bytes().data();
    check_reductions<double>(team, {{first, second}, {first + count * sizeof(double), second}},
                             count);
}

TEST(large_reductions_are_right_beyond_what_a_link_holds)
{
    for (const std::size_t size : {2U, 3U}) {
        Team team(size);
        const Trial::Shape shapes[] = {{WEFT_ALLREDUCE, 700'001},
                                       {WEFT_ALLREDUCE, 700'001, 0, true},
                                       {WEFT_REDUCE, 400'003, 1, true},
                                       {WEFT_REDUCE_SCATTER, 200'003}};
        team.run(shapes);
    }
}

TEST(reductions_give_the_same_bits_on_every_member)
{
    constexpr std::size_t size = 7;
    Team team(size);
    std::mt19937_64 random(seed());
    // Any bits at all: sums that depend on their order, and zeros and NaNs of both signs.
    const auto check = [&]<typename T>(T, Operator op, std::size_t count) {
        std::vector<std::vector<T>> data(size, std::vector<T>(count));
        for (std::size_t rank = 0; rank < size; ++rank) {
            for (T &element : data[rank]) {
                fill(std::as_writable_bytes(std::span(&element, 1)), random());
                const auto number = T(std::bit_cast<float>(std::uint32_t(random())));
                element = random() % 3 == 0 ? number * 0 : number;
            }
            CHECK(team[rank].allreduce(op, data[rank], std::span(data[rank])));
        }
        for (std::size_t rank = 0; rank < size; ++rank) {
            CHECK(team.next(rank).ok());
            CHECK(std::ranges::equal(std::as_bytes(std::span(data[rank])),
                                     std::as_bytes(std::span(data[0]))));
        }
    };
    for (const Operator op : {WEFT_OP_SUM, WEFT_OP_PRODUCT, WEFT_OP_MIN}) {
        check(0.0F, op, 1001);
        check(0.0, op, 5001);
        check(0.0L, op, 101);
    }
}

TEST(collectives_never_meet_a_users_receive_and_count_as_one_send)
{
    Pair pair({.counts = true}, {.endpoint = {.lend_limit = 64}});
    Inbox tagged(64);
    Inbox untagged(64);
    pair.a.recv(tagged.room(), {.ignore = ~std::uint64_t{0}});
    pair.a.recv(untagged.room(), {.flags = WEFT_UNTAGGED});
    const Peer of_a[] = {pair.a.add(pair.a), pair.to_b};
    const Peer of_b[] = {pair.to_a, pair.b.add(pair.b)};
    Trial at_a({WEFT_ALLREDUCE, 100'000}, 0, 2);
    Trial at_b({WEFT_ALLREDUCE, 100'000}, 1, 2);

    // Its messages wait at a node that has no group yet.
    Group b = must(Group::open(pair.b.endpoint, of_b));
    CHECK(at_b.post(b) && b.barrier({.flags = WEFT_QUIET}));
    poll_for(20ms);
    CHECK(!must(pair.a.endpoint.peek({.ignore = ~std::uint64_t{0}})));
    Group a = must(Group::open(pair.a.endpoint, of_a));
    CHECK(at_a.post(a) && a.barrier({.flags = WEFT_QUIET}));
    Trial::check(pair.a.runtime, pair.a.next());
    Trial::check(pair.b.runtime, pair.b.next());
    poll_until([&] { return pair.a.counters[0].poll().done == 2; });
    CHECK_EQ(pair.a.counters[1].poll().done, 0U);
    CHECK(tagged.is_blank_from(0) && untagged.is_blank_from(0));
    CHECK(pair.a.endpoint.cancel(nullptr) && pair.a.endpoint.cancel(nullptr));
    pair.a.expect(WEFT_ERR_CANCELED);
    pair.a.expect(WEFT_ERR_CANCELED);
    pair.a.expect_idle();
    pair.b.expect_idle();
}

TEST(no_collective_ends_before_every_member_has_posted_it)
{
    Team team(3);
    std::deque<Trial> trials;
    for (const std::size_t rank : {0U, 1U, 2U}) {
        poll_for(10ms);
        for (Completion done; Team::Member & member : team.members)
            CHECK(member.endpoint.poll({&done, 1}).empty());
        for (const weft_collective_kind kind : all_collectives)
            CHECK(trials.emplace_back(Trial::Shape{kind, 1}, rank, 3).post(team[rank]));
    }
    for (std::size_t left = trials.size(); left > 0; --left)
        Trial::check(team.members[left % 3].node.runtime, team.next(left % 3));
}

TEST(a_group_says_try_again_at_its_limit)
{
    Team team(2);
    for (int posted = 0; posted < WEFT_MAX_COLLECTIVES; ++posted)
        CHECK(team[0].barrier({.flags = WEFT_QUIET}));
    CHECK(team[0].barrier().again());
    for (int posted = 0; posted < WEFT_MAX_COLLECTIVES; ++posted)
        CHECK(team[1].barrier({.flags = WEFT_QUIET}));
    for (const std::size_t rank : {0U, 1U})
        post([&] { return team[rank].barrier(); });
    CHECK(team.next(0).ok() && team.next(1).ok());
}

TEST(members_that_disagree_all_get_an_error_and_the_group_goes_on)
{
    constexpr std::size_t size = 5;
    Team team(size);
    const Trial::Shape usual = {WEFT_REDUCE, 100, 1};
    const std::pair<Trial::Shape, const char *> odd_ones[] = {
        {{WEFT_REDUCE, 99, 1}, "reduce of 99 uint32 by sum with root 1"},
        {{WEFT_REDUCE, 0, 1}, "reduce of 0 "},
        {{WEFT_REDUCE, 100'000, 1}, "reduce of 100000 "}, // That has another algorithm.
        {{WEFT_REDUCE, 100, 4}, "with root 4"},
        {{WEFT_ALLTOALL, 100}, "all-to-all of 100 uint32"},
        {{WEFT_REDUCE_SCATTER, 100, 0, false, true}, "uneven reduce-scatter of uint32 by sum"},
        {{WEFT_REDUCE, 100, size}, "refused there"},
    };
    for (std::size_t turn = 0; const auto &[odd, words] : odd_ones) {
        const std::size_t odd_rank = turn++ % size;
        std::deque<Trial> trials;
        std::vector<std::size_t> accepted;
        for (std::size_t rank = 0; rank < size; ++rank) {
            Trial &trial = trials.emplace_back(rank == odd_rank ? odd : usual, rank, size);
            if (const Posted posted = trial.post(team[rank]))
                accepted.push_back(rank);
            else
                CHECK_CONTAINS(posted.error().message, "root 5 is outside the group");
        }
        CHECK_EQ(accepted.size(), odd.root == size ? size - 1 : size);
        for (const std::size_t rank : accepted) {
            const std::string explained = team.expect_failure(rank, WEFT_ERR_MISMATCH);
            CHECK_CONTAINS(explained, "rank " + show(odd_rank) + " posted ");
            CHECK_CONTAINS(explained, words);
            CHECK_CONTAINS(explained, "reduce of 100 uint32 by sum with root 1");
        }
        team.run(usual);
    }
}

TEST(a_group_refuses_bad_input)
{
    Team team(2);
    Team::Member &first = team.members[0];
    const auto refusal = [&](std::vector<Peer> members, std::uint64_t id, Status status) {
        return must_fail(Group::open(first.endpoint, members, id), status);
    };
    const Peer self = first.peers[0];
    CHECK_CONTAINS(refusal({}, 1, WEFT_ERR_INVALID), "no members");
    CHECK_CONTAINS(refusal({first.peers[1]}, 1, WEFT_ERR_INVALID), "outside the group");
    CHECK_CONTAINS(refusal({self, self}, 1, WEFT_ERR_INVALID), "twice");
    CHECK_CONTAINS(refusal({self, Peer{12345}}, 1, WEFT_ERR_INVALID), "rank 1: the peer handle");
    CHECK_CONTAINS(refusal({self}, 0, WEFT_ERR_INVALID), "has had a group with the id 0");
    CHECK_CONTAINS(refusal({self}, ~std::uint64_t{0}, WEFT_ERR_LIMIT), "44 bits");
    constexpr std::uint64_t highest_id = (std::uint64_t{1} << WEFT_GROUP_ID_BITS) - 1;
    CHECK_CONTAINS(refusal({self}, highest_id + 1, WEFT_ERR_LIMIT), "44 bits");
    CHECK(Group::open(first.endpoint, {&self, 1}, highest_id)); // It closes again at once.
    CHECK_CONTAINS(refusal({self}, highest_id, WEFT_ERR_INVALID), "has had a group");
    const weft_group_options endless = {sizeof endless, reinterpret_cast<const weft_peer *>(&self),
                                        std::size_t{1} << 31, 2};
    weft_group *unopened = nullptr;
    CHECK_EQ(weft_group_open(first.endpoint.handle(), &endless, &unopened), WEFT_ERR_LIMIT);
    CHECK_CONTAINS(must_fail(first.endpoint.close(), WEFT_ERR_BUSY), "a group open");

    CompletionQueue foreign = must(team.nodes.b.worker.value().open_queue());
    Group alone = must(Group::open(first.endpoint, {&self, 1}, 1));
    Trial trial({WEFT_ALLREDUCE, 4}, 0, 1);
    const auto refused = [&](auto &&spoil) {
        weft_collective_op op = trial.op();
        spoil(op);
        return weft_collective(alone.handle(), &op) < WEFT_AGAIN ? weft_last_error() : "accepted";
    };
    CHECK_CONTAINS(refused([](auto &op) { op.kind = 9; }), "`kind` or `flags`");
    CHECK_CONTAINS(refused([](auto &op) { op.flags = WEFT_MORE; }), "`kind` or `flags`");
    CHECK_CONTAINS(refused([](auto &op) { op.flags = WEFT_UNEVEN; }), "leave WEFT_UNEVEN out");
    CHECK_CONTAINS(refused([](auto &op) { op.type = 18; }), "no weft_type");
    CHECK_CONTAINS(refused([](auto &op) { op.op = 999; }), "cannot reduce uint32");
    CHECK_CONTAINS(refused([](auto &op) { op.count = ~std::size_t{0}; }), "more than memory");
    CHECK_CONTAINS(refused([](auto &op) { op.input = nullptr; }), "null");
    CHECK_CONTAINS(refused([](auto &op) { op.input = static_cast<char *>(op.result) + 4; }),
                   "overlap");
    CHECK_CONTAINS(refused([&](auto &op) { op.cq = foreign.handle(); }), "not one of the");
    Trial huge({WEFT_ALLTOALL, 4, 0, false, true}, 0, 1);
    huge.input_counts = huge.result_counts = {~std::size_t{0} / 4 + 2};
    CHECK_CONTAINS(huge.post(alone).error().message, "more than memory");
    CHECK(trial.post(alone));
    Trial::check(first.node.runtime, team.next(0));
}

namespace {

/// It leaves after so many polls in an operation, or with -1 before it.
void close_in_the_middle(const Trial::Shape &shape, std::size_t leaver, int polls)
{
    constexpr std::size_t size = 5;
    std::deque<Trial> trials;
    Team team(size);
    team.run({WEFT_BARRIER});
    for (std::size_t rank = 0; rank < size; ++rank)
        if (rank != leaver || polls >= 0)
            CHECK(trials.emplace_back(shape, rank, size).post(team[rank]));
    for (int left = polls; left > 0; --left)
        for (Team::Member &member : team.members)
            member.endpoint.poll({});
    team.members[leaver].group.reset();

    // It may have got far enough for some, but the next operation fails on all.
    for (std::size_t rank = 0; rank < size; ++rank) {
        if (rank == leaver && polls < 0)
            continue;
        if (const Completion done = team.next(rank); done.ok() && polls > 0)
            Trial::check(team.members[rank].node.runtime, done);
        else
            CHECK_EQ(done.status, rank == leaver ? WEFT_ERR_CANCELED : WEFT_ERR_PEER_GONE);
        CHECK(rank == leaver || team[rank].barrier());
    }
    for (std::size_t rank = 0; rank < size; ++rank)
        if (rank != leaver)
            CHECK_CONTAINS(team.expect_failure(rank, WEFT_ERR_PEER_GONE),
                           "lost rank " + show(leaver));
    // Nothing is left waiting.
    team.nodes.a.expect_idle();
    team.nodes.b.expect_idle();
}

} // namespace

TEST(a_member_that_closes_its_group_fails_the_others_operations)
{
    for (const Trial::Shape shape :
         {Trial::Shape{WEFT_ALLTOALL, 30'000}, {WEFT_ALLREDUCE, 150'000}})
        for (const std::size_t leaver : {0U, 4U})
            for (const int polls : {-1, 0, 3, 10})
                close_in_the_middle(shape, leaver, polls);
}

TEST(a_member_that_was_never_there_fails_the_operation)
{
    Pair pair({.engine = ",connect_timeout=100ms"});
    const Peer members[] = {pair.a.add(pair.a), pair.to_b};
    must(pair.b.close());
    Group group = must(Group::open(pair.a.endpoint, members));
    CHECK(group.barrier());
    CHECK_EQ(pair.a.expect(WEFT_ERR_UNREACHABLE).other(), pair.to_b);
}

TEST(collectives_advance_in_a_wait_and_in_the_background)
{
    need_real_time();
    if (!Bed::current().signals_arrivals())
        skip("a sleeper only looks now and then here");
    Pair pair({}, {.endpoint = {.flags = WEFT_BACKGROUND}});
    const Peer of_a[] = {pair.a.add(pair.a), pair.to_b};
    const Peer of_b[] = {pair.to_a, pair.b.add(pair.b)};
    Trial at_a({WEFT_ALLREDUCE, 300'000}, 0, 2);
    Trial at_b({WEFT_ALLREDUCE, 300'000}, 1, 2);
    Group a = must(Group::open(pair.a.endpoint, of_a));
    Group b = must(Group::open(pair.b.endpoint, of_b));
    CHECK(at_a.post(a) && at_b.post(b));
    Trial::check(pair.a.runtime, sleep_for_next(pair.a));
    Trial::check(pair.b.runtime, pair.b.next());
}

ROLE(member_of_every_size)
{
    Node node(0, {.engine = ",peer_timeout=60s,connect_timeout=60s"});
    tell_parent(node.text());
    const std::vector<Peer> peers = add_all(node, std::stoul(arguments[0]), hear_parent);
    const auto rank = std::size_t(std::ranges::find(peers, node.add(node)) - peers.begin());
    for (std::size_t size = peers.size(); size > rank; --size) {
        const Group group = must(Group::open(node.endpoint, std::span(peers).first(size), size));
        CHECK_EQ(group.rank(), rank);
        std::deque<Trial> trials;
        for (const Trial::Shape &shape : shapes_of(size, {1, 40, 20'011}))
            CHECK(trials.emplace_back(shape, rank, size).post(group));
        for (std::size_t left = trials.size(); left > 0; --left)
            Trial::check(node.runtime, sleep_for_next(node));
    }
    stay_until_dismissed(node);
}

TEST(collectives_are_right_on_one_to_seventeen_processes)
{
    need_processes();
    std::list<Process> processes = start_members("member_of_every_size", 17);
    dismiss(processes);
}

ROLE(member_until_one_dies)
{
    Node node(0, {.engine = ",peer_timeout=20s,connect_timeout=3s"});
    tell_parent(node.text());
    const std::vector<Peer> peers = add_all(node, std::stoul(arguments[0]), hear_parent);
    const Group group = must(Group::open(node.endpoint, peers));
    // The last rank is a leaf of the first three, and most members never talk to it.
    const Trial::Shape shapes[] = {{WEFT_BROADCAST, 1},
                                   {WEFT_BROADCAST, 2000},
                                   {WEFT_SCATTER, 50'000},
                                   {WEFT_ALLREDUCE, 500'000}};
    for (std::size_t round = 0;; ++round) {
        Trial trial(shapes[round % std::size(shapes)], group.rank(), group.size());
        CHECK(trial.post(group));
        if (const Completion done = sleep_for_next(node); done.ok()) {
            trial.check();
        } else {
            CHECK_EQ(done.other(), peers.back());
            CHECK_CONTAINS(node.runtime.explain(done), "lost rank " + show(peers.size() - 1));
            break;
        }
        if (round == 3)
            tell_parent("running");
    }
    stay_until_dismissed(node);
}

TEST(a_killed_member_fails_the_operation_on_all_the_others)
{
    need_processes();
    std::list<Process> processes = start_members("member_until_one_dies", 6);
    for (const Process &process : processes)
        CHECK_EQ(process.hear(), "running");
    processes.pop_back();
    dismiss(processes);
}
