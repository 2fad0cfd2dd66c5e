#include "host/broker/audit/checkpoint.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "common/clock.h"
#include "common/statement.h"
#include "common/text.h"
#include "host/broker/audit/chain.h"

#define FILE_NAME "audit.checkpoint"
#define FILE_MAX 4096

static bool statement(const cc_chain_link *link, const char *time, cc_buffer *out, cc_error *err) {
    return cc_buffer_printf(out, err, "cc-sandbox audit checkpoint v1\n%" PRId64 "\n%s\n%s\n",
                            link->event_id, link->hash, time);
}

static bool sign(const cc_broker *broker, const cc_chain_link *link, json_t **out, cc_error *err) {
    char now[CC_TIME_SIZE];
    CC_AUTO(cc_buffer) text = {0};
    if (!statement(link, cc_time_format(time(NULL), now), &text, err)) {
        return false;
    }
    uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE];
    return cc_statement_sign(broker->state.ca, cc_buffer_bytes(&text), signature, err) &&
           cc_json_pack(out, err, "{s:i, s:I, s:s, s:s, s:o, s:o}", "version", CC_AUDIT_VERSION,
                        "event_id", (json_int_t)link->event_id, "hash", link->hash, "time", now,
                        "key", cc_json_hex(CC_BYTES_OF(broker->ca)), "signature",
                        cc_json_hex(CC_BYTES_OF(signature)));
}

/* The checkpoint's own "key" is for other readers. Here only the broker's counts. */
static bool open_checkpoint(const cc_broker *broker, const json_t *checkpoint, cc_chain_link *out,
                            cc_error *err) {
    cc_chain_link link = {.event_id = cc_json_integer(checkpoint, "event_id")};
    (void)snprintf(link.hash, sizeof link.hash, "%s", cc_json_text(checkpoint, "hash"));
    for (char *digit = link.hash; *digit != '\0'; digit++) {
        *digit = (char)tolower((unsigned char)*digit);
    }
    uint8_t signature[CC_STATEMENT_SIGNATURE_SIZE];
    cc_public_key key;
    CC_AUTO(cc_buffer) text = {0};
    if (cc_json_integer(checkpoint, "version") != CC_AUDIT_VERSION ||
        !cc_hex_decode_exact(cc_json_text(checkpoint, "signature"), "signature", sizeof signature,
                             signature, err) ||
        !statement(&link, cc_json_text(checkpoint, "time"), &text, err) ||
        !cc_key_public(broker->state.ca, &key, err) ||
        !cc_statement_is_signed(&key, cc_buffer_bytes(&text), signature)) {
        return CC_FAIL(err, CC_ERR_UNTRUSTED,
                       "the checkpoint of event %" PRId64 " is not one that this broker signed",
                       link.event_id);
    }
    *out = link;
    return true;
}

static bool open_text(const cc_broker *broker, const char *text, cc_chain_link *out,
                      cc_error *err) {
    CC_AUTO(json_t) *checkpoint = NULL;
    return (cc_json_parse(cc_bytes_of_text(text), "a checkpoint", &checkpoint, err) ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "%s", err->message)) &&
           open_checkpoint(broker, checkpoint, out, err);
}

/* *out is the start of the chain, and `text` empty, if there is no file. */
static bool open_file(const cc_broker *broker, cc_path *path, cc_buffer *text, cc_chain_link *out,
                      cc_error *err) {
    *out = (cc_chain_link){0};
    if (!cc_path_format(path, err, "%s/" FILE_NAME, broker->home.text)) {
        return false;
    }
    return cc_file_read(path->text, FILE_MAX, text, err)
               ? open_text(broker, cc_buffer_text(text), out, err) ||
                     CC_FAIL_CONTEXT(err, "%s", path->text)
               : err->code == CC_ERR_NOT_FOUND;
}

/* Whether the stored chain passes through `signed_link`. */
static bool check_holds(cc_database *database, const cc_chain_link *signed_link, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    if (!cc_database_get(database, "SELECT hash FROM audit WHERE event_id = $1",
                         json_pack("[I]", (json_int_t)signed_link->event_id), &row, err)) {
        return false;
    }
    return strcmp(cc_json_text(row, "hash"), signed_link->hash) == 0 ||
           CC_FAIL(err, CC_ERR_UNTRUSTED,
                   "the audit log was %s before event %" PRId64
                   ", for which a checkpoint was signed",
                   row == NULL ? "cut" : "rewritten", signed_link->event_id);
}

