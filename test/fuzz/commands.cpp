// SPDX-License-Identifier: BSD-3-Clause
// weft-testpmd's command files, its options, and the orders that it passes to its other side.
#include "control.hpp"
#include "mode.hpp"
#include "runtime/descriptor.hpp"
#include "script.hpp"
#include "target.hpp"

#include <sys/mman.h>

#include <iterator>
#include <sstream>

// Only the parsers are linked, so no input can run anything. They need the modes' names.
namespace testpmd {
namespace {

weft::Result<RoundFunction> no_drill(Member & /*member*/, const Test & /*test*/) { std::abort(); }

constexpr Mode named(std::string_view name, decltype(Mode::prepare) prepare = nullptr)
{
    return {.name = name, .prepare = prepare, .work = nullptr, .step = nullptr};
}

} // namespace

const Mode pingpong_mode = named("pingpong");
const Mode stream_mode = named("stream");
const Mode unexpected_mode = named("unexpected");
const Mode wakeup_mode = named("wakeup");
const Mode allreduce_mode = named("allreduce", no_drill);
const Mode alltoall_mode = named("alltoall", no_drill);
const Mode incast_mode = named("incast", no_drill);

} // namespace testpmd

namespace weft::fuzz {
namespace {

using namespace testpmd;

/// What is accepted is within its range, so the other side understands it too.
void expect_can_be_ordered(const Options &options)
{
    EXPECT(procs_range.holds(options.test.procs) && !options.sizes.empty());
    EXPECT(options.stats_period >= Seconds(0) && options.stats_period <= std::chrono::days(1));
    Round round{.test = options.test_of(options.sizes.front()), .count = options.count.value_or(1)};
    round.test.procs = Test().procs;
    if (!round.test.mode || round.test.mode->prepare)
        round.test.mode = &stream_mode;
    const Result<ControlRequest> order = decode_order(encode_order(round));
    EXPECT(order && std::get<Round>(*order).test == round.test);
    EXPECT(std::get<Round>(*order).count == round.count);
    EXPECT(parse_amount(amount_text(round.count)) == round.count);
}

/// Empty if a line is too long.
std::deque<Statement> read_in_pieces(std::string_view text, std::size_t piece)
{
    const Descriptor file(memfd_create("commands", MFD_CLOEXEC));
    Script script("file");
    std::deque<Statement> statements;
    for (std::size_t at = 0;;) {
        const std::string_view part = text.substr(at, piece);
        EXPECT(pwrite(file.get(), part.data(), part.size(), off_t(at)) == std::ssize(part));
        at += part.size();
        const Result<bool> more = script.read(file.get(), statements);
        if (!more)
            expect_explained(more.error().message);
        if (!more || !*more)
            return more ? statements : std::deque<Statement>();
    }
}

std::string replaced(std::string text, std::string_view from, std::string_view to)
{
    for (std::size_t at = text.find(from); at != std::string::npos;
         at = text.find(from, at + to.size()))
        text.replace(at, from.size(), to);
    return text;
}

/// No word of an accepted line is dropped or cut short.
void expect_read_whole(std::string line, const Command &command)
{
    if (line.starts_with("\xef\xbb\xbf"))
        line.erase(0, 3);
    std::istringstream text(replaced(line.substr(0, line.find('#')), "\xc2\xa0", " "));
    const std::vector<std::string> words(std::istream_iterator<std::string>(text), {});
    if (command.verb == Verb::set)
        EXPECT(words == std::vector<std::string>{"set", command.setting, command.value});
    else if (command.verb == Verb::sleep)
        EXPECT(words.size() == 2 &&
               Seconds(std::strtod(words[1].c_str(), nullptr)) == command.time);
    else if (command.verb == Verb::nothing)
        EXPECT(words.empty());
    else
        EXPECT(words.size() == (words.at(0) == "show" || words[0] == "clear" ? 2 : 1));
}

void fuzz_command_file(std::size_t piece, std::string_view text)
{
    std::istringstream lines(replaced(replaced(std::string(text), "\r\n", "\n"), "\r", "\n"));
    Options options;
    std::size_t number = 0;
    for (const auto &[place, command] : read_in_pieces(text, piece)) {
        EXPECT(place == "file, line " + std::to_string(++number) + ": ");
        std::string line;
        std::getline(lines, line);
        if (!command) {
            expect_explained(printable(command.error().message));
            continue;
        }
        expect_read_whole(line, *command);
        if (command->verb == Verb::set)
            EXPECT(change_setting(options, command->setting, command->value));
    }
    EXPECT(number == 0 || lines.eof());
    expect_can_be_ordered(options);
}

void fuzz_options(std::vector<std::string> words)
{
    words.insert(words.begin(), "weft-testpmd");
    std::vector<char *> arguments = pointers_to(words);
    const Result<Options> options = parse_options(arguments);
    if (options)
        expect_can_be_ordered(*options);
    else
        expect_explained(printable(options.error().message));
}

void fuzz_orders(std::string_view bytes)
{
    if (const Result<ControlRequest> order = decode_order(bytes))
        EXPECT(bytes.starts_with(encode_order(*order)));
    else
        expect_explained(order.error().message);
    if (const ControlReply answer = decode_answer(bytes))
        EXPECT(bytes.starts_with(encode_answer(answer)));
}

void fuzz_commands(Input input)
{
    const std::size_t choice = input.get();
    if (choice == 0)
        fuzz_options(input.words());
    else if (choice == 1)
        fuzz_orders(input.text());
    else
        fuzz_command_file(choice - 1, input.text());
}

const Registration commands("commands", fuzz_commands);

} // namespace
} // namespace weft::fuzz
