/* The init of the floor guest of `bench file-transfer`. It is in no release. */
#include <openssl/crypto.h>
#include <sys/mount.h>
#include <sys/reboot.h>

#include "common/channel/floor.h"
#include "common/io.h"
#include "common/openssl.h"
#include "guest-init/port.h"

#define PIECE_SIZE ((size_t)64 << 10)
#define RECORD_SIZE 16384

static bool encrypt_all(uint8_t *block, cc_error *err) {
    static const uint8_t key[32];
    static const uint8_t nonce[12];
    CC_AUTO(EVP_CIPHER_CTX) *cipher = EVP_CIPHER_CTX_new();
    bool going = cipher != NULL && EVP_EncryptInit(cipher, EVP_aes_256_gcm(), key, NULL) == 1;
    for (size_t done = 0; going && done < CC_FLOOR_TRANSFER_SIZE; done += RECORD_SIZE) {
        int len = 0;
        going = EVP_EncryptInit(cipher, NULL, NULL, nonce) == 1 &&
                EVP_EncryptUpdate(cipher, block, &len, block, RECORD_SIZE) == 1 &&
                EVP_EncryptFinal_ex(cipher, block, &len) == 1;
    }
    return going || CC_FAIL_OPENSSL(err, CC_ERR_INTERNAL, "cannot encrypt");
}

/* It waits only when the port would block, as the channel does. */
static bool read_all(int port, uint8_t *block, cc_error *err) {
    for (size_t done = 0; done < CC_FLOOR_TRANSFER_SIZE;) {
        ssize_t count = read(port, block, PIECE_SIZE);
        size_t got = count > 0 ? (size_t)count : 0;
        if (got == 0 &&
            (!cc_io_read_some(port, block, PIECE_SIZE, CC_NEVER, &got, err) || got == 0)) {
            return false;
        }
        done += got;
    }
    return true;
}

static bool write_all(int port, const uint8_t *block, cc_error *err) {
    bool going = true;
    for (size_t done = 0; going && done < CC_FLOOR_TRANSFER_SIZE; done += PIECE_SIZE) {
        going = cc_io_write_all(port, (cc_bytes){block, PIECE_SIZE}, CC_NEVER, err);
    }
    return going;
}

static void serve(int port, cc_error *err) {
    uint8_t block[PIECE_SIZE] = {0};
    for (uint8_t task = 0;
         (task == CC_FLOOR_DOWNLOAD || cc_io_write_all(port, CC_BYTES_OF(task), CC_NEVER, err)) &&
         cc_io_read_exact(port, &task, sizeof task, CC_NEVER, err);) {
        if (!(task == CC_FLOOR_UPLOAD     ? read_all(port, block, err)
              : task == CC_FLOOR_DOWNLOAD ? write_all(port, block, err)
                                          : encrypt_all(block, err))) {
            return;
        }
    }
}

int main(void) {
    if (getpid() != 1) {
        return 2;
    }
    cc_error err;
    int port = -1;
    if (OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL) == 1 &&
        mount("devtmpfs", "/dev", "devtmpfs", 0, NULL) == 0 && cc_port_open(&port, &err)) {
        serve(port, &err);
    }
    return reboot(RB_AUTOBOOT);
}
