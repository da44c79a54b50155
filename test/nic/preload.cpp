// SPDX-License-Identifier: BSD-3-Clause
// Gives any program the cards that WEFT_NIC lists, through LD_PRELOAD. README.md has the syntax.
#include "nic/fabric.hpp"
#include "nic/nic.hpp"

#include <unistd.h>

#include <charconv>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <sstream>
#include <thread>

namespace weft::nic {
namespace {

[[noreturn]] void reject(const std::string &word)
{
    std::fprintf(
        stderr,
        "WEFT_NIC: cannot read \"%s\": give cards such as mlx5_0 or efa_0, each followed by "
        "its settings, as in mlx5_0,infiniband=1,efa_0,reads=0,reorder=0.1\n",
        word.c_str());
    _exit(2);
}

template <typename T>
T value_of(const std::string &setting)
{
    T value{};
    const char *end = setting.data() + setting.size();
    const auto result = std::from_chars(setting.data() + setting.find('=') + 1, end, value);
    if (result.ec != std::errc() || result.ptr != end)
        reject(setting);
    return value;
}

void take_setting(const std::string &setting, Card &card, Faults &faults)
{
    const std::map<std::string, bool *> switches{
        {"port_up", &card.port_up}, {"has_gid", &card.has_gid}, {"infiniband", &card.infiniband},
        {"reads", &card.reads},     {"writes", &card.writes},   {"blueflame", &card.blueflame},
        {"opens", &card.opens}};
    const std::string key = setting.substr(0, setting.find('='));
    if (switches.contains(key))
        *switches.at(key) = value_of<unsigned>(setting) != 0;
    else if (key == "gbits")
        card.gbits = value_of<unsigned>(setting);
    else if (key == "seed")
        faults.seed = value_of<std::uint64_t>(setting);
    else if (key == "locked_limit")
        faults.locked_limit = value_of<std::size_t>(setting);
    else if (key == "reorder" || key == "not_ready")
        (key == "reorder" ? faults.reorder : faults.not_ready) = value_of<double>(setting);
    else
        reject(setting);
}

// The others' cards end with this process.
void outstay_guests()
{
    using namespace std::chrono_literals;
    const auto deadline = std::chrono::steady_clock::now() + 10s;
    while (guest_count() > 0 && std::chrono::steady_clock::now() < deadline)
        std::this_thread::sleep_for(1ms);
}

[[gnu::constructor]] void install_from_environment()
{
    const char *text = std::getenv("WEFT_NIC");
    if (!text)
        return;
    std::vector<Card> cards;
    Faults faults;
    std::istringstream words(text);
    for (std::string word; std::getline(words, word, ',');) {
        const bool is_setting = word.find('=') != std::string::npos;
        if (is_setting && !cards.empty())
            take_setting(word, cards.back(), faults);
        else if (!is_setting && word.find('/') == std::string::npos &&
                 (word.starts_with("mlx5") || word.starts_with("efa")))
            cards.push_back({word.starts_with("efa") ? Kind::efa : Kind::mlx5, word});
        else
            reject(word);
    }
    install(cards);
    set(faults);
    std::atexit(outstay_guests);
}

} // namespace
} // namespace weft::nic