/* The transaction keeps a slower thread from putting an older checkpoint in the file. */
static bool store(const cc_broker *broker, const json_t *checkpoint, cc_error *err) {
    cc_database *database = broker->state.database;
    CC_AUTO(cc_buffer) text = {0};
    cc_path path;
    CC_AUTO(cc_buffer) before = {0};
    cc_chain_link in_file;
    CC_AUTO(cc_transaction) transaction = {0};
    json_int_t event_id = cc_json_integer(checkpoint, "event_id");
    /* This first write is durable, and so makes the events before it durable. */
    return cc_json_dump(checkpoint, JSON_COMPACT, &text, err) &&
           cc_database_run(database,
                           "INSERT INTO audit_checkpoints VALUES ($1, $2) ON CONFLICT DO NOTHING",
                           json_pack("[I s]", event_id, cc_buffer_text(&text)), NULL, err) &&
           cc_transaction_begin(&transaction, database, CC_COMMIT_LAZY, err) &&
           open_file(broker, &path, &before, &in_file, err) &&
           (in_file.event_id > event_id ||
            cc_file_replace(path.text, cc_buffer_bytes(&text), 0600, err)) &&
           cc_database_run(database, "DELETE FROM audit_floods WHERE minute < $1",
                           json_pack("[I]", (json_int_t)cc_unix_ms() / 60000), NULL, err) &&
           cc_transaction_commit(&transaction, err);
}

bool cc_audit_checkpoint(const cc_broker *broker, json_t **out, cc_error *err) {
    cc_database *database = broker->state.database;
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    cc_chain_link link;
    cc_chain_link head;
    if (!open_file(broker, &path, &text, &link, err) || !check_holds(database, &link, err) ||
        !cc_chain_head(database, &head, err)) {
        return false;
    }
    if (head.event_id == link.event_id && (out == NULL || text.len > 0)) {
        return out == NULL || cc_json_parse(cc_buffer_bytes(&text), path.text, out, err);
    }
    CC_AUTO(json_t) *checkpoint = NULL;
    if (!cc_chain_walk(database, &link, head.event_id, err) ||
        !sign(broker, &link, &checkpoint, err) || !store(broker, checkpoint, err)) {
        return false;
    }
    if (out != NULL) {
        *out = CC_MOVE(checkpoint);
    }
    return true;
}

static bool check_stored(const cc_broker *broker, json_int_t *count, cc_chain_link *latest,
                         cc_error *err) {
    for (json_int_t after = -1;; ++*count) {
        CC_AUTO(json_t) *row = NULL;
        if (!cc_database_get(broker->state.database,
                             "SELECT * FROM audit_checkpoints WHERE event_id > $1 "
                             "ORDER BY event_id LIMIT 1",
                             json_pack("[I]", after), &row, err)) {
            return false;
        }
        if (row == NULL) {
            return true;
        }
        if (!open_text(broker, cc_json_text(row, "checkpoint"), latest, err) ||
            !check_holds(broker->state.database, latest, err)) {
            return false;
        }
        after = cc_json_integer(row, "event_id");
    }
}

/* A walk begins at event 1, but a search would show a row before it. */
static bool check_start(cc_database *database, cc_error *err) {
    CC_AUTO(json_t) *row = NULL;
    return cc_database_get(database, "SELECT event_id FROM audit WHERE event_id < 1 LIMIT 1",
                           json_array(), &row, err) &&
           (row == NULL ||
            CC_FAIL(err, CC_ERR_UNTRUSTED, "the audit log has an event before its first"));
}

bool cc_audit_verify(const cc_broker *broker, json_t *kept, json_t **summary, cc_error *err) {
    cc_database *database = broker->state.database;
    cc_path path;
    CC_AUTO(cc_buffer) text = {0};
    cc_chain_link in_file;
    cc_chain_link in_hand = {0};
    cc_chain_link latest = {0};
    cc_chain_link head;
    cc_chain_link link = {0};
    json_int_t count = 0;
    return open_file(broker, &path, &text, &in_file, err) &&
           (kept == NULL || open_checkpoint(broker, kept, &in_hand, err)) &&
           check_start(database, err) && cc_chain_head(database, &head, err) &&
           cc_chain_walk(database, &link, head.event_id, err) &&
           check_stored(broker, &count, &latest, err) && check_holds(database, &in_file, err) &&
           check_holds(database, &in_hand, err) &&
           cc_json_pack(summary, err, "{s:b, s:I, s:I, s:I}", "intact", true, "events",
                        (json_int_t)head.event_id, "checkpoints", count, "signedUpTo",
                        (json_int_t)latest.event_id);
}
