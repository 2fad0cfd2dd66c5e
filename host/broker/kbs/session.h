/* KBS sessions. A challenge is only a signed ticket, so a stranger's costs the broker no state.
 * A session is stored once its evidence is accepted, under its nonce, which that uses up. */
#ifndef CC_BROKER_KBS_SESSION_H
#define CC_BROKER_KBS_SESSION_H

#include "host/broker/state/state.h"

#define CC_KBS_SESSION_S 300 /* From the challenge. */
#define CC_KBS_SESSIONS_MAX 4096

/* *ticket gets {nonce, tee, iat, nbf, exp}. */
CC_MUST_USE bool cc_kbs_ticket_new(const char *tee, time_t now, json_t **ticket, cc_error *err);

/* As a JWT, which is both the cookie and the token. */
CC_MUST_USE bool cc_kbs_ticket_write(const cc_state *state, const json_t *ticket, cc_buffer *out,
                                     cc_error *err);

/* One that is forged or has expired is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_kbs_ticket_read(const cc_state *state, cc_bytes text, time_t now,
                                    json_t **ticket, cc_error *err);

/* `session` is {key, verdict}. A second one for a ticket is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_kbs_session_add(const cc_state *state, const json_t *ticket,
                                    const json_t *session, time_t now, cc_error *err);

/* None is CC_ERR_UNTRUSTED. */
CC_MUST_USE bool cc_kbs_session_find(const cc_state *state, const json_t *ticket, json_t **session,
                                     cc_error *err);

#endif
