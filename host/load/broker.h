/* The broker under load: an ordinary cc-broker in a temporary home. */
#ifndef CC_LOAD_BROKER_H
#define CC_LOAD_BROKER_H

#include "common/file.h"

/* `CC_AUTO(cc_load_broker) broker = {0};` also owns a failed one. */
typedef struct {
    cc_path home;
    cc_path host; /* It asks for guests at the socket in this folder. */
    pid_t pid;
} cc_load_broker;

typedef struct {
    double cpu_seconds;
    double resident_kib;
    double threads;
    double descriptors; /* 0 unless this is root, as the broker hides them from its user. */
} cc_load_usage;

/* `config` is a config.json to use, or NULL. */
CC_MUST_USE bool cc_load_broker_prepare(cc_load_broker *broker, const char *config, cc_error *err);

/* `options` are more of cc-broker's. It returns when the API answers. */
CC_MUST_USE bool cc_load_broker_start(cc_load_broker *broker, char **options, size_t count,
                                      cc_error *err);

/* Stops it as an operator would. A failure quotes the end of its log. */
CC_MUST_USE bool cc_load_broker_stop(cc_load_broker *broker, cc_error *err);

/* Kills it if it runs, and removes its home. */
void cc_load_broker_drop(cc_load_broker *broker);

CC_MUST_USE bool cc_load_broker_usage(const cc_load_broker *broker, cc_load_usage *out,
                                      cc_error *err);

#endif
