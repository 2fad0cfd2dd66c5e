/* All of cc-unpack, from the bytes of an archive. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>

#include "host/image/unpack/unpack.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    /* An xz header may ask for a dictionary larger than the fuzzer allows. */
    if (memmem(data, size, "7zXZ", 4) != NULL) {
        return 0;
    }
    CC_AUTO_CLOSE int source = memfd_create("source", MFD_CLOEXEC);
    CC_AUTO_CLOSE int spool = memfd_create("spool", MFD_CLOEXEC);
    CC_AUTO_CLOSE int nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    CC_AUTO(json_t) *options = json_pack("{s:i,s:{}}", "max_size", 1 << 20, "overrides");
    CC_AUTO(json_t) *config = NULL;
    cc_error err;
    if (pwrite(source, data, size, 0) != (ssize_t)size) {
        abort();
    }
    (void)!cc_unpack(&(cc_unpack_files){source, nowhere, nowhere, spool}, options, &config, &err);
    return 0;
}
