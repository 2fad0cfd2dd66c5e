#include "host/load/host.h"

#include <poll.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "host/home/home.h"
#include "host/load/guest.h"

#define PATIENCE_MS 120000
#define RETRY_MS 100

struct cc_load_host {
    int listener;
    cc_workers workers;
    atomic_size_t guests;
    pthread_mutex_t lock;
    /* From the first launch. Every guest has the same files and shape, and one chip signs. */
    cc_processor *first;
    cc_link_started started;
};

typedef struct {
    cc_load_host *host;
    int link;
} visit;

static bool measure_first(cc_load_host *host, int link, const cc_vm *vm, cc_error *err) {
    int files[CC_VM_FILE_COUNT] = {-1, -1, -1, -1, -1};
    bool fetched = true;
    for (size_t role = 0; fetched && role < CC_VM_ROOT; role++) {
        files[role] = memfd_create("file", MFD_CLOEXEC);
        fetched = cc_link_fetch_file(link, link, &vm->files[role], files[role], PATIENCE_MS, err);
    }
    fetched = fetched && cc_processor_new(vm, files, &host->first, err) &&
              cc_processor_endorse(host->first, &host->started, err);
    for (size_t role = 0; role < CC_VM_ROOT; role++) {
        cc_close(&files[role]);
    }
    return fetched;
}

static bool launch(cc_load_host *host, int link, cc_processor **out, cc_error *err) {
    cc_deadline deadline = cc_deadline_in(PATIENCE_MS);
    cc_vm vm;
    if (!cc_link_read_launch(link, deadline, &(cc_lease){0}, &vm, err)) {
        return false;
    }
    (void)pthread_mutex_lock(&host->lock);
    bool measured = host->first != NULL || measure_first(host, link, &vm, err);
    (void)pthread_mutex_unlock(&host->lock);
    return measured && cc_processor_sibling(host->first, &vm, out, err) &&
           cc_link_write_started(link, &host->started, deadline, err);
}

static void serve(void *argument) {
    CC_AUTO_FREE visit *self = argument;
    CC_AUTO_CLOSE int link = self->link;
    CC_AUTO(cc_processor) *processor = NULL;
    cc_error err;
    self->host->guests++;
    if (!launch(self->host, link, &processor, &err) ||
        !cc_load_guest_live(link, processor, &self->host->workers, &err)) {
        (void)fprintf(stderr, "cc-load: a guest failed: %s\n", err.message);
    }
    self->host->guests--;
}

static void accept_links(void *argument) {
    cc_load_host *host = argument;
    for (;;) {
        CC_AUTO_CLOSE int link = accept4(host->listener, NULL, NULL, SOCK_CLOEXEC);
        if (link < 0 && errno == EINVAL) {
            return; /* The socket was shut down. */
        }
        cc_error ignored;
        visit *next = link < 0 ? NULL : malloc(sizeof *next);
        if (next != NULL) {
            *next = (visit){host, link};
        }
        if (next != NULL && cc_workers_start(&host->workers, serve, next, &ignored)) {
            (void)CC_MOVE_FD(link);
        } else {
            free(next);
            (void)poll(NULL, 0, RETRY_MS);
        }
    }
}

bool cc_load_host_start(const char *folder, cc_load_host **out, cc_error *err) {
    CC_AUTO(cc_load_host) *host = malloc(sizeof *host);
    if (host == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    *host = (cc_load_host){.listener = -1,
                           .workers = CC_WORKERS_NONE,
                           .lock = PTHREAD_MUTEX_INITIALIZER,
                           .started.accel = CC_ACCEL_TCG};
    if (!cc_home_listen(folder, &host->listener, err) ||
        !cc_workers_start(&host->workers, accept_links, host, err)) {
        return false;
    }
    *out = CC_MOVE(host);
    return true;
}

void cc_load_host_free(cc_load_host *host) {
    if (host != NULL) {
        (void)shutdown(host->listener, SHUT_RDWR);
        cc_workers_wait(&host->workers);
        cc_close(&host->listener);
        cc_processor_free(host->first);
        cc_link_started_drop(&host->started);
        free(host);
    }
}

size_t cc_load_host_guests(const cc_load_host *host) {
    return host->guests;
}
