/* The numbers of the control service, by which the broker calls cc-init itself.
 * docs/guest-control.md describes it. */
#ifndef CC_COMMON_CHANNEL_CONTROL_H
#define CC_COMMON_CHANNEL_CONTROL_H

#include <stddef.h>

typedef enum {
    CC_CONTROL_REQUEST = 1, /* Broker: JSON with "op". */
    CC_CONTROL_RESULT = 2,  /* Guest: JSON. */
    CC_CONTROL_ERROR = 3,   /* Guest, in place of any frame: JSON with a cc_code and a message. */
    CC_CONTROL_PART = 4,    /* A byte that is 1 if the part is relative, then its name. */
    CC_CONTROL_DATA = 5,    /* A 64-bit offset, then bytes. */
    CC_CONTROL_FREE = 6,    /* A 64-bit offset and length. */
    CC_CONTROL_END = 7,     /* Broker, after the last part of a restore: the result of the save. */
} cc_control_type;

#define CC_CONTROL_BLOCK 4096
#define CC_CONTROL_DATA_MAX ((size_t)1 << 20)
#define CC_CONTROL_MAX (CC_CONTROL_DATA_MAX + 8)
#define CC_CONTROL_NAME_SIZE 64 /* Of a part or a save, with the NUL. */
#define CC_CONTROL_NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789.-"
#define CC_CONTROL_PARTS_MAX 1024
#define CC_CONTROL_DISK "disk"

#define CC_PATH_RULES_MAX 64

#endif
