/* The latest output of one command, in the order in which it was read. An offset counts the bytes
 * of all its outputs together. */
#ifndef CC_GUEST_SUPERVISOR_OUTPUT_H
#define CC_GUEST_SUPERVISOR_OUTPUT_H

#include "common/frame.h"

typedef struct cc_output_piece cc_output_piece;

/* All zeros is an empty one. */
typedef struct {
    cc_output_piece *oldest;
    cc_output_piece *newest;
    uint64_t start; /* It holds the offsets from `start` up to `end`. */
    uint64_t end;
    size_t cost; /* The memory that it takes. */
} cc_output;

CC_MUST_USE bool cc_output_append(cc_output *output, cc_frame frame, cc_error *err);

/* Forgets the oldest output until it costs at most `cost`, but nothing from `keep` on. */
void cc_output_trim(cc_output *output, size_t cost, uint64_t keep);

/* Some of the output at `offset`, which it must hold. Valid until the next trim. */
cc_frame cc_output_at(const cc_output *output, uint64_t offset);

#endif
