#include "attestation/tdx/tdx_event_log.h"

#include <string.h>

#include "common/openssl.h"

#define EV_NO_ACTION 3
#define ALGORITHM_SHA384 0x000c
#define MAX_ALGORITHMS 8
#define SHA1_SIZE 20
#define INDEX_MRTD 0 /* 1 to 4 are RTMR0 to RTMR3. */

static const char spec_id[16] = "Spec ID Event03";

/* The digests that an event may carry, as the header declares them. */
typedef struct {
    uint32_t count;
    uint16_t id[MAX_ALGORITHMS];
    uint16_t size[MAX_ALGORITHMS];
} algorithms;

typedef struct {
    uint32_t index;
    uint32_t type;
    cc_bytes sha384; /* Empty if there is none. */
} event;

/* 10.4.1. */
static const struct {
    uint32_t type;
    const char *name;
} type_names[] = {
    {0x1, "EV_POST_CODE"},
    {EV_NO_ACTION, "EV_NO_ACTION"},
    {0x4, "EV_SEPARATOR"},
    {0x5, "EV_ACTION"},
    {0x6, "EV_EVENT_TAG"},
    {0x8, "EV_S_CRTM_VERSION"},
    {0xa, "EV_PLATFORM_CONFIG_FLAGS"},
    {0xd, "EV_IPL"},
    {0x11, "EV_NONHOST_INFO"},
    {0x80000001, "EV_EFI_VARIABLE_DRIVER_CONFIG"},
    {0x80000002, "EV_EFI_VARIABLE_BOOT"},
    {0x80000003, "EV_EFI_BOOT_SERVICES_APPLICATION"},
    {0x80000004, "EV_EFI_BOOT_SERVICES_DRIVER"},
    {0x80000006, "EV_EFI_GPT_EVENT"},
    {0x80000007, "EV_EFI_ACTION"},
    {0x80000008, "EV_EFI_PLATFORM_FIRMWARE_BLOB"},
    {0x80000009, "EV_EFI_HANDOFF_TABLES"},
    {0x8000000a, "EV_EFI_PLATFORM_FIRMWARE_BLOB2"},
    {0x8000000b, "EV_EFI_HANDOFF_TABLES2"},
    {0x800000e0, "EV_EFI_VARIABLE_AUTHORITY"},
};

static bool is_acpi_table(cc_bytes bytes) {
    return cc_bytes_start_with(bytes, cc_bytes_of_text("CCEL"));
}

/* The first record has the old layout. Gives what follows the signature in its data. */
static bool read_header(cc_bytes *in, cc_bytes *out, cc_error *err) {
    if (is_acpi_table(*in)) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "this is the ACPI table that points to the log; the log itself is "
                       "/sys/firmware/acpi/tables/data/CCEL");
    }
    uint32_t type = 0;
    cc_bytes signature;
    if (!cc_read_skip(in, "register index", 4, err) || !cc_read_le32(in, "type", &type, err) ||
        type != EV_NO_ACTION || !cc_read_skip(in, "digest", SHA1_SIZE, err) ||
        !cc_read_sized32(in, "data", out, err) ||
        !cc_read_bytes(out, "signature", sizeof spec_id, &signature, err) ||
        !cc_bytes_equal(signature, CC_BYTES_OF(spec_id))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "it does not start with a \"%s\" record", spec_id);
    }
    return true;
}

/* 10.4.5.1. */
static bool parse_algorithms(cc_bytes in, algorithms *out, cc_error *err) {
    if (!cc_read_skip(&in, "platform class and version", 8, err) ||
        !cc_read_le32(&in, "number of algorithms", &out->count, err)) {
        return false;
    }
    if (out->count > MAX_ALGORITHMS) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "it declares %u digest algorithms; the limit is %d",
                       out->count, MAX_ALGORITHMS);
    }
    bool has_sha384 = false;
    for (size_t i = 0; i < out->count; i++) {
        if (!cc_read_le16(&in, "algorithm", &out->id[i], err) ||
            !cc_read_le16(&in, "digest size", &out->size[i], err)) {
            return false;
        }
        has_sha384 |= out->id[i] == ALGORITHM_SHA384;
    }
    return has_sha384 ||
           CC_FAIL(err, CC_ERR_MALFORMED, "it has no SHA-384 digests, so it is not a TD's log");
}

