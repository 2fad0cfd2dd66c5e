/*
 * Makes one report ioctl inside a guest and prints what came back, as JSON.
 *
 *   report_probe snp COMMAND MSG_VERSION VMPL CERTS_LEN
 *   report_probe tdx COMMAND
 *
 * The report data is the bytes 0 to 63. Debian 12's kernel headers predate these structures.
 */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>

enum {
    REPORT_DATA_SIZE = 64,
    UNTOUCHED = 0xee
};

static uint32_t number(const char *text) {
    return (uint32_t)strtoul(text, NULL, 0);
}

static void fill_report_data(uint8_t *data) {
    for (size_t i = 0; i < REPORT_DATA_SIZE; i++) {
        data[i] = (uint8_t)i;
    }
}

/* Opens the JSON object with the call's errno. */
static void call(const char *device, unsigned long command, void *argument) {
    int fd = open(device, O_RDWR | O_CLOEXEC);
    printf("{\"errno\":%d", fd >= 0 && ioctl(fd, command, argument) == 0 ? 0 : errno);
}

static void print_hex(const char *name, const uint8_t *data, size_t len) {
    printf(",\"%s\":\"", name);
    for (size_t i = 0; i < len; i++) {
        printf("%02x", data[i]);
    }
    printf("\"");
}

static void probe_snp(char **args) {
    uint8_t response[4000];
    uint8_t certs[16384];
    memset(response, UNTOUCHED, sizeof response);
    memset(certs, UNTOUCHED, sizeof certs);
    struct {
        uint8_t report_data[REPORT_DATA_SIZE];
        uint32_t vmpl;
        uint8_t reserved[28];
        uint8_t *certs;
        uint32_t certs_len;
    } request = {.vmpl = number(args[2]), .certs = certs, .certs_len = number(args[3])};
    fill_report_data(request.report_data);
    struct {
        uint8_t msg_version;
        void *request;
        void *response;
        uint64_t exitinfo2;
    } io = {(uint8_t)number(args[1]), &request, response, UNTOUCHED};

    call("/dev/sev-guest", _IOWR('S', number(args[0]), io), &io);
    printf(",\"exitinfo2\":%" PRIu64 ",\"certs_len\":%" PRIu32, io.exitinfo2, request.certs_len);
    print_hex("response", response, sizeof response);
    print_hex("certs", certs, sizeof certs);
}

static void probe_tdx(char **args) {
    struct {
        uint8_t report_data[REPORT_DATA_SIZE];
        uint8_t report[1024];
    } request = {0};
    fill_report_data(request.report_data);
    call("/dev/tdx_guest", _IOWR('T', number(args[0]), request), &request);
    print_hex("report", request.report, sizeof request.report);
}

int main(int argc, char **argv) {
    if (argc == 6 && strcmp(argv[1], "snp") == 0) {
        probe_snp(argv + 2);
    } else if (argc == 3 && strcmp(argv[1], "tdx") == 0) {
        probe_tdx(argv + 2);
    } else {
        return 2;
    }
    puts("}");
    return 0;
}
