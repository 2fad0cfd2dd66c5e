/* A development PKI on disk: a line that names the format, then for each identity its key's type,
 * its private key and its certificate, the last two as DER after a 32-bit length. Typed DER loads
 * several times faster than PEM, which matters at each launch. */
#include "attestation/simulator/pki.h"

#include <fcntl.h>
#include <sys/file.h>

#include "common/file.h"

#define HEADER "cc-sandbox development PKI, version 1\n"
#define FILE_SIZE_MAX ((size_t)1 << 20)

static bool append_sized(cc_buffer *out, uint8_t *der, int len, cc_error *err) {
    bool ok = len > 0 ? cc_buffer_append_le(out, 4, (uint64_t)len, err) &&
                            cc_buffer_append(out, (cc_bytes){der, (size_t)len}, err)
                      : CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot write DER");
    OPENSSL_free(der);
    return ok;
}

static bool write_identity(const cc_sim_identity *identity, cc_buffer *out, cc_error *err) {
    if (!cc_buffer_append_le(out, 1, EVP_PKEY_is_a(identity->key, "RSA") ? 'R' : 'E', err)) {
        return false;
    }
    uint8_t *key = NULL;
    int len = i2d_PrivateKey(identity->key, &key);
    if (!append_sized(out, key, len, err)) {
        return false;
    }
    uint8_t *cert = NULL;
    len = i2d_X509(identity->cert, &cert);
    return append_sized(out, cert, len, err);
}

static bool read_identity(cc_bytes *in, cc_sim_identity *out, cc_error *err) {
    uint8_t type = 0;
    cc_bytes key;
    cc_bytes cert;
    if (!cc_read_u8(in, "a key's type", &type, err) || !cc_read_sized32(in, "a key", &key, err) ||
        !cc_read_sized32(in, "a certificate", &cert, err)) {
        return false;
    }
    out->key =
        d2i_PrivateKey(type == 'R' ? EVP_PKEY_RSA : EVP_PKEY_EC, NULL, &key.data, (long)key.len);
    out->cert = d2i_X509(NULL, &cert.data, (long)cert.len);
    return (out->key != NULL && out->cert != NULL) ||
           CC_FAIL_OPENSSL(err, CC_ERR_MALFORMED, "a key or certificate is damaged");
}

static bool load(const char *path, cc_sim_identity *identities, size_t count, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_file_read(path, FILE_SIZE_MAX, &file, err)) {
        return false;
    }
    cc_bytes in = cc_buffer_bytes(&file);
    bool ok = (cc_bytes_start_with(in, cc_bytes_of_text(HEADER)) ||
               CC_FAIL(err, CC_ERR_MALFORMED, "it is of another format or version")) &&
              cc_read_skip(&in, "the header", sizeof HEADER - 1, err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = read_identity(&in, &identities[i], err);
    }
    return (ok && cc_read_end(in, "the last certificate", err)) ||
           CC_FAIL_CONTEXT(err, "cannot use the development PKI %s; remove it to get a new one",
                           path);
}

static bool save(const char *path, const cc_sim_identity *identities, size_t count, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    bool ok = cc_buffer_append(&file, cc_bytes_of_text(HEADER), err);
    for (size_t i = 0; ok && i < count; i++) {
        ok = write_identity(&identities[i], &file, err);
    }
    return ok && cc_file_replace(path, cc_buffer_bytes(&file), 0600, err);
}

bool cc_sim_identities_open(const char *folder, const char *name, cc_sim_create *create,
                            const void *context, cc_sim_identity *identities, size_t count,
                            cc_error *err) {
    if (folder == NULL) {
        return create(context, identities, err);
    }
    cc_path path;
    if (!cc_path_format(&path, err, "%s/%s", folder, name)) {
        return false;
    }
    /* The file appears whole or not at all, so only its makers need the lock. */
    if (access(path.text, F_OK) == 0) {
        return load(path.text, identities, count, err);
    }
    if (!cc_folder_make(folder, 0700, err)) {
        return false;
    }
    CC_AUTO_CLOSE int lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) != 0) {
        return CC_FAIL_ERRNO(err, "cannot lock %s", folder);
    }
    if (access(path.text, F_OK) == 0) {
        return load(path.text, identities, count, err);
    }
    return create(context, identities, err) && save(path.text, identities, count, err);
}
