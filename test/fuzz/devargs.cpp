// SPDX-License-Identifier: BSD-3-Clause
// A command line: EAL's options, and the keys of each --vdev. Neither EAL nor a link is started.
#include "core/configuration.hpp"
#include "runtime/eal.hpp"
#include "runtime/text.hpp"
#include "target.hpp"

namespace weft::fuzz {
namespace {

/// Each of the user's words goes to EAL or to Weft, in order and unchanged.
void expect_none_lost(const std::vector<std::string> &words, const EalOptions &options)
{
    std::vector<std::string> theirs;
    auto device = options.devices.begin();
    for (auto at = words.begin(); at != words.end(); ++at) {
        const bool apart = *at == "--vdev" && at + 1 != words.end();
        const std::string word = apart ? "--vdev=" + *++at : *at;
        if (device != options.devices.end() && word == "--vdev=" + *device)
            ++device;
        else
            theirs.push_back(word);
    }
    EXPECT(device == options.devices.end() && options.customised == !theirs.empty());
    EXPECT(theirs.size() <= options.arguments.size() &&
           std::equal(theirs.rbegin(), theirs.rend(), options.arguments.rbegin()));
}

std::string option_for(std::string device, const StatsRow &keys)
{
    for (const StatsField &key : keys.fields)
        device += fmt::format(",{}={}", key.name, key.text);
    return device;
}

/// The options that reports show, with every default spelt out.
std::vector<std::string> options_in_effect(const core::Configuration &configuration)
{
    std::vector<std::string> options = {option_for("weft_engine0", configuration.settings.keys)};
    for (const core::ConfiguredDevice &device : configuration.devices)
        if (!device.is_optional() && !device.bootstrap_only)
            options.push_back(option_for(device.name, device.keys));
    return options;
}

void expect_same_settings(const Settings &one, const Settings &other)
{
    EXPECT(one.budget == other.budget && one.shared_pool == other.shared_pool);
    EXPECT(one.connect_timeout == other.connect_timeout && one.linger == other.linger);
    EXPECT(one.peer_timeout == other.peer_timeout && one.yield == other.yield);
    EXPECT(one.reassembly_lcore == other.reassembly_lcore);
    EXPECT(one.rendezvous_lcore == other.rendezvous_lcore);
}

void fuzz_devargs(Input input)
{
    std::vector<std::string> words = input.words();
    const EalOptions options = EalOptions::from(pointers_to(words));
    expect_none_lost(words, options);

    const Result<core::Configuration> configuration = core::Configuration::from(options.devices);
    if (!configuration)
        return expect_explained(configuration.error().message);
    const std::vector<std::string> shown = options_in_effect(*configuration);
    const Result<core::Configuration> again = core::Configuration::from(shown);
    expect(bool(again), again ? "" : "what is shown can be given: " + again.error().message);
    EXPECT(options_in_effect(*again) == shown);
    expect_same_settings(configuration->settings, again->settings);
}

const Registration devargs("devargs", fuzz_devargs);

} // namespace
} // namespace weft::fuzz
