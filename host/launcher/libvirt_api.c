#include "host/launcher/libvirt_api.h"

#include <dlfcn.h>
#include <stddef.h>

static void ignore_error(void *context, virErrorPtr error) {
    (void)context;
    (void)error;
}

bool cc_libvirt_api_load(cc_libvirt_api *out, cc_error *err) {
    void *library = dlopen("libvirt.so.0", RTLD_NOW | RTLD_LOCAL);
    if (library == NULL) {
        return CC_FAIL(
            err, CC_ERR_NOT_FOUND,
            "libvirt is missing (%s); install libvirt-daemon-system, or use the VMM qemu",
            dlerror());
    }
    bool found = true;
#define LOAD(name) found &= (out->name = dlsym(library, #name)) != NULL;
    CC_LIBVIRT_FUNCTIONS(LOAD)
#undef LOAD
    if (!found) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "libvirt.so.0 is too old; install 9.0 or later");
    }
    out->virSetErrorFunc(NULL, ignore_error);
    return true;
}
