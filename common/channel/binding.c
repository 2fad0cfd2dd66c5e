#include "common/channel/binding.h"

bool cc_challenge_append(const cc_challenge *challenge, cc_buffer *out, cc_error *err) {
    return cc_buffer_append_le(out, 1, CC_CHANNEL_VERSION, err) &&
           cc_buffer_append(out, CC_BYTES_OF(challenge->launch_id), err) &&
           cc_buffer_append(out, CC_BYTES_OF(challenge->nonce), err);
}

bool cc_challenge_parse(cc_bytes payload, cc_challenge *out, cc_error *err) {
    uint8_t version = 0;
    if (!cc_read_u8(&payload, "channel version", &version, err)) {
        return false;
    }
    if (version != CC_CHANNEL_VERSION) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the broker speaks channel version %d, not %d",
                       version, CC_CHANNEL_VERSION);
    }
    return cc_read_copy(&payload, "launch id", sizeof out->launch_id, out->launch_id, err) &&
           cc_read_copy(&payload, "nonce", sizeof out->nonce, out->nonce, err) &&
           cc_read_end(payload, "the challenge", err);
}

/* Each field follows its length, so that no two lists of fields hash alike. */
static bool digest_fields(const EVP_MD *algorithm, const cc_bytes *fields, size_t count,
                          uint8_t *out, cc_error *err) {
    CC_AUTO(cc_buffer) input = {0};
    for (size_t i = 0; i < count; i++) {
        if (!cc_buffer_append_le(&input, 4, fields[i].len, err) ||
            !cc_buffer_append(&input, fields[i], err)) {
            return false;
        }
    }
    return cc_digest(algorithm, cc_buffer_bytes(&input), out, err);
}

bool cc_binding_of_launch(const cc_public_key *ca, const uint8_t launch_id[CC_LAUNCH_ID_SIZE],
                          size_t size, uint8_t *out, cc_error *err) {
    if (size != CC_BINDING_SNP_SIZE && size != CC_BINDING_TDX_SIZE) {
        return CC_FAIL(err, CC_ERR_INTERNAL, "no launch binding has %zu bytes", size);
    }
    const cc_bytes fields[] = {
        cc_bytes_of_text("cc-sandbox launch v1"),
        CC_BYTES_OF(ca->bytes),
        {launch_id, CC_LAUNCH_ID_SIZE},
    };
    return digest_fields(size == CC_BINDING_SNP_SIZE ? EVP_sha256() : EVP_sha384(), fields,
                         CC_COUNT(fields), out, err);
}

bool cc_binding_of_connection(const uint8_t exporter[CC_EXPORTER_SIZE],
                              const cc_challenge *challenge, const cc_public_key *guest_key,
                              uint8_t out[CC_BINDING_CONNECTION_SIZE], cc_error *err) {
    const cc_bytes fields[] = {
        cc_bytes_of_text("cc-sandbox guest channel v1"),
        {exporter, CC_EXPORTER_SIZE},
        CC_BYTES_OF(challenge->nonce),
        CC_BYTES_OF(challenge->launch_id),
        CC_BYTES_OF(guest_key->bytes),
    };
    return digest_fields(EVP_sha512(), fields, CC_COUNT(fields), out, err);
}
