#include "host/broker/sandbox/rehearsal.h"

#include <string.h>

#include "common/channel/call.h"
#include "host/broker/images/store.h"

#define TIMEOUT_MS 120000

static bool await_exit(int stream, cc_deadline deadline, cc_error *err) {
    CC_AUTO(cc_buffer) storage = {0};
    uint64_t taken = 0;
    for (cc_frame frame; cc_frame_read(stream, CC_CALL_MAX, deadline, &storage, &frame, err);) {
        if (frame.type == CC_CALL_EXIT) {
            return true;
        }
        if (frame.type == CC_CALL_ERROR) {
            return CC_FAIL(err, CC_ERR_SYSTEM, "the shell did not start: %.200s",
                           cc_buffer_text(&storage));
        }
        if (frame.type != CC_CALL_RESULT) {
            uint8_t offset[8];
            taken += frame.payload.len;
            cc_store_le(offset, sizeof offset, taken);
            /* The exit may be here already, and the stream closed. */
            (void)!cc_frame_write(stream, CC_CALL_TAKEN, CC_BYTES_OF(offset), deadline, err);
        }
    }
    return false;
}

bool cc_guest_rehearse(cc_guest *guest, cc_error *err) {
    const cc_spec *spec = &guest->spec;
    CC_AUTO(cc_image) built_in = {0};
    bool base = strcmp(spec->image, CC_IMAGE_DEFAULT) == 0;
    if (!cc_image_store_open(guest->fleet->broker, CC_BUILT_IN_TENANT,
                             base ? CC_IMAGE_DEFAULT : "busybox", &built_in, err) ||
        strcmp(built_in.id, spec->image_id) != 0) {
        return true;
    }
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO_CLOSE int stream = -1;
    cc_deadline deadline = cc_deadline_in(TIMEOUT_MS);
    return cc_json_pack(&request, err, "{s:i, s:s, s:o, s:s, s:[sss]}", "version",
                        CC_SUPERVISOR_VERSION, "op", "start", "id",
                        cc_json_hex((cc_bytes){guest->terms.launch_id, 16}), "user", "user", "argv",
                        base ? "/bin/bash" : "/bin/sh", "-lc", "echo") &&
           cc_guest_open(guest, CC_SERVICE_SUPERVISOR, &stream, err) &&
           cc_frame_write_json(stream, CC_CALL_REQUEST, request, deadline, err) &&
           cc_frame_write(stream, CC_CALL_INPUT, (cc_bytes){0}, deadline, err) &&
           await_exit(stream, deadline, err);
}
