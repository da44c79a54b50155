// SPDX-License-Identifier: BSD-3-Clause
// The provider as a guest in a process, and its peers in others.
#include "ofi/side.hpp"
#include "support/output.hpp"
#include "support/process.hpp"

#include <dlfcn.h>
#include <sched.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <thread>

using namespace weft::test;

namespace {

/// For telling the parent.
std::string output_as_line(const std::function<void()> &work)
{
    std::string text = output_of(work);
    std::ranges::replace(text, '\n', '|');
    return text;
}

std::string hear_from(const std::string &role, const std::string &variable)
{
    Process process(role, {}, {"env", variable});
    std::string said = process.hear();
    process.join();
    return said;
}

/// The lines of a thread's status that start with one of these.
std::string status_lines(const std::filesystem::path &thread,
                         std::initializer_list<std::string_view> starts)
{
    std::ifstream status(thread / "status");
    std::string lines;
    for (std::string line; std::getline(status, line);)
        if (std::ranges::any_of(starts, [&](auto start) { return line.starts_with(start); }))
            lines += line;
    return lines;
}

std::vector<std::filesystem::path> threads()
{
    return {std::filesystem::directory_iterator("/proc/self/task"), {}};
}

std::string as_line(const Name &name)
{
    std::string line;
    for (const std::byte each : name)
        line += std::to_string(std::to_integer<unsigned>(each)) + " ";
    return line;
}

Name from_line(const std::string &line)
{
    std::istringstream numbers(line);
    Name name{};
    for (unsigned number = 0; std::byte & each : name)
        each = numbers >> number ? static_cast<std::byte>(number) : std::byte{};
    return name;
}

void introduce(const Side &side, const Process &peer)
{
    peer.tell(as_line(name_of(side.ep)));
    side.insert(from_line(peer.hear()));
}

/// For this scope, peers may be silent for a short while only.
class Impatience {
public:
    static constexpr std::chrono::milliseconds limit{1500};

    Impatience()
    {
        if (const char *given = std::getenv(variable))
            usual_ = given;
        const std::string option =
            " --vdev=weft_engine0,peer_timeout=" + std::to_string(limit.count()) + "ms";
        setenv(variable, (usual_ + option).c_str(), 1);
    }
    ~Impatience() { setenv(variable, usual_.c_str(), 1); }

private:
    static constexpr const char *variable = "FI_WEFT_ARGS";
    std::string usual_;
};

} // namespace

ROLE(guest)
{
    const auto state = [] {
        std::string handlers;
        for (int signal = 1; signal < SIGRTMIN - 2; ++signal) {
            struct sigaction action{};
            sigaction(signal, nullptr, &action);
            handlers += std::to_string(reinterpret_cast<std::uintptr_t>(action.sa_handler));
        }
        return handlers + status_lines("/proc/thread-self", {"Name", "Cpus_allowed:", "SigBlk"});
    };
    get_info(weft_hints().get());
    const std::vector<std::filesystem::path> own_threads = threads();
    const std::string before = state();
    const std::string output = output_as_line([&] {
        const Pair pair;
        pair.flush();
        for (const std::filesystem::path &thread : threads()) {
            const std::string blocked = status_lines(thread, {"SigBlk:"}).substr(7);
            CHECK(std::ranges::count(own_threads, thread) != 0 ||
                  (std::stoull(blocked, nullptr, 16) >> (SIGALRM - 1) & 1) != 0);
        }
    });
    CHECK_EQ(state(), before);
    tell_parent(output);
}

TEST(the_process_keeps_its_cores_signals_and_output)
{
    CHECK_EQ(hear_from("guest", "FI_WEFT_STATS=0"), "");
    // EAL pins the thread that starts it to that core.
    CHECK_EQ(hear_from("guest", "FI_WEFT_ARGS=-l " + std::to_string(sched_getcpu())), "");
}

