/* Who is at the console. A session's token comes as a bearer token; cookies are never read. */
#ifndef CC_BROKER_CONSOLE_LOGIN_H
#define CC_BROKER_CONSOLE_LOGIN_H

#include "host/broker/api/exchange.h"

/* Trades an approver key, or a link's token, for a session. */
cc_handler cc_console_log_in;
cc_handler cc_console_log_out;

/* Sets the exchange's caller from its session. */
CC_MUST_USE bool cc_console_identify(cc_exchange *exchange, cc_error *err);

/* {url, expiresAt}: a link that logs the caller in once, at `host`, whose address is `url`. */
CC_MUST_USE bool cc_console_link(const cc_exchange *exchange, const char *host, const char *url,
                                 json_t **out, cc_error *err);

#endif
