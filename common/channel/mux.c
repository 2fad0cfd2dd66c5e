#include "common/channel/mux.h"

#include <nghttp2/nghttp2.h>
#include <openssl/err.h>
#include <poll.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "common/io.h"

#define RECORD_SIZE 16384
#define RECORDS_PER_TURN 16 /* Then the descriptors get their turn. */
#define FRAME_HEADER_SIZE 9 /* RFC 9113, 4.1. */
/* Whole records. It is also the longest that one stream keeps the others waiting. */
#define FRAME_SIZE (8 * RECORD_SIZE - FRAME_HEADER_SIZE)
#define BATCH_SIZE (128 << 10)
#define IDLE_MS 1000 /* After so long without traffic, empty buffers are given back. */
#define SERVICE_HEADER "service"

CC_DEFINE_DROP(nghttp2_option, nghttp2_option_del)
CC_DEFINE_DROP(nghttp2_session_callbacks, nghttp2_session_callbacks_del)

/* Bytes that are taken from the front without moving the rest. */
typedef struct {
    cc_buffer buffer;
    size_t taken;
} queue;

static cc_bytes queued(const queue *self) {
    return self->buffer.len == 0
               ? (cc_bytes){0}
               : (cc_bytes){self->buffer.data + self->taken, self->buffer.len - self->taken};
}

/* The rest is moved once it is the smaller part, so the buffer stays within twice the queue. */
static void dequeue(queue *self, size_t len) {
    self->taken += len;
    if (self->taken >= self->buffer.len - self->taken) {
        cc_buffer_consume(&self->buffer, self->taken);
        self->taken = 0;
    }
}

static void shrink(queue *self) {
    if (self->buffer.len == 0) {
        cc_buffer_drop(&self->buffer);
    }
}

typedef struct {
    int32_t id; /* 0 in a free slot. */
    int fd;     /* -1 while it is parked. */
    uint64_t tag;
    queue inbound;      /* Received and not yet taken by fd: at most one window. */
    bool hung_up;       /* fd has, after the peer's end. What it still holds is being sent. */
    bool awaits_input;  /* nghttp2 would send, and fd had nothing to read. */
    bool inbound_ended; /* The peer will send no more. */
    bool finished;      /* nghttp2 has forgotten it; it stays until `inbound` is delivered. */
} stream;

struct cc_mux {
    SSL *tls;
    nghttp2_session *session;
    cc_mux_accept *accept;
    void *context;
    queue outbound; /* Frames that TLS has not taken yet. */
    bool rested;    /* No buffer has been used since they were given back. */
    bool roused;    /* Something has happened to a parked stream. */
    size_t used;    /* The slots from this one on are free. */
    stream streams[CC_MUX_MAX_STREAMS];
};

static stream *find(cc_mux *mux, int32_t id) {
    for (size_t i = 0; i < mux->used; i++) {
        if (mux->streams[i].id == id) {
            return &mux->streams[i];
        }
    }
    return NULL;
}

static stream *free_slot(cc_mux *mux) {
    if (find(mux, 0) == NULL && mux->used < CC_COUNT(mux->streams)) {
        mux->streams[mux->used++] = (stream){.fd = -1};
    }
    return find(mux, 0);
}

static void release(stream *self) {
    cc_close(&self->fd);
    cc_buffer_drop(&self->inbound.buffer);
    *self = (stream){.fd = -1};
}

static int cancel(cc_mux *mux, int32_t id) {
    return nghttp2_submit_rst_stream(mux->session, NGHTTP2_FLAG_NONE, id, NGHTTP2_CANCEL);
}

/* Writes what the descriptor takes, and only for that much gives the peer new credit. */
static void deliver(cc_mux *mux, stream *self) {
    if (self->fd < 0) {
        mux->roused = true;
        return;
    }
    cc_bytes pending = queued(&self->inbound);
    if (pending.len > 0) {
        ssize_t count = cc_io_try_write(self->fd, pending);
        if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
            return;
        }
        size_t gone = count < 0 ? pending.len : (size_t)count; /* No reader: discard. */
        dequeue(&self->inbound, gone);
        (void)nghttp2_session_consume_stream(mux->session, self->id, gone);
    }
    if (queued(&self->inbound).len == 0 && self->finished) {
        release(self);
    } else if (queued(&self->inbound).len == 0 && self->inbound_ended) {
        (void)shutdown(self->fd, SHUT_WR);
    }
}

