/* cc-verify manifest */
#include <getopt.h>
#include <stdio.h>
#include <string.h>

#include "attestation/cli/cli.h"
#include "attestation/release/release.h"
#include "common/text.h"

#define TEXT_FILE_MAX ((size_t)64 << 10)

static const char help[] =
    "Usage: cc-verify manifest DIR --cmdline-file FILE [--sources FILE] [--name NAME]\n"
    "       cc-verify manifest DIR --check\n"
    "Makes a release of a folder that holds kernel, kernel-sim and initramfs, and perhaps\n"
    "firmware-snp and firmware-tdx: writes its manifest.json and the stand-in firmware for\n"
    "simulation. The same files give the same manifest. Prints the release's name and TEEs.\n"
    "\n"
    "  --cmdline-file FILE   the kernel's command line, on one line\n"
    "  --sources FILE        lines of \"NAME VERSION\": what the files were built from\n"
    "  --name NAME           default: derived from the files and the command line\n"
    "  --check               write nothing; recompute every digest and measurement and compare\n"
    "\n"
    "Exit status: 0 done, 1 the files are refused, 2 wrong usage or an unreadable file.\n"
    "\n"
    "Example:\n"
    "  cc-verify manifest build/share/cc-sandbox/release --check\n";

typedef struct {
    const char *folder, *cmdline_file, *sources, *name;
    bool check, help;
} options;

static bool parse_options(int argc, char **argv, options *opts, cc_error *err) {
    const cc_cli_option rows[] = {
        {"cmdline-file", .text = &opts->cmdline_file},
        {"sources", .text = &opts->sources},
        {"name", .text = &opts->name},
        {"check", .flag = &opts->check},
    };
    if (!cc_cli_scan(argc, argv, rows, CC_COUNT(rows), &opts->help, err)) {
        return false;
    }
    if (opts->help) {
        return true;
    }
    if (optind != argc - 1) {
        return CC_FAIL(err, CC_ERR_USAGE, "name one folder; see --help");
    }
    opts->folder = argv[optind];
    if (opts->check ? opts->cmdline_file != NULL || opts->sources != NULL || opts->name != NULL
                    : opts->cmdline_file == NULL) {
        return CC_FAIL(err, CC_ERR_USAGE, "give either --cmdline-file, or --check alone");
    }
    return true;
}

/* Appends the file's one line, without its ending or a byte order mark. */
static bool read_cmdline(const char *path, cc_buffer *out, cc_error *err) {
    CC_AUTO(cc_buffer) file = {0};
    if (!cc_file_read(path, TEXT_FILE_MAX, &file, err)) {
        return false;
    }
    cc_bytes line = cc_text_skip_bom(cc_buffer_bytes(&file));
    while (line.len > 0 && (line.data[line.len - 1] == '\n' || line.data[line.len - 1] == '\r')) {
        line.len--;
    }
    if (!cc_buffer_append(out, line, err)) {
        return false;
    }
    return strlen(cc_buffer_text(out)) == out->len ||
           CC_FAIL(err, CC_ERR_MALFORMED, "%s is not ASCII text", path);
}

static bool write_release(const options *opts, cc_manifest **out, cc_error *err) {
    CC_AUTO(cc_buffer) cmdline = {0};
    CC_AUTO(cc_buffer) sources = {0};
    return read_cmdline(opts->cmdline_file, &cmdline, err) &&
           (opts->sources == NULL || cc_file_read(opts->sources, TEXT_FILE_MAX, &sources, err)) &&
           cc_release_write(opts->folder, opts->name, cc_buffer_text(&cmdline),
                            cc_buffer_bytes(&sources), out, err);
}

int cc_cli_manifest(int argc, char **argv) {
    cc_error err;
    options opts = {0};
    if (!parse_options(argc, argv, &opts, &err)) {
        return cc_cli_fail(&err, CC_EXIT_USAGE);
    }
    if (opts.help) {
        fputs(help, stdout);
        return CC_EXIT_OK;
    }
    CC_AUTO(cc_manifest) *manifest = NULL;
    if (opts.check ? !cc_release_check(opts.folder, &manifest, &err)
                   : !write_release(&opts, &manifest, &err)) {
        return cc_cli_fail_on_files(&err);
    }
    printf("release %s for", manifest->name);
    for (cc_tee tee = 0; tee < CC_TEE_COUNT; tee++) {
        if (cc_manifest_has_tee(manifest, tee)) {
            printf(" %s", cc_tee_name(tee));
        }
    }
    printf("%s\n", opts.check ? ": the files bear out the manifest" : "");
    return CC_EXIT_OK;
}