ROLE(inquirer)
{
    const Info info = get_info(weft_hints().get());
    const Owned<fid_fabric> fabric = open_fabric(*info);
    Dl_info provider{};
    CHECK(dladdr(fabric->ops, &provider) != 0);
    const auto lcores = reinterpret_cast<unsigned (*)()>(
        dlsym(dlopen(provider.dli_fname, RTLD_NOW | RTLD_NOLOAD), "rte_lcore_count"));
    if (!lcores)
        return CHECK(!"the provider brings EAL");
    CHECK(lcores() == 0);
    const Side side;
    CHECK(lcores() != 0);
}

TEST(only_a_domain_starts_eal) { Process("inquirer").join(); }

ROLE(misconfigured)
{
    const Info info = get_info(weft_hints().get());
    const Owned<fid_fabric> fabric = open_fabric(*info);
    fid_domain *domain = nullptr;
    int result = 0;
    tell_parent(
        output_as_line([&] { result = fi_domain(fabric.get(), info.get(), &domain, nullptr); }));
    CHECK(result < 0);
}

TEST(bad_arguments_give_one_line_and_the_process_goes_on)
{
    const std::pair<std::string, std::string> mistakes[] = {
        {"--vdev=weft_pigeon0", "weft_pigeon0"},
        {"--vdev=weft_shm0,ring=3", "ring"},
        {"--bogus", "--bogus"},
        {"--help", "--help"},
        {"-l 999", "999"},
        {"--lcores=0@999,1@998", "EAL"},
        {"udp", "udp"},
        {"--no-pci stray", "stray"},
    };
    for (const auto &[arguments, culprit] : mistakes) {
        const std::string said = hear_from("misconfigured", "FI_WEFT_ARGS=" + arguments);
        CHECK_CONTAINS(said, "FI_WEFT_ARGS");
        CHECK_CONTAINS(said, culprit);
        CHECK_EQ(std::ranges::count(said, '|'), 1);
    }
}

ROLE(demanding)
{
    const Info hints = weft_hints();
    hints->caps = arguments.empty() ? FI_MSG | FI_MULTICAST : FI_MSG;
    int result = 0;
    const std::string log = output_as_line([&] { get_info(hints.get(), &result); });
    CHECK_EQ(result, -FI_ENODATA);
    tell_parent(log);
}

TEST(the_log_says_why_hints_cannot_be_met)
{
    CHECK_CONTAINS(hear_from("demanding", "FI_LOG_LEVEL=info"), "caps asks for [FI_MULTICAST]");
}

TEST(an_interface_that_is_not_there_is_named)
{
    Process process("demanding", {"little"}, {"env", "FI_WEFT_IFACE=nowhere0"});
    CHECK_CONTAINS(process.hear(), "FI_WEFT_IFACE");
    process.join();
}

ROLE(counted)
{
    tell_parent(output_as_line([] {
        const Pair pair;
        std::uint64_t word = 0;
        const Owned<fid_mr> region = pair.b.expose(std::as_writable_bytes(std::span(&word, 1)), 1);
        POST(fi_inject_write(pair.a.ep, "x", 1, other, 0, 1));
        for (int each = 0; each < 2; ++each)
            POST(fi_inject_atomic(pair.a.ep, "x", 1, other, 1, 1, FI_INT8, FI_SUM));
        for (int each = 0; each < 3; ++each)
            pair.flush();
    }));
}

TEST(statistics_name_the_driver_and_what_it_carried)
{
    const std::string driver = is_over_udp() ? "udp" : "shm";
    const std::string said = hear_from("counted", "FI_WEFT_STATS=1");
    CHECK(said.starts_with("weft: ") && std::ranges::count(said, '|') == 2);
    // b closes first, so a's connection has ended by the time that it is counted.
    CHECK_CONTAINS(said, " " + driver + " sent=0 received=3 rma=0 atomics=0|weft: ");
    CHECK_CONTAINS(said, " " + driver + " sent=3 received=0 rma=1 atomics=2|");
}

ROLE(datagrams_counted)
{
    tell_parent(output_as_line([] {
        const Pair pair({.type = FI_EP_DGRAM});
        pair.flush();
    }));
}

