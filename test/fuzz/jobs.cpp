// SPDX-License-Identifier: BSD-3-Clause
// What makes processes a job: the launcher's variables, the job key file, and the registrations
// that reach rank 0.
#include "job/roster.hpp"
#include "runtime/key_file.hpp"
#include "target.hpp"

#include <filesystem>
#include <fstream>

namespace weft::fuzz {
namespace {

namespace fs = std::filesystem;

void fuzz_variables(Input &input)
{
    const auto given = input.get<std::uint16_t>();
    unsigned bit = 0;
    for (const char *name :
         {"RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT", "LOCAL_WORLD_SIZE", "PMIX_NAMESPACE",
          "SLURM_STEP_ID", "WEFT_JOB_NAME", "TORCHELASTIC_RUN_ID", "SLURM_JOB_ID"})
        EXPECT(((given >> bit++ & 1) != 0 ? setenv(name, input.word().c_str(), 1)
                                          : unsetenv(name)) == 0);

    const Result<std::optional<job::Launch>> launch = job::read_launch({});
    if (!launch)
        return expect_explained(launch.error().message);
    if (!*launch)
        return EXPECT(std::getenv("PMIX_NAMESPACE") && !std::getenv("RANK"));
    const auto is_in = [](const char *name, unsigned long long value) {
        const char *text = std::getenv(name);
        char *end = nullptr;
        return text && std::strtoull(text, &end, 10) == value && *end == '\0';
    };
    const job::Place place = (*launch)->place;
    EXPECT(is_in("RANK", place.rank) && is_in("WORLD_SIZE", place.size));
    EXPECT(place.rank < place.size && place.size <= WEFT_MAX_RANKS);
    if (place.size == 1)
        return;
    if (const Result<Address> master = resolve_address((*launch)->master))
        EXPECT(is_in("MASTER_PORT", master->port));
    else
        expect_explained(master.error().message);
}

/// Takes the place of the user's configuration folder.
class KeyFolder {
public:
    KeyFolder()
    {
        EXPECT(mkdtemp(path_.data()) && setenv("XDG_CONFIG_HOME", path_.c_str(), 1) == 0);
        EXPECT(load_key_file());
    }
    KeyFolder(const KeyFolder &) = delete;
    KeyFolder &operator=(const KeyFolder &) = delete;
    ~KeyFolder() { fs::remove_all(path_); }

    Result<JobKey> load(std::string_view text) const
    {
        EXPECT(std::ofstream(path_ + "/weft/job-key") << text);
        return load_key_file();
    }

private:
    std::string path_ = fs::temp_directory_path() / "weft-fuzz-XXXXXX";
};

void fuzz_key_file(Input &input)
{
    const KeyFolder folder;
    const std::string text(input.text());
    const Result<JobKey> key = folder.load(text);
    if (!key)
        return expect_explained(key.error().message);
    // As an editor on Windows saves it.
    const std::string mark = "\xef\xbb\xbf";
    const Result<JobKey> saved =
        folder.load((text.starts_with(mark) ? "" : mark) + text + "\r\n\r\n");
    EXPECT(key->is_set() && saved && saved->derive("label") == key->derive("label"));
}

void fuzz_roster(Input &input)
{
    const auto registration = [&](job::Place place) {
        job::Registration said{};
        said.place = place;
        input.damage(std::as_writable_bytes(std::span(said.address.bytes)));
        return said;
    };
    const std::uint32_t size = 1 + input.get() % 12U;
    job::Roster roster(registration({0, size}), Instant::max());
    std::map<weft_peer, job::Place> places = {{WEFT_ANY_PEER, {0, size}}};
    while (!input.empty()) {
        const unsigned choice = input.get();
        const weft_peer peer = WEFT_ANY_PEER + 1 + choice % 16;
        if ((choice & 16) != 0) {
            EXPECT(roster.remove(peer).has_value() == (places.erase(peer) == 1));
        } else {
            const std::uint32_t its_size = (choice & 32) != 0 ? 1U + input.get() : size;
            places[peer] = {input.get() % its_size, its_size};
            roster.add({peer, registration(places[peer]), Instant::max()});
        }

        std::set<std::uint32_t> ranks;
        bool has_conflict = false;
        for (const auto &[_, place] : places)
            has_conflict |= !ranks.insert(place.rank).second || place.size != size;
        EXPECT(roster.has_conflict() == has_conflict);
        EXPECT(roster.is_complete() == (!has_conflict && ranks.size() == size));
        if (!roster.is_complete())
            expect_explained(roster.describe_failure("start them").message);
    }
}

void fuzz_jobs(Input input)
{
    constexpr std::array parts = {fuzz_variables, fuzz_key_file, fuzz_roster};
    parts[input.get() % parts.size()](input);
}

const Registration jobs("jobs", fuzz_jobs);

} // namespace
} // namespace weft::fuzz
