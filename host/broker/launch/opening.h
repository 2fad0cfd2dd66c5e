/* The broker's half of the opening: all that it says to a guest before streams flow. */
#ifndef CC_BROKER_OPENING_H
#define CC_BROKER_OPENING_H

#include "common/channel/tls.h"

/* What came of a challenge. `CC_AUTO(cc_answer) answer = {0};` */
typedef struct {
    /* From the broker's own end of the connection. */
    cc_challenge challenge;
    cc_deadline challenged;
    uint8_t exporter[CC_EXPORTER_SIZE];
    cc_public_key guest_key;
    uint8_t report_data[CC_BINDING_CONNECTION_SIZE];
    /* From the guest, and not yet believed. */
    uint8_t answered_nonce[CC_NONCE_SIZE]; /* Only ever used to explain a refusal. */
    cc_buffer evidence;
} cc_answer;

void cc_answer_drop(cc_answer *answer);

/* Waits for the guest on the socket `port`, and completes TLS with it. */
CC_MUST_USE bool cc_opening_accept(SSL_CTX *context, int port, cc_deadline deadline, SSL **out,
                                   cc_error *err);

CC_MUST_USE bool cc_opening_challenge(SSL *tls, const uint8_t launch_id[CC_LAUNCH_ID_SIZE],
                                      cc_deadline deadline, cc_answer *answer, cc_error *err);

/* For an accepted guest only: sends the time and `root`, and waits until its workload is up. */
CC_MUST_USE bool cc_opening_start_session(SSL *tls, json_t *disks, cc_deadline deadline,
                                          cc_error *err);

/* For a guest that has reconnected and is accepted again. */
CC_MUST_USE bool cc_opening_continue_session(SSL *tls, cc_deadline deadline, cc_error *err);

/* A challenge on a stream of the channel that has `exporter`. `answer` has the guest's key. */
CC_MUST_USE bool cc_opening_challenge_again(int stream, const uint8_t exporter[CC_EXPORTER_SIZE],
                                            const uint8_t launch_id[CC_LAUNCH_ID_SIZE],
                                            cc_deadline deadline, cc_answer *answer, cc_error *err);

#endif
