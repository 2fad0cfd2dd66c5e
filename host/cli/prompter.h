/* While a command is attached, watches for its sandbox's approvals, and asks the person at the
 * terminal, or else says how to decide. It has a thread. */
#ifndef CC_HOST_CLI_PROMPTER_H
#define CC_HOST_CLI_PROMPTER_H

#include "common/error.h"

typedef struct cc_prompter cc_prompter;

/* `sandbox` is borrowed. The thread ends when `stop` is readable. Free *out also after a failure.
 */
CC_MUST_USE bool cc_prompter_start(const char *sandbox, int stop, cc_prompter **out, cc_error *err);

/* Waits for the thread. */
void cc_prompter_free(cc_prompter *prompter);

/* Around each read of the terminal and each write to it on the workload's behalf. The first waits
 * while a question is open. Several threads may be between the two. */
void cc_prompter_enter(cc_prompter *prompter);
void cc_prompter_leave(cc_prompter *prompter);

/* Ends an open question, and leaves its approval pending. */
void cc_prompter_dismiss(cc_prompter *prompter);

#endif