/* nghttp2 cuts this down to the windows. It keeps room for the largest frame that was ever offered,
 * so a broker, with its thousands of sessions, offers a large one only when it has the bytes. */
static ssize_t on_length_wanted(nghttp2_session *session, uint8_t type, int32_t id,
                                int32_t connection_window, int32_t stream_window,
                                uint32_t frame_max, void *mux) {
    (void)session;
    (void)type;
    (void)connection_window;
    (void)stream_window;
    (void)frame_max;
    const stream *self = ((cc_mux *)mux)->accept == NULL ? find(mux, id) : NULL;
    int waiting = 0;
    return self != NULL && ioctl(self->fd, FIONREAD, &waiting) == 0 && waiting <= RECORD_SIZE
               ? RECORD_SIZE
               : FRAME_SIZE;
}

/* Reads straight into `outbound`, behind room for the header that on_data_framed() is given next.
 * An emulated guest pays dearly for each copy. */
// NOLINTNEXTLINE(readability-non-const-parameter)
static ssize_t on_data_wanted(nghttp2_session *session, int32_t id, uint8_t *unused, size_t len,
                              uint32_t *flags, nghttp2_data_source *source, void *context) {
    (void)session;
    (void)unused;
    (void)source;
    cc_mux *mux = context;
    cc_buffer *out = &mux->outbound.buffer;
    stream *self = find(mux, id);
    cc_error ignored;
    if (self == NULL || !cc_buffer_reserve(out, FRAME_HEADER_SIZE + len, &ignored)) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    ssize_t count = read(self->fd, out->data + out->len + FRAME_HEADER_SIZE, len);
    if (count < 0 && (errno == EAGAIN || errno == EINTR)) {
        self->awaits_input = true;
        return NGHTTP2_ERR_DEFERRED;
    }
    if (count <= 0) {
        *flags |= NGHTTP2_DATA_FLAG_EOF;
        return 0;
    }
    *flags |= NGHTTP2_DATA_FLAG_NO_COPY;
    return count;
}

