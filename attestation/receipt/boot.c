#include "attestation/receipt/boot.h"

#include <string.h>

#include "attestation/receipt/collateral.h"
#include "common/base64.h"
#include "common/text.h"

static const struct {
    const char *name;
    const char *tool;
} occasions[CC_OCCASION_COUNT] = {
    [CC_OCCASION_LAUNCH] = {"launch", "guest.verdict"},
    [CC_OCCASION_RENEWAL] = {"renewal", "guest.renew"},
    [CC_OCCASION_RECONNECT] = {"reconnect", "guest.reconnect"},
};

const char *cc_occasion_name(cc_occasion occasion) {
    return occasions[occasion].name;
}

const char *cc_occasion_tool(cc_occasion occasion) {
    return occasions[occasion].tool;
}

static bool read_occasion(const char *name, cc_occasion *out, cc_error *err) {
    for (*out = 0; *out < CC_OCCASION_COUNT; ++*out) {
        if (strcmp(name, occasions[*out].name) == 0) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_MALFORMED, "\"%.32s\" is not an occasion to attest", name);
}

bool cc_receipt_boot_write(const cc_receipt_boot *boot, json_t **line, cc_error *err) {
    bool tdx = cc_tee_is_tdx(boot->tee);
    const cc_registers *registers = &boot->registers;
    return cc_json_pack(line, err, "{s:s, s:s, s:s, s:o, s:o*, s:o*, s:o, s:o}", "type", "boot",
                        "tee", cc_tee_name(boot->tee), "release", boot->release, "measurement",
                        cc_json_hex(CC_BYTES_OF(registers->measurement)), "rtmr1",
                        tdx ? cc_json_hex(CC_BYTES_OF(registers->rtmr1)) : NULL, "rtmr2",
                        tdx ? cc_json_hex(CC_BYTES_OF(registers->rtmr2)) : NULL, "launch_id",
                        cc_json_hex(CC_BYTES_OF(boot->launch_id)), "guest_key",
                        cc_json_hex(CC_BYTES_OF(boot->guest_key.bytes)));
}

static bool read_hex(const json_t *line, const char *key, size_t len, uint8_t *out, cc_error *err) {
    return cc_hex_decode_exact(cc_json_text(line, key), key, len, out, err);
}

bool cc_receipt_boot_read(json_t *line, cc_receipt_boot *out, cc_error *err) {
    const char *tee = NULL;
    cc_registers *registers = &out->registers;
    *out = (cc_receipt_boot){0};
    if (!cc_json_unpack(line, "a boot", err, "{s:s, s:s}", "tee", &tee, "release", &out->release) ||
        !cc_tee_parse(tee, &out->tee, err)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "%s", err->message);
    }
    return read_hex(line, "measurement", CC_REGISTER_SIZE, registers->measurement, err) &&
           read_hex(line, "launch_id", CC_LAUNCH_ID_SIZE, out->launch_id, err) &&
           read_hex(line, "guest_key", CC_KEY_SIZE, out->guest_key.bytes, err) &&
           (!cc_tee_is_tdx(out->tee) ||
            (read_hex(line, "rtmr1", CC_REGISTER_SIZE, registers->rtmr1, err) &&
             read_hex(line, "rtmr2", CC_REGISTER_SIZE, registers->rtmr2, err)));
}

bool cc_receipt_attestation_write(const cc_receipt_attestation *attestation, json_t **line,
                                  cc_error *err) {
    CC_AUTO(cc_buffer) evidence = {0};
    return cc_base64_encode(attestation->evidence, &evidence, err) &&
           cc_json_pack(line, err, "{s:s, s:s, s:I, s:o, s:o, s:s, s:O, s:O}", "type",
                        "attestation", "occasion", cc_occasion_name(attestation->occasion),
                        "time_ms", (json_int_t)attestation->time_ms, "nonce",
                        cc_json_hex(CC_BYTES_OF(attestation->nonce)), "exporter",
                        cc_json_hex(CC_BYTES_OF(attestation->exporter)), "evidence",
                        cc_buffer_text(&evidence), "collateral", attestation->collateral, "roots",
                        attestation->roots);
}

bool cc_receipt_attestation_read(json_t *line, cc_buffer *evidence, cc_receipt_attestation *out,
                                 cc_error *err) {
    const char *occasion = NULL;
    const char *encoded = NULL;
    json_int_t time_ms = 0;
    if (!cc_json_unpack(line, "an attestation", err, "{s:s, s:I, s:s, s:o, s:o}", "occasion",
                        &occasion, "time_ms", &time_ms, "evidence", &encoded, "collateral",
                        &out->collateral, "roots", &out->roots) ||
        !read_occasion(occasion, &out->occasion, err) ||
        !read_hex(line, "nonce", sizeof out->nonce, out->nonce, err) ||
        !read_hex(line, "exporter", sizeof out->exporter, out->exporter, err) ||
        !cc_base64_decode(cc_bytes_of_text(encoded), "evidence", evidence, err)) {
        return false;
    }
    out->time_ms = time_ms;
    out->evidence = cc_buffer_bytes(evidence);
    return (json_is_array(out->collateral) && json_is_array(out->roots)) ||
           CC_FAIL(err, CC_ERR_MALFORMED, "an attestation's collateral and roots are arrays");
}

cc_launch_detail cc_detail_of_launch(const uint8_t launch_id[CC_LAUNCH_ID_SIZE]) {
    cc_launch_detail detail = {"launch "};
    (void)cc_hex_encode((cc_bytes){launch_id, CC_LAUNCH_ID_SIZE},
                        detail.text + strlen(detail.text));
    return detail;
}

bool cc_detail_of_evidence(const uint8_t launch_id[CC_LAUNCH_ID_SIZE], cc_bytes evidence,
                           cc_launch_detail *out, cc_error *err) {
    cc_receipt_digest digest;
    if (!cc_receipt_digest_of(evidence, &digest, err)) {
        return false;
    }
    *out = cc_detail_of_launch(launch_id);
    size_t len = strlen(out->text);
    (void)snprintf(out->text + len, sizeof out->text - len, ", evidence %s", digest.hex);
    return true;
}
