/* cc-init, PID 1 of the guest: attest to the broker, start the workload, serve one session. */
#include <openssl/crypto.h>
#include <sys/reboot.h>

#include "common/channel/resync.h"
#include "common/json.h"
#include "guest-init/log.h"
#include "guest-init/opening.h"
#include "guest-init/port.h"
#include "guest-init/serve.h"
#include "guest-init/system.h"
#include "guest-init/workload.h"

static bool open_session(SSL *tls, cc_peer *peer, cc_init *init, cc_error *err) {
    cc_session session;
    cc_workload workload;
    cc_scratch scratch;
    if (!cc_opening_attest(tls, peer, err) || !cc_opening_receive_session(tls, &session, err)) {
        return false;
    }
    CC_AUTO(json_t) *disks = session.disks;
    return cc_system_set_time(session.time_ms, err) &&
           cc_workload_boot(disks, &scratch, &workload, err) &&
           cc_init_open(init, &workload, &scratch, err) && cc_network_open(&init->network, err) &&
           cc_tls_send(tls, CC_OPENING_READY, (cc_bytes){0}, CC_NEVER, err);
}

static bool start_tls(int port, SSL_CTX **context, SSL **out, cc_error *err) {
    /* No configuration file, and no tables of error texts or old names, which are slow to build. */
    if (OPENSSL_init_ssl(OPENSSL_INIT_NO_LOAD_CONFIG | OPENSSL_INIT_NO_LOAD_SSL_STRINGS |
                             OPENSSL_INIT_NO_LOAD_CRYPTO_STRINGS | OPENSSL_INIT_NO_ATEXIT |
                             OPENSSL_INIT_NO_ADD_ALL_CIPHERS | OPENSSL_INIT_NO_ADD_ALL_DIGESTS,
                         NULL) != 1) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "cannot start OpenSSL");
    }
    return cc_tls_guest_context(context, err) && cc_tls_start(*context, port, CC_NEVER, out, err);
}

/* Serves each later broker, under the same key. How long to wait for one is the launcher's to say.
 */
static void serve_again(int port, SSL_CTX *context, cc_peer *peer, cc_init *init) {
    cc_error err;
    for (bool alive = true; alive && cc_resync_answer(port, &err);) {
        CC_AUTO(SSL) *tls = NULL;
        if (!cc_tls_start(context, port, CC_NEVER, &tls, &err)) {
            cc_guest_log("no new connection: %s", err.message);
        } else if (!cc_opening_repeat(tls, peer, &err)) {
            cc_opening_report_failure(tls, &err);
        } else {
            alive = cc_serve(tls, peer, init);
        }
    }
}

static void run(cc_init *init) {
    cc_error err;
    CC_AUTO_CLOSE int port = -1;
    if (!cc_system_prepare(&err) || !cc_port_open(&port, &err)) {
        return;
    }
    CC_AUTO(SSL_CTX) *context = NULL;
    CC_AUTO(SSL) *tls = NULL;
    if (!cc_opening_check_device(&err) || !start_tls(port, &context, &tls, &err)) {
        cc_port_report_failure(port, &err);
        cc_port_linger(port);
        return;
    }
    cc_peer peer;
    if (!open_session(tls, &peer, init, &err)) {
        cc_opening_report_failure(tls, &err);
        cc_port_linger(port);
        return;
    }
    if (cc_serve(tls, &peer, init)) {
        SSL_free(CC_MOVE(tls));
        serve_again(port, context, &peer, init);
    }
}

int main(void) {
    if (getpid() != 1) {
        (void)fputs("cc-init is the first process of a cc-sandbox guest, not a command\n", stderr);
        return 2;
    }
    cc_json_wipe_on_free();
    cc_init init;
    run(&init);
    (void)reboot(RB_AUTOBOOT); /* The VM is started so that a reset ends it. */
    return 1;
}