static int on_data_framed(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                          size_t len, nghttp2_data_source *source, void *context) {
    (void)session;
    (void)frame;
    (void)source;
    cc_buffer *out = &((cc_mux *)context)->outbound.buffer;
    memcpy(out->data + out->len, header, FRAME_HEADER_SIZE);
    cc_buffer_set_len(out, out->len + FRAME_HEADER_SIZE + len);
    return NGHTTP2_ERR_PAUSE; /* gather() decides whether there is room for another. */
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t len, void *mux) {
    (void)flags;
    stream *self = find(mux, id);
    cc_error ignored;
    /* The connection's credit returns at once, or one stalled stream would hold up the rest. */
    if (nghttp2_session_consume_connection(session, len) != 0 ||
        (self != NULL &&
         (queued(&self->inbound).len + len > CC_MUX_WINDOW ||
          !cc_buffer_append(&self->inbound.buffer, (cc_bytes){data, len}, &ignored)))) {
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    ((cc_mux *)mux)->roused |= self != NULL && self->fd < 0;
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *mux) {
    (void)session;
    if ((frame->hd.type != NGHTTP2_DATA && frame->hd.type != NGHTTP2_HEADERS) ||
        frame->hd.stream_id == 0) {
        return 0;
    }
    stream *self = find(mux, frame->hd.stream_id);
    if (self == NULL) {
        return cancel(mux, frame->hd.stream_id) == 0 ? 0 : NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    if ((frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0) {
        self->inbound_ended = true;
        deliver(mux, self);
    }
    return 0;
}

static nghttp2_nv header(char *name, char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value), 0};
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_len, const uint8_t *value, size_t value_len, uint8_t flags,
                     void *context) {
    (void)flags;
    cc_mux *mux = context;
    int32_t id = frame->hd.stream_id;
    stream *slot = free_slot(mux);
    if (mux->accept == NULL || slot == NULL || find(mux, id) != NULL || value_len != 1 ||
        !cc_bytes_equal((cc_bytes){name, name_len}, cc_bytes_of_text(SERVICE_HEADER))) {
        return 0; /* on_frame() cancels a stream that has no descriptor. */
    }
    CC_AUTO_CLOSE int fd = mux->accept(mux->context, (cc_service)value[0]);
    cc_error ignored;
    if (fd < 0 || !cc_io_set_nonblocking(fd, &ignored)) {
        return 0;
    }
    *slot = (stream){.id = id, .fd = CC_MOVE_FD(fd)};
    nghttp2_nv status = header(":status", "200");
    nghttp2_data_provider body = {.read_callback = on_data_wanted};
    return nghttp2_submit_response(session, id, &status, 1, &body) == 0
               ? 0
               : NGHTTP2_ERR_CALLBACK_FAILURE;
}

static int on_close(nghttp2_session *session, int32_t id, uint32_t error, void *mux) {
    (void)session;
    stream *self = find(mux, id);
    if (self != NULL && error != NGHTTP2_NO_ERROR) {
        ((cc_mux *)mux)->roused |= self->fd < 0;
        release(self);
    } else if (self != NULL) {
        self->finished = true;
        self->awaits_input = false;
        deliver(mux, self);
    }
    return 0;
}

static bool start_session(cc_mux *mux) {
    CC_AUTO(nghttp2_session_callbacks) *callbacks = NULL;
    CC_AUTO(nghttp2_option) *options = NULL;
    if (nghttp2_session_callbacks_new(&callbacks) != 0 || nghttp2_option_new(&options) != 0) {
        return false;
    }
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
    nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, on_length_wanted);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_data_framed);
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_http_messaging(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    /* Cancelling is how the broker ends a stream; the default rate would end the session. */
    nghttp2_option_set_stream_reset_rate_limit(options, UINT32_MAX, UINT32_MAX);
    const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, CC_MUX_WINDOW},
        {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, FRAME_SIZE},
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, CC_MUX_MAX_STREAMS},
    };
    __auto_type create =
        mux->accept == NULL ? nghttp2_session_client_new2 : nghttp2_session_server_new2;
    return create(&mux->session, callbacks, mux, options) == 0 &&
           nghttp2_submit_settings(mux->session, 0, settings, CC_COUNT(settings)) == 0 &&
           nghttp2_session_set_local_window_size(mux->session, 0, 0, 4 * CC_MUX_WINDOW) == 0;
}

/* Each write to a guest's port costs an exit to the host and an interrupt, and takes 32 KiB. */
static bool batch_writes(SSL *tls) {
    BIO *buffer = BIO_new(BIO_f_buffer());
    if (buffer == NULL || BIO_set_write_buffer_size(buffer, BATCH_SIZE) != 1 ||
        BIO_up_ref(SSL_get_wbio(tls)) != 1) {
        BIO_free(buffer);
        return false;
    }
    SSL_set0_wbio(tls, BIO_push(buffer, SSL_get_wbio(tls)));
    return true;
}

bool cc_mux_new(SSL *tls, cc_mux_accept *accept, void *context, cc_mux **out, cc_error *err) {
    CC_AUTO(cc_mux) *mux = calloc(1, sizeof *mux);
    if (mux == NULL) {
        return CC_FAIL_MEMORY(err);
    }
    mux->tls = tls;
    mux->accept = accept;
    mux->context = context;
    if (!start_session(mux) || (accept != NULL && !batch_writes(tls))) {
        return CC_FAIL_MEMORY(err);
    }
    *out = CC_MOVE(mux);
    return true;
}

void cc_mux_free(cc_mux *mux) {
    if (mux == NULL) {
        return;
    }
    nghttp2_session_del(mux->session);
    for (size_t i = 0; i < mux->used; i++) {
        release(&mux->streams[i]);
    }
    cc_buffer_drop(&mux->outbound.buffer);
    free(mux);
}

