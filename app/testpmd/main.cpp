// SPDX-License-Identifier: BSD-3-Clause
// weft-testpmd: measures Weft between processes. doc/testpmd.md is its manual.
#include "child.hpp"
#include "connector.hpp"
#include "cores.hpp"
#include "info.hpp"
#include "interrupt.hpp"
#include "listener.hpp"
#include "options.hpp"
#include "shell.hpp"
#include "sweep.hpp"
#include "team.hpp"

#include <cstdio>
#include <cstdlib>
#include <random>

namespace testpmd {
namespace {

weft::Result<weft::Runtime> start_runtime(const Options &options)
{
    std::vector<char *> arguments = options.eal;
    char dashes[] = "--";
    arguments.insert(arguments.end(), {dashes, nullptr});
    int argc = static_cast<int>(arguments.size() - 1);
    char **argv = arguments.data();
    return weft::Runtime::start(argc, argv);
}

/// Pins before any endpoint is opened, so that the pools lie on that core's NUMA node.
weft::Result<weft::Runtime> start_pinned(const Options &options, const Cores &cores,
                                         std::size_t rank)
{
    weft::Result<weft::Runtime> runtime = start_runtime(options);
    if (!runtime)
        return runtime;
    if (const weft::Result<> pinned = cores.pin(rank); !pinned)
        return pinned.error();
    return runtime;
}

weft::Result<> listen(weft::Result<weft::Runtime> runtime, const std::string &address,
                      const Child::SendLine &announce)
{
    if (!runtime)
        return runtime.error();
    weft::Result<Session> session = Session::listen(*runtime, address);
    if (!session)
        return session.error();
    announce(weft::to_string(session->endpoint().address()));
    return serve(*session);
}

weft::Result<> run_client(weft::Runtime &runtime, const std::string &address,
                          const Options &options, const std::deque<Statement> &file)
{
    weft::Result<Session> session = Session::connect(runtime, address);
    if (!session)
        return session.error();
    Connector connector(*session);
    if (weft::Result<> greeted = connector.greet(); !greeted)
        return greeted;
    catch_interrupts(); // Until now there was nothing to total or to close.
    const weft::Result<> outcome =
        options.takes_commands()
            ? Shell(*session, connector, options).run_commands(file)
            : sweep(options, [&](const Test &test) { return connector.start(test, options); });
    return outcome ? connector.send_quit() : outcome;
}

weft::Result<> connect(const Options &options, const std::deque<Statement> &file)
{
    weft::Result<weft::Runtime> runtime = start_runtime(options);
    return runtime ? run_client(*runtime, options.address, options, file) : runtime.error();
}

/// Processes that are forked from this one need no key file, whichever link joins them.
void set_random_job_key()
{
    std::random_device random;
    std::string key;
    while (key.size() < 64)
        key += std::to_string(random());
    if (const char *given = std::getenv("WEFT_JOB_KEY"); !given || *given == '\0')
        setenv("WEFT_JOB_KEY", key.c_str(), 1);
}

weft::Result<> run_pair(const Options &options, const std::deque<Statement> &file)
{
    set_random_job_key();
    const Cores cores;
    weft::Result<Child> child = Child::start([&](const Child::SendLine &tell) {
        return listen(start_pinned(options, cores, 1), "127.0.0.1:0", tell);
    });
    if (!child)
        return child.error();
    weft::Result<weft::Runtime> runtime = start_pinned(options, cores, 0);
    const weft::Result<std::string> address = runtime ? child->read_message() : runtime.error();
    if (!address)
        return address.error();
    const weft::Result<> conducted = run_client(*runtime, *address, options, file);
    return conducted ? child->wait() : child->explain(conducted.error());
}

weft::Result<> run_rank(const Options &options, const Cores &cores, std::size_t rank,
                        const std::function<weft::Result<>(Member &)> &meet)
{
    weft::Result<weft::Runtime> runtime = start_pinned(options, cores, rank);
    weft::Result<Member> member = runtime ? Member::open(*runtime) : runtime.error();
    const weft::Result<> met = member ? meet(*member) : member.error();
    return met ? member->run(options) : met;
}

weft::Result<> run_procs(const Options &options)
{
    set_random_job_key();
    const Cores cores;
    std::vector<Child> children;
    for (std::size_t rank = 1; rank < options.test.procs; ++rank) {
        weft::Result<Child> child = Child::start([&](const Child::SendLine &tell) {
            return run_rank(options, cores, rank, [&](Member &member) {
                tell(member.address());
                return member.join(options.test.procs);
            });
        });
        if (!child)
            return child.error();
        children.push_back(std::move(*child));
    }
    weft::Result<> outcome = run_rank(options, cores, 0, [&](Member &member) -> weft::Result<> {
        std::vector<std::string> addresses;
        for (Child &child : children) {
            const weft::Result<std::string> address = child.read_message();
            if (!address)
                return address.error();
            addresses.push_back(*address);
        }
        catch_interrupts();
        return member.assemble(addresses);
    });
    for (Child &child : children)
        outcome = outcome ? child.wait() : outcome;
    return outcome;
}

weft::Result<> run(const Options &options)
{
    const auto file =
        options.cmdline_file ? Script::load(*options.cmdline_file) : std::deque<Statement>();
    if (!file)
        return file.error();
    switch (options.role) {
    case Role::pair:
        return run_pair(options, *file);
    case Role::procs:
        return run_procs(options);
    case Role::listen:
        return listen(start_runtime(options), options.address, [](const std::string &address) {
            catch_interrupts();
            std::fprintf(stderr, "weft-testpmd: listening on %s\n", address.c_str());
        });
    case Role::connect:
        return connect(options, *file);
    case Role::info:
        return print_info(start_runtime(options), options.format);
    case Role::none:
    case Role::help:
        print_usage();
    }
    return {};
}

} // namespace
} // namespace testpmd

int main(int argc, char **argv)
{
    const auto options = testpmd::parse_options({argv, static_cast<std::size_t>(argc)});
    const weft::Result<> outcome = options ? testpmd::run(*options) : options.error();
    if (outcome)
        return EXIT_SUCCESS;
    std::fprintf(stderr, "weft-testpmd: %s\n", testpmd::printable(outcome.error().message).c_str());
    return EXIT_FAILURE;
}
