// SPDX-License-Identifier: BSD-3-Clause
// A message is a row of 64-bit big-endian numbers, and then text:
//
//     version  quit
//     version  round      size burst depth pool handling count op key page  "mode"
//     version  done       number
//     version  refusal    "reason"
//     version  hello
//     version  abort
#include "control.hpp"

#include "mode.hpp"

#include <initializer_list>

namespace testpmd {
namespace {

constexpr std::uint64_t version = 0x77656674'00000002; // "weft", 2
constexpr std::size_t longest_control_message = 1024;

struct Kind {
    enum : std::uint64_t { quit, round, done, refusal, hello, abort };
};

std::string encode(std::initializer_list<std::uint64_t> numbers, std::string_view text = {})
{
    std::string bytes;
    for (const std::uint64_t number : numbers)
        for (int shift = 56; shift >= 0; shift -= 8)
            bytes += static_cast<char>(number >> shift);
    return bytes.append(text).substr(0, longest_control_message);
}

/// Stays bad once a number was missing or out of range.
class Reader {
public:
    explicit Reader(std::string_view bytes) : rest_(bytes) { number({version, version}); }

    std::uint64_t number(Range range = {0, UINT64_MAX})
    {
        const std::string_view bytes = rest_.substr(0, sizeof(std::uint64_t));
        rest_.remove_prefix(bytes.size());
        std::uint64_t value = 0;
        for (const char byte : bytes)
            value = value << 8 | static_cast<unsigned char>(byte);
        good_ = good_ && bytes.size() == sizeof value && range.holds(value);
        return good_ ? value : range.least;
    }

    std::string_view text() const { return rest_; }
    bool good() const { return good_; }

private:
    std::string_view rest_;
    bool good_ = true;
};

weft::Error not_understood(const std::string &what)
{
    return {WEFT_ERR_PROTOCOL,
            "cannot understand " + what + "; run the same version of weft-testpmd on both sides"};
}

} // namespace

std::string encode_order(const ControlRequest &order)
{
    const Round *const round = std::get_if<Round>(&order);
    if (!round)
        return encode({version, std::holds_alternative<Hello>(order) ? Kind::hello : Kind::quit});
    const Test &test = round->test;
    return encode({version, Kind::round, test.size, test.burst, test.depth, test.pool,
                   static_cast<std::uint64_t>(test.handling), round->count,
                   static_cast<std::uint64_t>(test.op), static_cast<std::uint64_t>(round->key),
                   test.page},
                  test.mode->name);
}

weft::Result<ControlRequest> decode_order(std::string_view bytes)
{
    Reader reader(bytes);
    const std::uint64_t kind = reader.number();
    if (reader.good() && (kind == Kind::quit || kind == Kind::hello))
        return kind == Kind::hello ? ControlRequest(Hello()) : ControlRequest(Quit());

    Round next;
    next.test.size = reader.number(size_range);
    next.test.burst = reader.number(burst_range);
    next.test.depth = reader.number(depth_range);
    next.test.pool = reader.number({0, 1}) == 1;
    next.test.handling =
        static_cast<DataMode>(reader.number({0, static_cast<std::uint64_t>(DataMode::verify)}));
    next.count = reader.number(count_range);
    next.test.op = static_cast<Op>(reader.number({0, std::size(op_names) - 1}));
    next.key = weft::Key{reader.number()};
    next.test.page = reader.number(size_range);
    next.test.mode = find_mode(reader.text());
    // An incast's receives name no peer, so this side would not learn of the other's death.
    if (!reader.good() || kind != Kind::round || !next.test.mode || next.test.mode == &incast_mode)
        return not_understood("the connecting side's parameters");
    return ControlRequest(next);
}

std::string encode_answer(const ControlReply &answer)
{
    return answer ? encode({version, Kind::done, *answer})
                  : encode({version, Kind::refusal}, answer.error().message);
}

std::string encode_abort() { return encode({version, Kind::abort}); }

ControlReply decode_answer(std::string_view bytes)
{
    Reader reader(bytes);
    const std::uint64_t kind = reader.number();
    if (kind == Kind::abort)
        return weft::Error{WEFT_ERR_PEER_GONE, "the listener was interrupted; start it again"};
    if (kind == Kind::refusal)
        return weft::Error{WEFT_ERR_REJECTED, "the listener says: " + std::string(reader.text())};
    const std::uint64_t number = reader.number();
    return reader.good() && kind == Kind::done ? ControlReply(number)
                                               : not_understood("the listener's answer");
}

} // namespace testpmd
