#include "common/statement.h"

#include <openssl/err.h>

bool cc_statement_sign(EVP_PKEY *key, cc_bytes statement,
                       uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE], cc_error *err) {
    size_t len = CC_STATEMENT_SIGNATURE_SIZE;
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    return (context != NULL && EVP_DigestSignInit(context, NULL, NULL, NULL, key) == 1 &&
            EVP_DigestSign(context, signature, &len, statement.data, statement.len) == 1) ||
           CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot sign");
}

bool cc_statement_is_signed(const cc_public_key *key, cc_bytes statement,
                            const uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE]) {
    CC_AUTO(EVP_PKEY) *signer =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, key->bytes, sizeof key->bytes);
    CC_AUTO(EVP_MD_CTX) *context = EVP_MD_CTX_new();
    bool valid = signer != NULL && context != NULL &&
                 EVP_DigestVerifyInit(context, NULL, NULL, NULL, signer) == 1 &&
                 EVP_DigestVerify(context, signature, CC_STATEMENT_SIGNATURE_SIZE, statement.data,
                                  statement.len) == 1;
    ERR_clear_error();
    return valid;
}