static bool read_digest(cc_bytes *in, const algorithms *declared, event *out, cc_error *err) {
    uint16_t id = 0;
    if (!cc_read_le16(in, "algorithm", &id, err)) {
        return false;
    }
    if (id == ALGORITHM_SHA384) {
        return out->sha384.len == 0
                   ? cc_read_bytes(in, "digest", CC_TDX_DIGEST_SIZE, &out->sha384, err)
                   : CC_FAIL(err, CC_ERR_MALFORMED, "it has two SHA-384 digests");
    }
    for (size_t i = 0; i < declared->count; i++) {
        if (declared->id[i] == id) {
            return cc_read_skip(in, "digest", declared->size[i], err);
        }
    }
    return CC_FAIL(err, CC_ERR_MALFORMED, "the header does not declare its algorithm 0x%x", id);
}

/* 10.2.2. */
static bool read_event(cc_bytes *in, const algorithms *declared, event *out, cc_error *err) {
    uint32_t count = 0;
    if (!cc_read_le32(in, "register index", &out->index, err) ||
        !cc_read_le32(in, "type", &out->type, err) ||
        !cc_read_le32(in, "digest count", &count, err)) {
        return false;
    }
    if (count == 0 || count > declared->count) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "expected 1 to %u digests, found %u", declared->count,
                       count);
    }
    for (size_t i = 0; i < count; i++) {
        if (!read_digest(in, declared, out, err)) {
            return false;
        }
    }
    cc_bytes data;
    return cc_read_sized32(in, "data", &data, err);
}

/* The log does not fill its area: TDVF leaves 0xff there, td-shim zeros. */
static bool is_padding(cc_bytes rest) {
    for (size_t i = 0; i < rest.len; i++) {
        if (rest.data[i] != 0 && rest.data[i] != UINT8_MAX) {
            return false;
        }
    }
    return true;
}

static bool extends_rtmr(const event *entry) {
    return entry->type != EV_NO_ACTION && entry->index != INDEX_MRTD;
}

static bool extend(cc_tdx_replay *replay, const event *entry, cc_error *err) {
    if (entry->index > CC_TDX_RTMR_COUNT) {
        return CC_FAIL(err, CC_ERR_MALFORMED,
                       "expected a register index from 0 to 4, found %u; is this a TPM's log?",
                       entry->index);
    }
    if (entry->sha384.len == 0) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "it has no SHA-384 digest");
    }
    uint8_t *rtmr = replay->rtmr[entry->index - 1];
    uint8_t input[2][CC_TDX_DIGEST_SIZE];
    memcpy(input[0], rtmr, sizeof input[0]);
    memcpy(input[1], entry->sha384.data, sizeof input[1]);
    return cc_digest(EVP_sha384(), CC_BYTES_OF(input), rtmr, err);
}

static json_t *type_name(uint32_t type) {
    for (size_t i = 0; i < CC_COUNT(type_names); i++) {
        if (type_names[i].type == type) {
            return json_string(type_names[i].name);
        }
    }
    return json_sprintf("0x%x", type);
}

static bool list(json_t *listing, const event *entry, cc_error *err) {
    json_t *extends = extends_rtmr(entry) ? json_sprintf("rtmr%u", entry->index - 1) : json_null();
    json_t *row = json_pack("{s:o, s:o, s:o}", "extends", extends, "type", type_name(entry->type),
                            "digest", cc_json_hex(entry->sha384));
    return json_array_append_new(listing, row) == 0 || CC_FAIL_MEMORY(err);
}

static bool replay_log(cc_bytes log, json_t *listing, cc_tdx_replay *replay, cc_error *err) {
    cc_bytes in = log;
    cc_bytes header;
    algorithms declared;
    if (!read_header(&in, &header, err) || !parse_algorithms(header, &declared, err)) {
        return false;
    }
    while (!is_padding(in)) {
        if (++replay->events > CC_TDX_EVENT_LOG_MAX_EVENTS) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "it has more than %d events",
                           CC_TDX_EVENT_LOG_MAX_EVENTS);
        }
        size_t offset = log.len - in.len;
        event entry = {0};
        if (!read_event(&in, &declared, &entry, err) ||
            (extends_rtmr(&entry) && !extend(replay, &entry, err)) ||
            (listing != NULL && !list(listing, &entry, err))) {
            return CC_FAIL_CONTEXT(err, "event %zu, at byte %zu", replay->events, offset);
        }
    }
    replay->log_bytes = log.len - in.len;
    return true;
}

bool cc_tdx_event_log_detect(cc_bytes log) {
    cc_bytes header;
    cc_error ignored;
    return is_acpi_table(log) || read_header(&log, &header, &ignored);
}

bool cc_tdx_event_log_replay(cc_bytes log, json_t *listing, cc_tdx_replay *out, cc_error *err) {
    cc_tdx_replay replay = {0};
    if (!replay_log(log, listing, &replay, err)) {
        return CC_FAIL_CONTEXT(err, "event log");
    }
    *out = replay;
    return true;
}