bool cc_mux_open(cc_mux *mux, cc_service service, int fd, uint64_t tag, cc_error *err) {
    CC_AUTO_CLOSE int owned = fd;
    stream *slot = free_slot(mux);
    if (slot == NULL) {
        return CC_FAIL(err, CC_ERR_LIMIT, "a guest has at most %d streams", CC_MUX_MAX_STREAMS);
    }
    if (!cc_io_set_nonblocking(owned, err)) {
        return false;
    }
    char name[] = {(char)service, '\0'};
    nghttp2_nv request = header(SERVICE_HEADER, name);
    nghttp2_data_provider body = {.read_callback = on_data_wanted};
    int32_t id = nghttp2_submit_request(mux->session, NULL, &request, 1, &body, NULL);
    if (id < 0) {
        return CC_FAIL(err, CC_ERR_LIMIT, "cannot open a stream: %s", nghttp2_strerror(id));
    }
    *slot = (stream){.id = id, .fd = CC_MOVE_FD(owned), .tag = tag};
    return true;
}

static stream *find_tagged(cc_mux *mux, uint64_t tag) {
    for (size_t i = 0; i < mux->used; i++) {
        if (mux->streams[i].id != 0 && mux->streams[i].tag == tag) {
            return &mux->streams[i];
        }
    }
    return NULL;
}

bool cc_mux_park(cc_mux *mux, const uint64_t *tags, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const stream *self = find_tagged(mux, tags[i]);
        if (self == NULL || !self->awaits_input || self->inbound_ended ||
            queued(&self->inbound).len > 0 ||
            poll(&(struct pollfd){self->fd, POLLIN, 0}, 1, 0) != 0) {
            return false;
        }
    }
    for (size_t i = 0; i < count; i++) {
        cc_close(&find_tagged(mux, tags[i])->fd);
    }
    return true;
}

bool cc_mux_is_roused(const cc_mux *mux) {
    return mux->roused;
}

void cc_mux_unpark(cc_mux *mux, uint64_t tag, uint64_t new_tag, int fd) {
    stream *self = find_tagged(mux, tag);
    mux->roused = false;
    if (self == NULL) {
        cc_close(&fd); /* It was cancelled. */
        return;
    }
    self->fd = fd;
    self->tag = new_tag;
    deliver(mux, self);
}

/* Fills a TLS record with frames, as far as there are any. */
static bool gather(cc_mux *mux, cc_error *err) {
    cc_buffer *out = &mux->outbound.buffer;
    for (size_t before = SIZE_MAX;
         out->len != before && queued(&mux->outbound).len < RECORD_SIZE;) {
        before = out->len;
        const uint8_t *data = NULL;
        ssize_t len = nghttp2_session_mem_send(mux->session, &data);
        if (len < 0) {
            return CC_FAIL(err, CC_ERR_INTERNAL, "the multiplexer failed: %s",
                           nghttp2_strerror((int)len));
        }
        if (len > 0 && !cc_buffer_append(out, (cc_bytes){data, (size_t)len}, err)) {
            return false;
        }
    }
    return true;
}

/* Sends for one turn. *events is what to wait for before there is more to do. */
static bool send_turn(cc_mux *mux, short *events, cc_error *err) {
    for (int i = 0; i < RECORDS_PER_TURN; i++) {
        if (!gather(mux, err)) {
            return false;
        }
        cc_bytes pending = queued(&mux->outbound);
        if (pending.len == 0) {
            BIO *out = SSL_get_wbio(mux->tls);
            *events = BIO_flush(out) == 1 ? 0 : POLLOUT;
            return *events == 0 || BIO_should_retry(out) ||
                   CC_FAIL(err, CC_ERR_UNAVAILABLE, "the connection was lost");
        }
        size_t sent = 0;
        if (SSL_write_ex(mux->tls, pending.data, pending.len, &sent) != 1) {
            return cc_tls_would_block(mux->tls, 0, events, err);
        }
        dequeue(&mux->outbound, sent);
    }
    *events = POLLOUT;
    return true;
}

/* Without read-ahead, TLS keeps back no whole record, so poll() tells when to call this. */
static bool receive_records(cc_mux *mux, uint8_t record[RECORD_SIZE], size_t *most, cc_error *err) {
    for (int i = 0; i < RECORDS_PER_TURN; i++) {
        size_t got = 0;
        if (SSL_read_ex(mux->tls, record, RECORD_SIZE, &got) != 1) {
            short events = 0;
            return cc_tls_would_block(mux->tls, 0, &events, err);
        }
        *most = got > *most ? got : *most;
        ssize_t used = nghttp2_session_mem_recv(mux->session, record, got);
        if (used < 0) {
            return CC_FAIL(err, CC_ERR_MALFORMED, "the other end broke the stream protocol: %s",
                           nghttp2_strerror((int)used));
        }
    }
    return true;
}

