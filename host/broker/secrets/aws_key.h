/* AWS credentials as a secret's value: ACCESS_KEY:SECRET_KEY[:SESSION_TOKEN]. */
#ifndef CC_BROKER_SECRETS_AWS_KEY_H
#define CC_BROKER_SECRETS_AWS_KEY_H

#include "host/broker/secrets/sigv4.h"

/* `CC_AUTO(cc_aws_key) key = {0};` */
typedef struct {
    cc_sigv4_key parts; /* The region and the service are the caller's to set. */
    cc_buffer text;
} cc_aws_key;

CC_MUST_USE bool cc_aws_key_parse(const char *value, cc_aws_key *out, cc_error *err);
void cc_aws_key_drop(cc_aws_key *key);

#endif
