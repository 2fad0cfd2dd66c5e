/* Moves a running command's input and output, and reports its end. Nothing here blocks. */
#ifndef CC_GUEST_SUPERVISOR_PROCESS_H
#define CC_GUEST_SUPERVISOR_PROCESS_H

#include "guest-init/supervisor/state.h"

/* The process with that pid that is still running, or NULL. */
cc_process *cc_process_find(cc_supervisor *supervisor, pid_t pid);

/* Reaps every child that has ended: as pid 1, orphans too. */
void cc_process_reap(cc_supervisor *supervisor);

/* Output is read only as fast as its reader takes it. */
bool cc_process_wants_output(const cc_process *process);
void cc_process_read_output(cc_process *process, size_t which);

/* Once it has exited and its output has ended, reports that and frees its slot. */
void cc_process_settle(cc_supervisor *supervisor, cc_process *process);

/* Writes more of a feeding call's input, and answers the call when that is done. */
void cc_process_feed(cc_call *call);

/* Fails the calls that are still feeding it. */
void cc_process_close_input(cc_supervisor *supervisor, cc_process *process);

#endif
