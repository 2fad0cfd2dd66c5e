#include "attestation/snp/table.h"

/* In the order of their text, not in EFI's mixed order. */
static const uint8_t guids[][CC_SNP_GUID_SIZE] = {
    [CC_SNP_TABLE_VCEK] = "\x63\xda\x75\x8d\xe6\x64\x45\x64\xad\xc5\xf4\xb9\x3b\xe8\xac\xcd",
    [CC_SNP_TABLE_VLEK] = "\xa8\x07\x4b\xc2\xa2\x5a\x48\x3e\xaa\xe6\x39\xc0\x45\xa0\xb8\xa1",
    [CC_SNP_TABLE_ASK] = "\x4a\xb7\xb3\x79\xbb\xac\x4f\xe4\xa0\x2f\x05\xae\xf3\x27\xc7\x82",
    [CC_SNP_TABLE_ARK] = "\xc0\xb4\x06\xa4\xa8\x03\x49\x52\x97\x43\x3f\xb6\x01\x4c\xd0\xae",
    [CC_SNP_TABLE_CRL] = "\x92\xf8\x1b\xc3\x58\x11\x4d\x3d\x97\xff\xd1\x9f\x88\xdc\x67\xea",
};

cc_bytes cc_snp_table_guid(cc_snp_table_kind kind) {
    return CC_BYTES_OF(guids[kind]);
}

bool cc_snp_table_detect(cc_bytes bytes) {
    for (cc_snp_table_kind kind = 0; kind < CC_SNP_TABLE_KIND_COUNT; kind++) {
        if (cc_bytes_start_with(bytes, cc_snp_table_guid(kind))) {
            return true;
        }
    }
    return false;
}

static bool read_entry(cc_bytes bytes, cc_bytes entry, cc_snp_table *table, cc_error *err) {
    cc_bytes guid;
    uint32_t offset = 0;
    uint32_t len = 0;
    cc_bytes item;
    if (!cc_read_bytes(&entry, "GUID", CC_SNP_GUID_SIZE, &guid, err) ||
        !cc_read_le32(&entry, "offset", &offset, err) ||
        !cc_read_le32(&entry, "length", &len, err) ||
        !cc_read_at(bytes, "an entry of the certificate table", offset, len, &item, err)) {
        return false;
    }
    if (cc_snp_table_detect(item)) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "the certificate table holds another table");
    }
    if (len > 0 && cc_snp_table_detect(guid)) {
        table->items[table->count++] = item;
    }
    return true;
}

/* Entries that name the same bytes would have a small table parsed many times over. */
static bool check_total(const cc_snp_table *table, size_t size, cc_error *err) {
    size_t total = 0;
    for (size_t i = 0; i < table->count; i++) {
        total += table->items[i].len;
    }
    return total <= size ||
           CC_FAIL(err, CC_ERR_MALFORMED,
                   "the entries of the certificate table overlap: they name %zu bytes of its %zu",
                   total, size);
}

bool cc_snp_table_read(cc_bytes bytes, cc_snp_table *out, cc_error *err) {
    cc_snp_table table = {0};
    cc_bytes in = bytes;
    for (size_t entries = 0; !cc_bytes_all_zero(in); entries++) {
        cc_bytes entry;
        if (!cc_read_bytes(&in, "the certificate table after the report", CC_SNP_TABLE_ENTRY_SIZE,
                           &entry, err)) {
            return false;
        }
        if (cc_bytes_all_zero(entry)) {
            if (entries == 0) {
                return CC_FAIL(err, CC_ERR_MALFORMED, "data follows an empty certificate table");
            }
            break;
        }
        if (entries == CC_SNP_TABLE_MAX) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the certificate table has more than %d entries",
                           CC_SNP_TABLE_MAX);
        }
        if (!read_entry(bytes, entry, &table, err)) {
            return false;
        }
    }
    if (!check_total(&table, bytes.len, err)) {
        return false;
    }
    *out = table;
    return true;
}