static bool receive_turn(cc_mux *mux, cc_error *err) {
    uint8_t record[RECORD_SIZE] __attribute__((uninitialized));
    size_t most = 0;
    bool whole = receive_records(mux, record, &most, err);
    explicit_bzero(record, most);
    return whole;
}

static struct pollfd interest(const cc_mux *mux, const stream *self) {
    int events = (self->awaits_input ? POLLIN : 0) | (queued(&self->inbound).len > 0 ? POLLOUT : 0);
    /* The broker listens for a hang-up. A guest must not: it has output left to send. */
    bool listens = mux->accept == NULL && !self->hung_up;
    return (struct pollfd){events != 0 || listens ? self->fd : -1, (short)events, 0};
}

static void serve(cc_mux *mux, stream *self, short events) {
    if (mux->accept == NULL && (events & (POLLHUP | POLLERR)) != 0) {
        /* After the peer's end, a half-close looks the same, and its last bytes are wanted. */
        self->hung_up = self->inbound_ended && !self->finished;
        if (!self->hung_up) {
            if (!self->finished) {
                (void)cancel(mux, self->id);
            }
            release(self);
            return;
        }
    }
    if (self->awaits_input && (events & ~POLLOUT) != 0) {
        self->awaits_input = false;
        (void)nghttp2_session_resume_data(mux->session, self->id);
    }
    if ((events & ~POLLIN) != 0) {
        deliver(mux, self);
    }
}

static void rest(cc_mux *mux) {
    shrink(&mux->outbound);
    for (size_t i = 0; i < mux->used; i++) {
        shrink(&mux->streams[i].inbound);
    }
    mux->rested = true;
}

enum {
    WAKE,
    PEER,
    FIRST_STREAM
};

static bool await_events(cc_mux *mux, struct pollfd *polled, cc_deadline deadline, cc_error *err) {
    while (mux->used > 0 && mux->streams[mux->used - 1].id == 0) {
        mux->used--;
    }
    for (size_t i = 0; i < mux->used; i++) {
        polled[FIRST_STREAM + i] = interest(mux, &mux->streams[i]);
    }
    int left_ms = cc_deadline_left_ms(deadline);
    bool may_rest = !mux->rested && (left_ms < 0 || left_ms > IDLE_MS);
    int ready = poll(polled, FIRST_STREAM + mux->used, may_rest ? IDLE_MS : left_ms);
    if (ready == 0) {
        rest(mux);
    } else {
        mux->rested = false;
    }
    return ready >= 0 || errno == EINTR || CC_FAIL_ERRNO(err, "cannot wait for the streams");
}

bool cc_mux_run(cc_mux *mux, int wake_fd, cc_deadline deadline, cc_error *err) {
    ERR_clear_error();
    struct pollfd polled[FIRST_STREAM + CC_MUX_MAX_STREAMS] __attribute__((uninitialized));
    while (cc_deadline_left_ms(deadline) != 0) {
        short send_events = 0;
        if (!send_turn(mux, &send_events, err)) {
            return false;
        }
        if (send_events == 0 && !nghttp2_session_want_read(mux->session)) {
            return CC_FAIL(err, CC_ERR_UNAVAILABLE, "the stream session was ended");
        }
        if (mux->roused) {
            return true;
        }
        polled[WAKE] = (struct pollfd){wake_fd, POLLIN, 0};
        polled[PEER] = (struct pollfd){SSL_get_fd(mux->tls), (short)(POLLIN | send_events), 0};
        if (!await_events(mux, polled, deadline, err)) {
            return false;
        }
        for (size_t i = 0; i < mux->used; i++) {
            if (polled[FIRST_STREAM + i].revents != 0) {
                serve(mux, &mux->streams[i], polled[FIRST_STREAM + i].revents);
            }
        }
        if ((polled[PEER].revents & ~POLLOUT) != 0 && !receive_turn(mux, err)) {
            return false;
        }
        if (polled[WAKE].revents != 0) {
            return true;
        }
    }
    return CC_FAIL(err, CC_ERR_TIMEOUT, "timed out");
}
