/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/loader.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static const char module_name[] = "libweft-ompi.so";

void load_module(void)
{
    Dl_info stub;
    const char *slash = dladdr(module_name, &stub) ? strrchr(stub.dli_fname, '/') : NULL;
    const int folder_length = slash ? (int)(slash + 1 - stub.dli_fname) : 0;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s%s", folder_length, slash ? stub.dli_fname : "", module_name);
    if (!dlopen(path, RTLD_NOW))
        fprintf(stderr, "mca_pml_weft: %s; install Weft again\n", dlerror());
}

void *module_symbol(const char *name)
{
    /* By its soname, which finds it whichever folder it came from. It is never unloaded. */
    void *module = dlopen(module_name, RTLD_NOW | RTLD_NOLOAD);
    return module ? dlsym(module, name) : NULL;
}
