/* One HTTP request to a registry, its token service or its storage. It follows no redirect. */
#ifndef CC_IMAGE_TRANSFER_H
#define CC_IMAGE_TRANSFER_H

#include <curl/curl.h>

#include "common/buffer.h"

typedef bool cc_transfer_sink(void *context, cc_bytes piece, cc_error *err);

typedef struct {
    const char *url;
    bool allow_http;
    bool no_proxy;
    const char *ca_file;       /* NULL is the system's. */
    const char *authorization; /* A whole header, or "". */
    const char *form;          /* Makes it a POST, unless NULL. */
    cc_transfer_sink *sink;    /* Takes the body of a 200. */
    void *context;
} cc_transfer;

/* `CC_AUTO(cc_transfer_reply) reply = {0};` */
typedef struct {
    long status;
    CURLcode failure;
    cc_buffer complaint; /* The start of any other body. */
} cc_transfer_reply;

void cc_transfer_reply_drop(cc_transfer_reply *reply);

/* Afterwards `curl` has the reply's headers. A failure that may pass is CC_ERR_UNAVAILABLE. */
CC_MUST_USE bool cc_transfer_run(CURL *curl, const cc_transfer *transfer, cc_transfer_reply *reply,
                                 cc_error *err);

/* A header of the last reply, or "". */
const char *cc_transfer_header(CURL *curl, const char *name);

/* A sink that appends to a cc_buffer, up to CC_OCI_DOCUMENT_MAX. */
cc_transfer_sink cc_transfer_collect;

#endif