TEST(statistics_count_datagrams)
{
    const std::string said = hear_from("datagrams_counted", "FI_WEFT_STATS=1");
    CHECK_CONTAINS(said, " datagrams sent=0 received=1|");
    CHECK_CONTAINS(said, " datagrams sent=1 received=0|");
}

ROLE(network_only)
{
    constexpr int shared_memory_permitted = 11; // It has a name from 1.19 on.
    tell_parent(output_as_line([] {
        Pair pair({.caps = FI_TAGGED | FI_REMOTE_COMM, .enabled = false}, {.enabled = false});
        CHECK_EQ(pair.a.info->caps & FI_LOCAL_COMM, 0U);
        const bool no = false;
        CHECK_EQ(
            fi_setopt(&pair.b.ep->fid, FI_OPT_ENDPOINT, shared_memory_permitted, &no, sizeof no),
            0);
        pair.meet();
        pair.flush();
    }));
}

TEST(local_peers_use_the_network_if_shared_memory_is_not_wanted)
{
    const std::string said = hear_from("network_only", "FI_WEFT_STATS=1");
    CHECK_CONTAINS(said, " udp sent=0 received=1 ");
    CHECK_CONTAINS(said, " udp sent=1 received=0 ");
}

ROLE(computing)
{
    const Side side;
    std::uint64_t word = 40;
    const Owned<fid_mr> region = side.expose(std::as_writable_bytes(std::span(&word, 1)), 1);
    side.insert(from_line(hear_parent()));
    tell_parent(as_line(name_of(side.ep)));
    const std::vector<std::byte> out = payload(1'000'000, 1);
    POST(fi_tsend(side.ep, out.data(), out.size(), nullptr, other, 1, context(1)));
    hear_parent();
    POST(fi_tinject(side.ep, &word, sizeof word, other, 2));
    side.expect(context(1), FI_TAGGED | FI_SEND);
}

TEST(a_peer_that_makes_no_call_is_served_and_not_taken_for_dead)
{
    const Impatience impatience;
    Process peer("computing");
    const Side side;
    introduce(side, peer);
    Inbox in(1'000'000);
    POST(fi_trecv(side.ep, in.room().data(), in.room().size(), nullptr, other, 1, 0, context(1)));
    side.expect(context(1), FI_TAGGED | FI_RECV);
    CHECK(in.has(1'000'000, 1));
    std::uint64_t word = 2;
    POST(fi_atomic(side.ep, &word, 1, nullptr, other, 0, 1, FI_UINT64, FI_SUM, context(2)));
    side.expect(context(2), FI_ATOMIC | FI_WRITE);

    POST(fi_trecv(side.ep, &word, sizeof word, nullptr, other, 2, 0, context(3)));
    fi_cq_tagged_entry entry;
    CHECK_EQ(fi_cq_sread(side.cq.get(), &entry, 1, nullptr, Impatience::limit.count() * 3 / 2),
             -FI_EAGAIN);
    peer.tell("go on");
    side.expect(context(3), FI_TAGGED | FI_RECV);
    CHECK_EQ(word, 42U);
    peer.join();
}

TEST(a_receive_from_a_killed_peer_fails)
{
    const Impatience impatience;
    Process peer("computing");
    const Side side;
    introduce(side, peer);
    POST(fi_trecv(side.ep, nullptr, 0, nullptr, other, 1, 0, context(1)));
    side.expect(context(1), FI_TAGGED | FI_RECV, FI_ETRUNC);
    POST(fi_trecv(side.ep, nullptr, 0, nullptr, other, 2, 0, context(2)));
    peer.kill();
    side.expect(context(2), FI_TAGGED | FI_RECV, FI_ECONNRESET);
}

ROLE(careless)
{
    // Static, so that it is never closed and yet no leak.
    static const Pair *const pair = new Pair;
    pair->flush();
}

TEST(a_process_may_exit_without_closing) { Process("careless").join(); }
