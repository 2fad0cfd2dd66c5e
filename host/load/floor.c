#include "host/load/floor.h"

#include <openssl/ec.h>
#include <time.h>

#include "common/openssl.h"

#define ROUNDS 100
#define SIGNED_SIZE 0x2a0 /* Of an SNP report. */

typedef struct {
    uint8_t bytes[128];
    size_t len;
} signature;

static const uint8_t message[SIGNED_SIZE];

static bool sign(EVP_PKEY *key, const EVP_MD *digest, signature *out) {
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    out->len = sizeof out->bytes;
    return context != NULL && EVP_DigestSignInit(context, NULL, digest, NULL, key) == 1 &&
           EVP_DigestSign(context, out->bytes, &out->len, message, sizeof message) == 1;
}

static bool verify(EVP_PKEY *key, const EVP_MD *digest, const signature *made) {
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    return context != NULL && EVP_DigestVerifyInit(context, NULL, digest, NULL, key) == 1 &&
           EVP_DigestVerify(context, made->bytes, made->len, message, sizeof message) == 1;
}

static double own_cpu_ms(void) {
    struct timespec used = {0};
    (void)clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return (double)used.tv_sec * 1e3 + (double)used.tv_nsec / 1e6;
}

bool cc_load_floor(double *cpu_ms, cc_error *err) {
    CC_AUTO(EVP_PKEY) *chip = EVP_PKEY_Q_keygen(NULL, NULL, "EC", "P-384");
    CC_AUTO(EVP_PKEY) *peer = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    signature report;
    signature handshake;
    bool good = chip != NULL && peer != NULL && sign(chip, EVP_sha384(), &report);
    double began = own_cpu_ms();
    for (int i = 0; good && i < ROUNDS; i++) {
        good = verify(chip, EVP_sha384(), &report) && sign(peer, NULL, &handshake) &&
               verify(peer, NULL, &handshake);
    }
    *cpu_ms = (own_cpu_ms() - began) / ROUNDS;
    return good || CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot time the signatures");
}
