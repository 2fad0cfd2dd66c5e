/* Asks the person at this terminal about one approval, though a workload has been writing to it.
 *
 * A workload can draw anything, and can make a terminal type, so neither the look of a prompt nor a
 * "y" proves a thing. What approves is a random code. It is drawn once the workload's output has
 * stopped, and read before its input goes on, so a code that the workload shows is worth nothing.
 */
#ifndef CC_HOST_CLI_QUESTION_H
#define CC_HOST_CLI_QUESTION_H

#include "common/json.h"

typedef enum {
    CC_ANSWER_NONE,
    CC_ANSWER_DENY,
    CC_ANSWER_APPROVE,
} cc_answer;

/* Whether input and errors are a terminal that this process has the use of, and no pipe could bring
 * the workload's output to it late. */
bool cc_question_is_possible(void);

/* Whether the person could read all of it here. */
bool cc_question_fits(const json_t *approval);

/* The caller keeps every other thread off the terminal. `matters` is called while nothing is typed,
 * a few times a second, and ends the question by returning false. */
CC_MUST_USE bool cc_question_ask(const json_t *approval, bool (*matters)(void *), void *context,
                                 cc_answer *out, cc_error *err);

#endif
