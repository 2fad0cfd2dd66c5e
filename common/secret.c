#include "common/secret.h"

#include <openssl/crypto.h>
#include <sys/prctl.h>

#include "common/json.h"

#define LOCKED_HEAP_SIZE ((size_t)4 << 20)

struct cc_secret {
    size_t len;
    uint8_t data[];
};

#ifdef __SANITIZE_ADDRESS__
/* LeakSanitizer traces the process as it exits. */
__attribute__((destructor)) static void admit_leak_check(void) {
    (void)prctl(PR_SET_DUMPABLE, 1);
}
#endif

bool cc_secret_protect_process(cc_error *err) {
    /* libjose starts OpenSSL before main(), which puts OpenSSL's own clean-up after the leak check.
     */
    (void)atexit(OPENSSL_cleanup);
    cc_json_wipe_on_free();
    if (prctl(PR_SET_DUMPABLE, 0) != 0) {
        return CC_FAIL_ERRNO(err, "cannot turn off core dumps");
    }
    return CRYPTO_secure_malloc_init(LOCKED_HEAP_SIZE, 32) != 0 ||
           CC_FAIL(err, CC_ERR_SYSTEM, "cannot set memory aside for secrets");
}

bool cc_secret_new(size_t len, cc_secret **out, cc_error *err) {
    cc_secret *secret = len > LOCKED_HEAP_SIZE ? NULL : OPENSSL_secure_zalloc(sizeof *secret + len);
    if (secret == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    secret->len = len;
    *out = secret;
    return true;
}

void cc_secret_free(cc_secret *secret) {
    if (secret != NULL) {
        OPENSSL_secure_clear_free(secret, sizeof *secret + secret->len);
    }
}

uint8_t *cc_secret_data(cc_secret *secret) {
    return secret->data;
}

cc_bytes cc_secret_bytes(const cc_secret *secret) {
    return (cc_bytes){secret->data, secret->len};
}
