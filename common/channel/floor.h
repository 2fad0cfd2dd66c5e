/* What `cc-sandbox bench file-transfer` asks of its floor guest, in one byte. The guest writes a
 * byte when it has booted, and one after each task but the download. */
#ifndef CC_COMMON_CHANNEL_FLOOR_H
#define CC_COMMON_CHANNEL_FLOOR_H

#include <stddef.h>

#define CC_FLOOR_TRANSFER_SIZE ((size_t)256 << 20)

typedef enum {
    CC_FLOOR_UPLOAD = 'u',   /* Read that many bytes from the port. */
    CC_FLOOR_DOWNLOAD = 'd', /* Write them to it. */
    CC_FLOOR_CIPHER = 'c',   /* Encrypt them as the channel does, and drop the result. */
} cc_floor_task;

#endif
