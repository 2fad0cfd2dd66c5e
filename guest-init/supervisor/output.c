#include "guest-init/supervisor/output.h"

#include <string.h>

struct cc_output_piece {
    cc_output_piece *older;
    cc_output_piece *newer;
    uint64_t offset;
    size_t len;
    uint8_t type;
    uint8_t data[];
};

bool cc_output_append(cc_output *output, cc_frame frame, cc_error *err) {
    cc_output_piece *piece = malloc(sizeof *piece + frame.payload.len);
    if (piece == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *piece = (cc_output_piece){output->newest, NULL, output->end, frame.payload.len, frame.type};
    memcpy(piece->data, frame.payload.data, piece->len);
    *(output->newest == NULL ? &output->oldest : &output->newest->newer) = piece;
    output->newest = piece;
    output->end += piece->len;
    output->cost += sizeof *piece + piece->len;
    return true;
}

void cc_output_trim(cc_output *output, size_t cost, uint64_t keep) {
    while (output->oldest != NULL && output->cost > cost &&
           output->start + output->oldest->len <= keep) {
        cc_output_piece *piece = output->oldest;
        output->oldest = piece->newer;
        *(piece->newer == NULL ? &output->newest : &piece->newer->older) = NULL;
        output->start += piece->len;
        output->cost -= sizeof *piece + piece->len;
        free(piece);
    }
}

cc_frame cc_output_at(const cc_output *output, uint64_t offset) {
    const cc_output_piece *piece = output->newest;
    while (piece->offset > offset) {
        piece = piece->older;
    }
    size_t skipped = offset - piece->offset;
    return (cc_frame){piece->type, {piece->data + skipped, piece->len - skipped}};
}
