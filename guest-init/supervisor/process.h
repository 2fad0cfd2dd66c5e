/* A command's life: its start, its input and output, and its record. Nothing here blocks. */
#ifndef CC_GUEST_SUPERVISOR_PROCESS_H
#define CC_GUEST_SUPERVISOR_PROCESS_H

#include "guest-init/supervisor/state.h"

/* The latest command whose `key` ("pid", "tag" or "id") is `value`, a live one if any; or NULL. */
cc_process *cc_process_find(cc_supervisor *supervisor, const char *key, const json_t *value);

/* Whether it has been started and has not exited. */
bool cc_process_is_live(const cc_process *process);

/* Starts it, in the slot of the oldest ended command if none is free. */
CC_MUST_USE bool cc_process_start(cc_supervisor *supervisor, const cc_command *command,
                                  cc_process **out, cc_error *err);

/* Notes the end of the child `pid`, if it is a command. */
void cc_process_reaped(cc_supervisor *supervisor, pid_t pid, int status);

/* For when child.refusal or child.output[which] is readable. */
void cc_process_read_refusal(cc_supervisor *supervisor, cc_process *process);
void cc_process_read_output(cc_process *process, size_t which);

/* Does what is due after any event: kills it at its time, serves its readers, notes its end. */
void cc_process_settle(cc_supervisor *supervisor, cc_process *process);

/* Writes more of a feeding call's input, and answers the call when that is done. */
void cc_process_feed(cc_call *call);

/* Fails the calls that are still feeding it. */
void cc_process_close_input(cc_supervisor *supervisor, cc_process *process);

#endif
