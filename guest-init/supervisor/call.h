/* One stream from the broker: its buffered frames in each direction. Nothing here blocks. */
#ifndef CC_GUEST_SUPERVISOR_CALL_H
#define CC_GUEST_SUPERVISOR_CALL_H

#include "guest-init/supervisor/state.h"

/* Takes `fd`. With no free slot it is refused. */
void cc_call_accept(cc_supervisor *supervisor, int fd);

/* Also kills its worker. */
void cc_call_end(cc_call *call);

/* These end the call if its stream has failed. cc_call_receive() then returns false. */
bool cc_call_receive(cc_call *call);
void cc_call_flush(cc_call *call);
void cc_call_send(cc_call *call, cc_call_type type, cc_bytes payload);

/* These take `payload`. After cc_call_finish() the call ends as soon as all is sent. */
void cc_call_send_json(cc_call *call, cc_call_type type, json_t *payload);
void cc_call_finish(cc_call *call, cc_call_type type, json_t *payload);
void cc_call_fail(cc_call *call, const cc_error *cause);

/* The payload of an error frame. `reason` is a CC_REASON or NULL. */
json_t *cc_call_error(const cc_error *cause, const char *reason);

#endif
