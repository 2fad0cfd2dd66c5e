#include "tests/unit/common/ends.h"

#include <pthread.h>
#include <sys/socket.h>

#include "common/handoff.h"
#include "common/io.h"

void end_drop(end *self) {
    SSL_free(self->tls);
    SSL_CTX_free(self->context);
    cc_close(&self->fd);
}

static void *shake_hands(void *argument) {
    end *self = argument;
    self->started = cc_tls_start(self->context, self->fd, CC_NEVER, &self->tls, &self->err);
    return NULL;
}

void connect_ends(end *broker, end *guest) {
    cc_error err;
    pthread_t thread;
    ASSERT_OK(cc_socket_pair(SOCK_STREAM, &broker->fd, &guest->fd, &err));
    assert_int_equal(pthread_create(&thread, NULL, shake_hands, guest), 0);
    (void)shake_hands(broker);
    assert_int_equal(pthread_join(thread, NULL), 0);
}

void make_ends(end *broker, end *guest, cc_public_key *ca_key) {
    cc_error err;
    CC_AUTO(EVP_PKEY) *ca = NULL;
    ASSERT_OK(cc_key_generate(&ca, &err) && cc_key_public(ca, ca_key, &err));
    ASSERT_OK(cc_tls_broker_context(ca, &broker->context, &err));
    ASSERT_OK(cc_tls_guest_context(&guest->context, &err));
}
