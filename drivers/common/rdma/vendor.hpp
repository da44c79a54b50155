// SPDX-License-Identifier: BSD-3-Clause
// A card's own library fits only the libibverbs of its release, and the process may have brought
// another than the system's. So Weft links to none, and uses the one that libibverbs has loaded.
#pragma once

#include <dlfcn.h>

namespace weft::rdma {

/// It becomes null if the library is not loaded, and so the host has no such card.
template <typename Function>
void load_symbol(const char *library, Function *&function, const char *name, const char *version)
{
    void *loaded = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    function = loaded ? reinterpret_cast<Function *>(dlvsym(loaded, name, version)) : nullptr;
    if (loaded)
        dlclose(loaded); // libibverbs keeps it.
}

} // namespace weft::rdma
