/* cc-unpack parses images for `cc-sandbox image import`, which starts it confined. */
#include <openssl/crypto.h>
#include <signal.h>
#include <stdio.h>

#include "host/image/unpack/unpack.h"

int main(int argc, char **argv) {
    if (argc != 2 || argv[1][0] != '{') {
        (void)fputs("cc-unpack is a part of `cc-sandbox image import`; see its --help.\n", stderr);
        return 2;
    }
    (void)signal(SIGPIPE, SIG_IGN);
    (void)OPENSSL_init_crypto(OPENSSL_INIT_NO_LOAD_CONFIG, NULL);
    const cc_unpack_files files = {.source = CC_UNPACK_FD_SOURCE,
                                   .root = CC_UNPACK_FD_ROOT,
                                   .reports = CC_UNPACK_FD_REPORTS,
                                   .spool = CC_UNPACK_FD_SPOOL};
    json_t *options = NULL;
    json_t *config = NULL;
    cc_error err;
    bool done = cc_json_parse(cc_bytes_of_text(argv[1]), "the options", &options, &err) &&
                cc_unpack(&files, options, &config, &err);
    cc_report(&(cc_reporter){.fd = files.reports},
              done ? json_pack("{s:o}", "config", config)
                   : json_pack("{s:i,s:s}", "code", (int)err.code, "error", err.message));
    _exit(done ? 0 : 1); /* A sanitizer's exit handlers need more than the confinement allows. */
}
