/* The scratch disk's size and first contents. The guest trusts nothing on the host's disk, and
 * has no time to format one, so it is sent the few blocks of an empty file system. */
#ifndef CC_BROKER_GUEST_SCRATCH_H
#define CC_BROKER_GUEST_SCRATCH_H

#include "common/json.h"

/* `asked_mib`, or the default for that much memory if it is 0. A size that the guest's memory
 * cannot hold the tags of is CC_ERR_USAGE. */
CC_MUST_USE bool cc_scratch_size(uint32_t memory_mib, uint32_t asked_mib, uint32_t *out_mib,
                                 cc_error *err);

/* The session's "scratch". Runs mke2fs. */
CC_MUST_USE bool cc_scratch_describe(uint32_t memory_mib, uint32_t disk_mib, json_t **out,
                                     cc_error *err);

#endif
