#include "host/broker/state/master_key.h"

#include "common/file.h"
#include "common/json_match.h"
#include "common/openssl.h"
#include "host/broker/state/passphrase.h"
#include "host/broker/state/tpm.h"

/* The key's bytes follow the first of these lines, and a JSON object the second. */
#define PLAIN_HEADER "cc-sandbox master key 1\n"
#define WRAPPED_HEADER "cc-sandbox master key 2\n"

static bool is_protected_by(const json_t *description, const char *protection) {
    return cc_json_is(json_object_get(description, "protection"), protection);
}

bool cc_master_key_parse(cc_bytes file, json_t **description, cc_bytes *key, cc_error *err) {
    if (cc_bytes_take_prefix(&file, cc_bytes_of_text(PLAIN_HEADER))) {
        *key = file;
        return (file.len == CC_VAULT_KEY_SIZE ||
                CC_FAIL(err, CC_ERR_MALFORMED, "the key has %zu bytes, not %d", file.len,
                        CC_VAULT_KEY_SIZE)) &&
               cc_json_pack(description, err, "{s:s}", "protection", "file");
    }
    CC_AUTO(json_t) *parsed = NULL;
    if (!cc_bytes_take_prefix(&file, cc_bytes_of_text(WRAPPED_HEADER)) ||
        !cc_json_parse(file, "it", &parsed, err) ||
        !(is_protected_by(parsed, "passphrase") || is_protected_by(parsed, "tpm"))) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "it is not a master key of format 1 or 2");
    }
    *description = CC_MOVE(parsed);
    return true;
}

/* `passphrase` is NULL to ask for it. */
static bool unlock(cc_bytes file, const cc_buffer *passphrase, cc_vault **out, cc_error *err) {
    CC_AUTO(json_t) *description = NULL;
    CC_AUTO(cc_buffer) asked = {0};
    CC_AUTO(cc_buffer) key = {0};
    cc_bytes plain = {0};
    if (!cc_master_key_parse(file, &description, &plain, err)) {
        return false;
    }
    if (is_protected_by(description, "file")) {
        return cc_vault_new(plain, out, err);
    }
    if (is_protected_by(description, "tpm")) {
        return cc_tpm_unwrap(description, &key, err) &&
               cc_vault_new(cc_buffer_bytes(&key), out, err);
    }
    return (passphrase != NULL ||
            cc_passphrase_read(getenv(CC_PASSPHRASE_FILE_VARIABLE),
                               "The master key's passphrase: ", &asked, err)) &&
           cc_passphrase_unwrap(cc_buffer_bytes(passphrase ?: &asked), description, &key, err) &&
           cc_vault_new(cc_buffer_bytes(&key), out, err);
}

static bool write_file(const cc_key_protection *protection, cc_bytes key, cc_buffer *file,
                       cc_error *err) {
    bool by_tpm = protection->tcti != NULL;
    if (!by_tpm && protection->passphrase == NULL) {
        return cc_buffer_printf(file, err, PLAIN_HEADER) && cc_buffer_append(file, key, err);
    }
    CC_AUTO(json_t) *wrapped = NULL;
    return (by_tpm ? cc_tpm_wrap(protection->tcti, protection->pcrs, key, &wrapped, err)
                   : cc_passphrase_wrap(cc_buffer_bytes(protection->passphrase), key, &wrapped,
                                        err)) &&
           (json_object_set_new(wrapped, "protection",
                                json_string(by_tpm ? "tpm" : "passphrase")) == 0 ||
            CC_FAIL_MEMORY(err)) &&
           cc_buffer_printf(file, err, WRAPPED_HEADER) && cc_json_dump(wrapped, 0, file, err) &&
           cc_buffer_printf(file, err, "\n");
}

bool cc_master_key_new(const cc_key_protection *protection, cc_buffer *file, cc_vault **vault,
                       cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    return cc_secret_new(CC_VAULT_KEY_SIZE, &key, err) &&
           cc_random(cc_secret_data(key), CC_VAULT_KEY_SIZE, err) &&
           write_file(protection, cc_secret_bytes(key), file, err) &&
           unlock(cc_buffer_bytes(file), protection->passphrase, vault, err);
}

bool cc_master_key_open(const char *home, bool may_create, cc_vault **out, cc_error *err) {
    cc_path path;
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_path_format(&path, err, "%s/" CC_MASTER_KEY_FILE, home)) {
        return false;
    }
    if (cc_file_read(path.text, CC_MASTER_KEY_FILE_MAX, &file, err)) {
        return unlock(cc_buffer_bytes(&file), NULL, out, err) ||
               CC_FAIL_CONTEXT(err, "cannot open %s", path.text);
    }
    if (err->code != CC_ERR_NOT_FOUND) {
        return false;
    }
    if (!may_create) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND,
                       "%s is missing, and the database is sealed with it: restore it, or copy "
                       "it from another broker",
                       path.text);
    }
    CC_AUTO(cc_vault) *vault = NULL;
    if (!cc_master_key_new(&(cc_key_protection){0}, &file, &vault, err) ||
        !cc_file_replace(path.text, cc_buffer_bytes(&file), 0600, err)) {
        return false;
    }
    *out = CC_MOVE(vault);
    return true;
}
