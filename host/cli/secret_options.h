/* The options of `cc-sandbox secret`, read into the API's JSON. */
#ifndef CC_HOST_CLI_SECRET_OPTIONS_H
#define CC_HOST_CLI_SECRET_OPTIONS_H

#include "common/json.h"

/* `CC_AUTO(cc_secret_options) options = {0};` */
typedef struct {
    const char *name; /* NULL if none was given. */
    json_t *settings; /* The API's `cc`. A null removes that setting. */
    json_t *metadata;
    json_t *revocation; /* The body of POST /secrets/NAME/revoke. */
    json_t *general;    /* "json" and "for". */
} cc_secret_options;

/* argv[0] is the action. */
CC_MUST_USE bool cc_secret_options_read(int argc, char **argv, cc_secret_options *out,
                                        cc_error *err);
void cc_secret_options_drop(cc_secret_options *options);

#endif
