/* A verifier and a policy for one test, and assertions on the verdicts that they give. */
#ifndef CC_TESTS_CLOUD_JUDGE_H
#define CC_TESTS_CLOUD_JUDGE_H

#include "attestation/core/verifier.h"
#include "attestation/simulator/pki.h"
#include "tests/unit/unit.h"

/* `CC_AUTO(judge) j = judge_new();` */
typedef struct {
    cc_verifier *verifier;
    cc_policy *policy;
    time_t at;
    cc_verdict *verdict; /* The latest. */
} judge;

judge judge_new(void);
void judge_drop(judge *j);

void judge_trust(judge *j, const X509 *root);
void judge_collateral(judge *j, cc_bytes collateral);

/* Makes `value` the only one that the policy expects of the field. */
void judge_expect(judge *j, cc_field field, cc_bytes value);

/* Each returns `j`, with a new verdict. */
judge *judge_request(judge *j, const cc_request *request);
judge *judge_bytes(judge *j, cc_bytes evidence);
judge *judge_json(judge *j, const json_t *evidence);

void assert_accepted(const judge *j);

/* `text` is a part of the message. */
void assert_rejected(const judge *j, const char *reason, const char *text);
bool judge_warned(const judge *j, const char *text);

/* Verifies real evidence with one bit flipped in each byte, chosen by a fixed
 * seed; or with every bit in turn, if CC_ALL_BITS is set. */
void assert_flips_rejected(judge *j, cc_buffer *evidence);

/* Appends a file under evidence/ of CC_SHARED. Without that folder it says so, and is false. */
bool read_real(const char *path, cc_buffer *out);

/* `len` bytes of `value`, valid to the end of the scope. */
#define FILLED(len, value) ((cc_bytes){memset((uint8_t[len]){0}, (value), (len)), (len)})

void put(cc_buffer *out, cc_bytes bytes);
void put_le(cc_buffer *out, size_t width, uint64_t value);

#endif
