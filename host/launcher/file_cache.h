/* Guest files kept by SHA-256, shared by all launchers of one user. Only checked bytes enter, a
 * file of the wrong size is never used, and one that is open is not evicted. */
#ifndef CC_HOST_LAUNCHER_FILE_CACHE_H
#define CC_HOST_LAUNCHER_FILE_CACHE_H

#include "common/file.h"
#include "host/link/vm.h"

typedef struct {
    cc_path folder;
    uint64_t limit; /* Bytes. */
} cc_file_cache;

/* The user's cache, limited to $CC_CACHE_LIMIT_MIB. */
CC_MUST_USE bool cc_file_cache_open(cc_file_cache *out, cc_error *err);

/* Opens the file for reading, first asking the broker for it if the cache lacks it. */
CC_MUST_USE bool cc_file_cache_get(const cc_file_cache *cache, const cc_vm_file *file, int link_in,
                                   int link_out, int *out, cc_error *err);

/* Each makes an open file, which may have no name, appear read-only at the new `path`, or sets
 * errno. */
bool cc_file_link(int fd, const char *path);
bool cc_file_copy(int fd, uint64_t size, const char *path);

#endif
