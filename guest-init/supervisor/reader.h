/* The calls that follow a command's output. Output that a reader has not taken is kept, and the
 * command waits for it. With no reader the command runs on, and its oldest output is forgotten. */
#ifndef CC_GUEST_SUPERVISOR_READER_H
#define CC_GUEST_SUPERVISOR_READER_H

#include "guest-init/supervisor/state.h"

/* Makes `call` follow from `offset`; if that is NULL, from the first output that no client has. */
CC_MUST_USE bool cc_reader_attach(cc_supervisor *supervisor, cc_call *call, cc_process *process,
                                  const json_t *offset, cc_error *err);

/* For when a follower's stream is readable: notes how much its client has taken. */
void cc_reader_receive(cc_supervisor *supervisor, cc_call *call);

/* Sends each reader what it lacks, forgets old output, and decides process->held. */
void cc_readers_serve(cc_supervisor *supervisor, cc_process *process);

#endif
