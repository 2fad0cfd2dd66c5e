#include "attestation/tdx/tdx_body.h"

#include <inttypes.h>
#include <string.h>

typedef struct {
    const char *name;
    size_t offset; /* In cc_tdx_body. On the wire the fields follow each other without gaps. */
    size_t size;
    bool is_number;
    cc_tdx_body_type since;
} body_field;

#define NAMED(name, member, since)                                                                 \
    {                                                                                              \
        name, offsetof(cc_tdx_body, member), sizeof((cc_tdx_body){0}.member),                      \
            _Generic((cc_tdx_body){0}.member, uint64_t                                             \
                     : true, default                                                               \
                     : false),                                                                     \
            since                                                                                  \
    }
#define FIELD(member, since) NAMED(#member, member, since)

static const body_field fields[] = {
    FIELD(tee_tcb_svn, CC_TDX_BODY_1_0),
    FIELD(mr_seam, CC_TDX_BODY_1_0),
    FIELD(mr_signer_seam, CC_TDX_BODY_1_0),
    FIELD(seam_attributes, CC_TDX_BODY_1_0),
    FIELD(td_attributes, CC_TDX_BODY_1_0),
    FIELD(xfam, CC_TDX_BODY_1_0),
    FIELD(mr_td, CC_TDX_BODY_1_0),
    FIELD(mr_config_id, CC_TDX_BODY_1_0),
    FIELD(mr_owner, CC_TDX_BODY_1_0),
    FIELD(mr_owner_config, CC_TDX_BODY_1_0),
    NAMED("rtmr0", rtmr[0], CC_TDX_BODY_1_0),
    NAMED("rtmr1", rtmr[1], CC_TDX_BODY_1_0),
    NAMED("rtmr2", rtmr[2], CC_TDX_BODY_1_0),
    NAMED("rtmr3", rtmr[3], CC_TDX_BODY_1_0),
    FIELD(report_data, CC_TDX_BODY_1_0),
    FIELD(tee_tcb_svn2, CC_TDX_BODY_1_5),
    FIELD(mr_service_td, CC_TDX_BODY_1_5),
    FIELD(vmid, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(td_id, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(device_info, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(initial_service_td_hash, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(initial_service_td_attributes, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(initial_cpu_svn, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(initial_tee_tcb_svn, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(initial_tee_fmspc, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(current_service_td_hash, CC_TDX_BODY_1_5_EXTENDED),
    FIELD(current_service_td_attributes, CC_TDX_BODY_1_5_EXTENDED),
};

#define FOR_EACH_FIELD(field, type)                                                                \
    for (const body_field *(field) = fields;                                                       \
         (field) < fields + CC_COUNT(fields) && (field)->since <= (type); (field)++)

static cc_bytes field_bytes(const cc_tdx_body *body, const body_field *field) {
    return (cc_bytes){(const uint8_t *)body + field->offset, field->size};
}

static uint64_t field_number(const cc_tdx_body *body, const body_field *field) {
    uint64_t number = 0;
    memcpy(&number, field_bytes(body, field).data, sizeof number);
    return number;
}

size_t cc_tdx_body_size(unsigned type) {
    if (type > CC_TDX_BODY_1_5_EXTENDED) {
        return 0;
    }
    size_t size = 0;
    FOR_EACH_FIELD(field, type) {
        size += field->size;
    }
    return size;
}

bool cc_tdx_body_read(cc_bytes *in, cc_tdx_body_type type, cc_tdx_body *out, cc_error *err) {
    cc_tdx_body body = {.type = type};
    FOR_EACH_FIELD(field, type) {
        void *member = (uint8_t *)&body + field->offset;
        if (field->is_number ? !cc_read_le64(in, field->name, member, err)
                             : !cc_read_copy(in, field->name, field->size, member, err)) {
            return false;
        }
    }
    *out = body;
    return true;
}

bool cc_tdx_body_write(const cc_tdx_body *body, cc_buffer *out, cc_error *err) {
    FOR_EACH_FIELD(field, body->type) {
        if (field->is_number
                ? !cc_buffer_append_le(out, field->size, field_number(body, field), err)
                : !cc_buffer_append(out, field_bytes(body, field), err)) {
            return false;
        }
    }
    return true;
}

bool cc_tdx_body_describe(const cc_tdx_body *body, json_t *object, cc_error *err) {
    FOR_EACH_FIELD(field, body->type) {
        json_t *value = field->is_number ? json_sprintf("0x%" PRIx64, field_number(body, field))
                                         : cc_json_hex(field_bytes(body, field));
        if (json_object_set_new_nocheck(object, field->name, value) != 0) {
            return CC_FAIL_MEMORY(err);
        }
    }
    return true;
}
