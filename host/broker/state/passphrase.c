#include "host/broker/state/passphrase.h"

#include <fcntl.h>
#include <string.h>
#include <termios.h>

#include "common/io.h"
#include "common/openssl.h"
#include "common/text_trim.h"
#include "host/broker/state/vault.h"

#define PASSPHRASE_MIN 12
#define PASSPHRASE_MAX 1024
#define SALT_SIZE 16
#define PURPOSE "master key"

/* OWASP's least for scrypt: 128 MiB. A key file may ask for up to eight times as much. */
#define COST_LOG2 17
#define COST_LOG2_MAX 20
#define BLOCK_SIZE 8
#define MEMORY_MAX ((uint64_t)2 << 30)

static bool read_line(int fd, cc_buffer *out, cc_error *err) {
    while (out->len <= PASSPHRASE_MAX) {
        uint8_t byte = 0;
        size_t got = 0;
        if (!cc_io_read_some(fd, &byte, 1, CC_NEVER, &got, err)) {
            return false;
        }
        if (got == 0 || byte == '\n' || byte == '\r') {
            cc_text_trim(out);
            return true;
        }
        if (!cc_buffer_append(out, CC_BYTES_OF(byte), err)) {
            return false;
        }
    }
    return CC_FAIL(err, CC_ERR_USAGE, "a passphrase has at most %d bytes", PASSPHRASE_MAX);
}

static bool ask(const char *prompt, cc_buffer *out, cc_error *err) {
    CC_AUTO_CLOSE int terminal = open("/dev/tty", O_RDWR | O_CLOEXEC);
    struct termios usual;
    if (terminal < 0 || tcgetattr(terminal, &usual) != 0) {
        return CC_FAIL(err, CC_ERR_UNAVAILABLE,
                       "there is no terminal to ask for the master key's passphrase: start "
                       "cc-broker in one, or put in $" CC_PASSPHRASE_FILE_VARIABLE
                       " the absolute path of a file that has it");
    }
    struct termios quiet = usual;
    quiet.c_lflag = (quiet.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    if (tcsetattr(terminal, TCSAFLUSH, &quiet) != 0) {
        return CC_FAIL_ERRNO(err, "cannot hide what is typed");
    }
    bool typed = cc_io_write_all(terminal, cc_bytes_of_text(prompt), CC_NEVER, err) &&
                 read_line(terminal, out, err);
    (void)tcsetattr(terminal, TCSAFLUSH, &usual);
    return typed;
}

bool cc_passphrase_read(const char *path, const char *prompt, cc_buffer *out, cc_error *err) {
    if (path == NULL || path[0] == '\0') {
        return ask(prompt, out, err);
    }
    /* The path is not quoted: it may be the passphrase itself, by mistake. */
    CC_AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? CC_FAIL_ERRNO(err, "cannot open the passphrase's file")
                  : read_line(fd, out, err);
}

static bool derive(cc_bytes passphrase, const uint8_t salt[SALT_SIZE], int cost_log2,
                   cc_vault **out, cc_error *err) {
    CC_AUTO(cc_secret) *key = NULL;
    if (cost_log2 < 1 || cost_log2 > COST_LOG2_MAX) {
        return CC_FAIL(err, CC_ERR_MALFORMED, "scrypt's cost is from 1 to %d", COST_LOG2_MAX);
    }
    return cc_secret_new(CC_VAULT_KEY_SIZE, &key, err) &&
           (EVP_PBE_scrypt((const char *)passphrase.data, passphrase.len, salt, SALT_SIZE,
                           (uint64_t)1 << cost_log2, BLOCK_SIZE, 1, MEMORY_MAX, cc_secret_data(key),
                           CC_VAULT_KEY_SIZE) == 1 ||
            CC_FAIL_OPENSSL(err, CC_ERR_SYSTEM, "cannot derive a key from the passphrase")) &&
           cc_vault_new(cc_secret_bytes(key), out, err);
}

bool cc_passphrase_wrap(cc_bytes passphrase, cc_bytes key, json_t **wrapped, cc_error *err) {
    if (passphrase.len < PASSPHRASE_MIN) {
        return CC_FAIL(err, CC_ERR_USAGE, "a passphrase has at least %d characters",
                       PASSPHRASE_MIN);
    }
    uint8_t salt[SALT_SIZE];
    CC_AUTO(cc_vault) *wrapper = NULL;
    CC_AUTO(cc_buffer) sealed = {0};
    return cc_random(salt, sizeof salt, err) &&
           derive(passphrase, salt, COST_LOG2, &wrapper, err) &&
           cc_vault_seal(wrapper, PURPOSE, key, &sealed, err) &&
           cc_json_pack(wrapped, err, "{s:o, s:i, s:s}", "salt", cc_json_hex(CC_BYTES_OF(salt)),
                        "scryptLog2N", COST_LOG2, "sealed", cc_buffer_text(&sealed));
}

bool cc_passphrase_unwrap(cc_bytes passphrase, json_t *wrapped, cc_buffer *key, cc_error *err) {
    const char *salt_text = NULL;
    const char *sealed = NULL;
    int cost_log2 = 0;
    uint8_t salt[SALT_SIZE];
    CC_AUTO(cc_vault) *wrapper = NULL;
    CC_AUTO(cc_secret) *opened = NULL;
    return cc_json_unpack(wrapped, "the key file", err, "{s:s, s:i, s:s}", "salt", &salt_text,
                          "scryptLog2N", &cost_log2, "sealed", &sealed) &&
           cc_hex_decode_exact(salt_text, "the salt", sizeof salt, salt, err) &&
           derive(passphrase, salt, cost_log2, &wrapper, err) &&
           (cc_vault_unseal(wrapper, PURPOSE, sealed, &opened, err) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "the passphrase is wrong")) &&
           cc_buffer_append(key, cc_secret_bytes(opened), err);
}
