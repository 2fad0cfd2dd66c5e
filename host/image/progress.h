/* Progress on standard error: a line that is rewritten on a terminal, and few lines elsewhere. */
#ifndef CC_IMAGE_PROGRESS_H
#define CC_IMAGE_PROGRESS_H

#include "common/clock.h"

/* `CC_AUTO(cc_progress) progress = {0};` */
typedef struct {
    bool quiet;
    char stage[96];
    bool line_is_open;
    cc_deadline next;
} cc_progress;

/* `total` is 0 if it is not known. */
void cc_progress_bytes(cc_progress *progress, const char *stage, uint64_t done, uint64_t total);

/* A line of its own. */
__attribute__((format(printf, 2, 3))) void cc_progress_say(cc_progress *progress,
                                                           const char *format, ...);

/* Ends the current line. */
void cc_progress_drop(cc_progress *progress);

#endif
