/* One stream from the broker: its buffered frames in each direction. Nothing here blocks. */
#ifndef CC_GUEST_SUPERVISOR_CALL_H
#define CC_GUEST_SUPERVISOR_CALL_H

#include "guest-init/supervisor/state.h"

/* Takes `fd`. With no free slot it is closed. */
void cc_call_accept(cc_supervisor *supervisor, int fd);
void cc_call_end(cc_call *call);

/* These end the call if its stream has failed. cc_call_receive() then returns false. */
bool cc_call_receive(cc_call *call);
void cc_call_flush(cc_call *call);
void cc_call_send(cc_call *call, cc_call_type type, cc_bytes payload);

/* Sends `payload` and takes it. Every type but the result of a followed process is the last. */
void cc_call_send_json(cc_call *call, cc_call_type type, json_t *payload);
void cc_call_fail(cc_call *call, const cc_error *cause);

#endif
