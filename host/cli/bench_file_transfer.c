/* bench file-transfer: one file into a sandbox and back, through the API. The guest has the memory
 * to keep it in its page cache, so this times the channel and not the scratch disk's own cipher. */
#include <string.h>

#include "common/channel/floor.h"
#include "common/io.h"
#include "common/openssl.h"
#include "host/cli/bench.h"

#define PATH "/files?path=transfer"
#define MEMORY_MIB 4096
#define BLOCK_SIZE ((size_t)1 << 20)
#define TASK_TIMEOUT_MS 600000

enum {
    UP,
    DOWN,
    CIPHER,
    TASKS
};

/* The file is one random block, over and over. */
typedef struct {
    const uint8_t *block;
    size_t done;
} contents;

static cc_bytes next_of(contents *self, size_t max) {
    size_t at = self->done % BLOCK_SIZE;
    size_t left = self->done == CC_FLOOR_TRANSFER_SIZE ? 0 : BLOCK_SIZE - at;
    cc_bytes next = {self->block + at, left < max ? left : max};
    self->done += next.len;
    return next;
}

static bool give(void *file, uint8_t *room, size_t size, size_t *got, cc_error *err) {
    (void)err;
    cc_bytes next = next_of(file, size);
    memcpy(room, next.data, next.len);
    *got = next.len;
    return true;
}

static bool compare(void *file, cc_bytes piece, cc_error *err) {
    while (piece.len > 0) {
        cc_bytes expected = next_of(file, piece.len);
        if (expected.len == 0 || !cc_bytes_take_prefix(&piece, expected)) {
            return CC_FAIL(err, CC_ERR_INTERNAL, "the file came back changed");
        }
    }
    return true;
}

static bool transfer(cc_client *client, int direction, const uint8_t *block, cc_error *err) {
    contents file = {block, 0};
    CC_AUTO(cc_buffer) reply = {0};
    cc_http_request upload = {"POST",
                              PATH,
                              .type = "application/octet-stream",
                              .source = give,
                              .source_context = &file,
                              .source_size = CC_FLOOR_TRANSFER_SIZE};
    cc_http_request download = {.method = "GET", .path = PATH};
    return (direction == UP ? cc_client_send(client, &upload, cc_collect_body, &reply, err)
                            : cc_client_send(client, &download, compare, &file, err)) &&
           (file.done == CC_FLOOR_TRANSFER_SIZE ||
            CC_FAIL(err, CC_ERR_INTERNAL, "only part of the file was moved"));
}

static bool run_floor_task(int port, int task, uint8_t *block, cc_error *err) {
    static const uint8_t names[TASKS] = {CC_FLOOR_UPLOAD, CC_FLOOR_DOWNLOAD, CC_FLOOR_CIPHER};
    cc_deadline end = cc_deadline_in(TASK_TIMEOUT_MS);
    bool going = cc_io_write_all(port, CC_BYTES_OF(names[task]), end, err);
    for (size_t done = 0; going && task != CIPHER && done < CC_FLOOR_TRANSFER_SIZE;
         done += BLOCK_SIZE) {
        going = task == UP ? cc_io_write_all(port, (cc_bytes){block, BLOCK_SIZE}, end, err)
                           : cc_io_read_exact(port, block, BLOCK_SIZE, end, err);
    }
    return going && (task == DOWN || cc_io_read_exact(port, block, 1, end, err));
}

static double ms_since(int64_t start_ns) {
    return (double)(cc_monotonic_ns() - start_ns) / 1e6;
}

static bool time_floor(const cc_bench *bench, uint8_t *block, double ms[TASKS], cc_error *err) {
    CC_AUTO(cc_floor_guest) guest = {.port = -1};
    bool going = cc_floor_start(&bench->floor, "floor-transfer", &guest, err);
    for (int task = 0; going && task < TASKS; task++) {
        int64_t start_ns = cc_monotonic_ns();
        going = run_floor_task(guest.port, task, block, err);
        ms[task] = ms_since(start_ns);
    }
    return going;
}

static bool time_sandbox(const cc_bench *bench, const uint8_t *block, double ms[TASKS],
                         cc_error *err) {
    CC_AUTO(json_t) *request = NULL;
    CC_AUTO(cc_session) session = {0};
    CC_AUTO(cc_client) *client = NULL;
    bool going = cc_bench_request(bench, false, &request, err) &&
                 (json_object_update_missing_new(json_object_get(request, "cc"),
                                                 json_pack("{s:i}", "memoryMB", MEMORY_MIB)) == 0 ||
                  CC_FAIL_MEMORY(err)) &&
                 cc_session_open(&session, request, err) &&
                 cc_session_client(&session, &client, err);
    for (int direction = UP; going && direction <= DOWN; direction++) {
        int64_t start_ns = cc_monotonic_ns();
        going = transfer(client, direction, block, err);
        ms[direction] = ms_since(start_ns);
    }
    return going;
}

static double longer(double a, double b) {
    return a > b ? a : b;
}

static double mib_per_s(double ms) {
    return (double)CC_FLOOR_TRANSFER_SIZE / (1 << 20) / (ms / 1000);
}

bool cc_bench_file_transfer(const cc_bench *bench, json_t **result, cc_error *err) {
    CC_AUTO_FREE uint8_t *block = calloc(1, BLOCK_SIZE);
    double ours[TASKS] = {0};
    double floors[TASKS] = {0};
    if (block == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    if (!time_floor(bench, block, floors, err) || !cc_random(block, BLOCK_SIZE, err) ||
        !time_sandbox(bench, block, ours, err)) {
        return false;
    }
    double ms = ours[UP] + ours[DOWN];
    double floor_ms = longer(floors[UP], floors[CIPHER]) + longer(floors[DOWN], floors[CIPHER]);
    json_t *summary = json_sprintf(
        "%.1f MiB/s up and %.1f down, %.0f%% of the floor; port %.0f up and %.0f down, cipher %.1f",
        mib_per_s(ours[UP]), mib_per_s(ours[DOWN]), 100 * floor_ms / ms, mib_per_s(floors[UP]),
        mib_per_s(floors[DOWN]), mib_per_s(floors[CIPHER]));
    return cc_json_pack(result, err, "{s:f, s:f, s:f, s:f, s:f, s:f, s:f, s:o}", "ms", ms,
                        "floor_ms", floor_ms, "up_ms", ours[UP], "down_ms", ours[DOWN],
                        "port_up_ms", floors[UP], "port_down_ms", floors[DOWN], "cipher_ms",
                        floors[CIPHER], "summary", summary);
}
