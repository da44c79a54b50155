// SPDX-License-Identifier: BSD-3-Clause
#include "ethdev/loaded_pmds.hpp"

#include "runtime/text.hpp"

#include <link.h>

#include <array>
#include <cstring>
#include <span>

namespace weft::ethdev {

// DPDK has no public call that lists PCI ids. Each driver holds them as text, for dpdk-pmdinfo.py.
LoadedPmds::LoadedPmds()
{
    struct Found {
        std::array<std::pair<const char *, std::string_view>, 1024> segments;
        std::size_t count = 0;
    } found; // Fixed, because nothing may throw while the loader's lock is held.
    const auto add_segments = [](dl_phdr_info *library, std::size_t, void *data) {
        auto &[segments, count] = *static_cast<Found *>(data);
        const char *name = std::strstr(library->dlpi_name, "librte_net_");
        for (const auto &header : std::span(library->dlpi_phdr, library->dlpi_phnum)) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr)
            const auto *start = reinterpret_cast<const char *>(library->dlpi_addr + header.p_vaddr);
            if (name && header.p_type == PT_LOAD && (header.p_flags & (PF_R | PF_W)) == PF_R &&
                count < segments.size())
                segments[count++] = {name + std::strlen("librte_"), {start, header.p_filesz}};
        }
        return 0;
    };
    dl_iterate_phdr(add_segments, &found);

    constexpr std::string_view mark = "PMD_INFO_STRING=";
    for (auto [file, rest] : std::span(found.segments).first(found.count))
        while (const void *at = memmem(rest.data(), rest.size(), mark.data(), mark.size())) {
            rest = {static_cast<const char *>(at) + mark.size(), rest.end()};
            pmds_.push_back({{file, std::strcspn(file, ".")}, rest.substr(0, rest.find('\0'))});
        }
}

std::string LoadedPmds::find(unsigned long vendor, unsigned long device) const
{
    const std::string ids = fmt::format("[{}, {}, ", vendor, device);
    for (const Pmd &pmd : pmds_) // net_ice_dcf lists the ids of net_iavf, but leaves them to it.
        if (pmd.info.find(ids) != pmd.info.npos && pmd.info.find("_dcf\"") == pmd.info.npos)
            return pmd.name;
    return {};
}

} // namespace weft::ethdev
