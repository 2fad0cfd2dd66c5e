#include "host/broker/receipts/issue.h"

#include "attestation/receipt/envelope.h"
#include "attestation/receipt/summary.h"
#include "common/clock.h"
#include "common/text.h"
#include "host/broker/audit/chain.h"
#include "host/broker/receipts/record.h"

#define BATCH 200
#define PIECE_SIZE ((size_t)1 << 20)

/* A record, its hash, and the hash of the one before it in the whole log. */
#define LINKED(row, as)                                                                            \
    row ".event_id AS " as "id, " row ".record AS " as "record, " row ".hash AS " as "hash, "      \
        "(SELECT hash FROM audit WHERE event_id = " row ".event_id - 1) AS " as "previous"

typedef struct {
    cc_database *database;
    const char *sandbox;
    cc_receipt_sink *sink;
    void *context;

    /* As they were at one moment, when the log ended with the event `last`. */
    json_t *receipt, *policies, *boots;
    cc_chain_link last;

    cc_receipt_writer writer;
    json_t *written;  /* The digests of the collateral so far, as keys. */
    json_t *outcomes; /* Rows whose action is written, and whose outcome comes later. */
    cc_receipt_summary summary;
} draft;

static void draft_drop(draft *self) {
    json_decref(self->receipt);
    json_decref(self->policies);
    json_decref(self->boots);
    json_decref(self->written);
    json_decref(self->outcomes);
    cc_receipt_writer_drop(&self->writer);
    cc_receipt_summary_drop(&self->summary);
}

static bool find(draft *self, const cc_caller *caller, cc_error *err) {
    CC_AUTO(cc_transaction) transaction = {0};
    if (!cc_database_get(self->database, "SELECT * FROM receipts WHERE sandbox = $1",
                         json_pack("[s]", self->sandbox), &self->receipt, err)) {
        return false;
    }
    if (self->receipt == NULL || !cc_caller_may_use(caller, cc_json_text(self->receipt, "tenant"),
                                                    cc_json_text(self->receipt, "creator"))) {
        return CC_FAIL(err, CC_ERR_NOT_FOUND, "there is no receipt of such a sandbox");
    }
    return cc_transaction_begin(&transaction, self->database, CC_COMMIT_LAZY, err) &&
           cc_chain_head(self->database, &self->last, err) &&
           cc_database_run(self->database,
                           "SELECT time_ms, sha256 FROM receipt_policies WHERE sandbox = $1 "
                           "ORDER BY ordinal",
                           json_pack("[s]", self->sandbox), &self->policies, err) &&
           cc_database_run(self->database,
                           "SELECT launch_id, line FROM receipt_boots WHERE sandbox = $1 "
                           "ORDER BY event_id",
                           json_pack("[s]", self->sandbox), &self->boots, err) &&
           cc_transaction_commit(&transaction, err);
}

static bool flush(draft *self, cc_error *err) {
    bool sent = self->sink(self->context, cc_buffer_bytes(&self->writer.pending), err);
    cc_buffer_set_len(&self->writer.pending, 0);
    return sent;
}

/* Takes `line`. */
static bool put(draft *self, json_t *line, cc_error *err) {
    return cc_receipt_write(&self->writer, line, err) &&
           (self->writer.pending.len < PIECE_SIZE || flush(self, err));
}

static bool parse_stored(const json_t *row, json_t **line, cc_error *err) {
    return cc_json_parse(cc_bytes_of_text(cc_json_text(row, "line")), "a stored line", line, err) ||
           CC_FAIL(err, CC_ERR_SYSTEM, "the receipt's records are damaged: %s", err->message);
}

static bool put_stored(draft *self, const json_t *row, cc_error *err) {
    json_t *line = NULL;
    return parse_stored(row, &line, err) && put(self, line, err);
}

static bool put_policies(draft *self, cc_error *err) {
    bool going = true;
    for (size_t i = 0; going && i < json_array_size(self->policies); i++) {
        const json_t *row = json_array_get(self->policies, i);
        going =
            put(self,
                json_pack("{s:s, s:I, s:s}", "type", "policy", "time_ms",
                          cc_json_integer(row, "time_ms"), "sha256", cc_json_text(row, "sha256")),
                err);
    }
    return going;
}

static bool put_collateral(draft *self, const json_t *digests, cc_error *err) {
    for (size_t i = 0; i < json_array_size(digests); i++) {
        const char *digest = json_string_value(json_array_get(digests, i)) ?: "";
        CC_AUTO(json_t) *base64 = NULL;
        if (json_object_get(self->written, digest) == NULL &&
            !(cc_receipts_collateral(self->database, digest, &base64, err) &&
              (json_object_set_new(self->written, digest, json_true()) == 0 ||
               CC_FAIL_MEMORY(err)) &&
              put(self, json_pack("{s:s, s:O}", "type", "collateral", "base64", base64), err))) {
            return false;
        }
    }
    return true;
}

static bool put_attestation(draft *self, const json_t *row, cc_error *err) {
    CC_AUTO(json_t) *line = NULL;
    return parse_stored(row, &line, err) &&
           put_collateral(self, json_object_get(line, "roots"), err) &&
           put_collateral(self, json_object_get(line, "collateral"), err) &&
           put(self, CC_MOVE(line), err);
}

/* `sql` selects rows with an "id", in its order: those of $1, after $2, up to $3, at most $4. */
static bool put_each(draft *self, const char *sql, const char *key,
                     bool (*put_row)(draft *, const json_t *, cc_error *), cc_error *err) {
    for (json_int_t after = 0;;) {
        CC_AUTO(json_t) *rows = NULL;
        if (!cc_database_run(
                self->database, sql,
                json_pack("[s I I i]", key, after, (json_int_t)self->last.event_id, BATCH), &rows,
                err)) {
            return false;
        }
        for (size_t i = 0; i < json_array_size(rows); i++) {
            after = cc_json_integer(json_array_get(rows, i), "id");
            if (!put_row(self, json_array_get(rows, i), err)) {
                return false;
            }
        }
        if (json_array_size(rows) < BATCH) {
            return true;
        }
    }
}

static bool put_boots(draft *self, cc_error *err) {
    bool going = true;
    for (size_t i = 0; going && i < json_array_size(self->boots); i++) {
        const json_t *boot = json_array_get(self->boots, i);
        going =
            put_stored(self, boot, err) &&
            put_each(self,
                     "SELECT event_id AS id, line FROM receipt_attestations WHERE launch_id = $1 "
                     "AND event_id > $2 AND event_id <= $3 ORDER BY event_id LIMIT $4",
                     cc_json_text(boot, "launch_id"), put_attestation, err);
    }
    return going;
}

/* The log's own hashes stay here: they would let a reader test guesses at others' records. */
static bool put_record(draft *self, const char *text, const char *previous, const char *hash,
                       cc_error *err) {
    char expected[CC_CHAIN_HASH_SIZE];
    CC_AUTO(json_t) *record = NULL;
    CC_TEXT_COPY(expected, previous);
    return cc_hash_chain_advance(expected, text, err) &&
           (strcmp(expected, hash) == 0 ||
            CC_FAIL(err, CC_ERR_SYSTEM,
                    "the audit log was changed, so no receipt is signed: run `cc-sandbox audit "
                    "verify`")) &&
           cc_receipt_summary_add(&self->summary, text, &record, err) &&
           put(self,
               json_pack("{s:s, s:s, s:s}", "type", "event", "record", text, "hash",
                         self->summary.hash),
               err);
}

static json_int_t outcome_id(const draft *self, size_t index) {
    return cc_json_integer(json_array_get(self->outcomes, index), "outcome_id");
}

static bool put_outcomes_up_to(draft *self, json_int_t event_id, cc_error *err) {
    bool going = true;
    while (going && json_array_size(self->outcomes) > 0 && outcome_id(self, 0) <= event_id) {
        const json_t *row = json_array_get(self->outcomes, 0);
        going = put_record(self, cc_json_text(row, "outcome_record"),
                           cc_json_text(row, "outcome_previous"), cc_json_text(row, "outcome_hash"),
                           err);
        (void)json_array_remove(self->outcomes, 0);
    }
    return going;
}

static bool hold_outcome(draft *self, const json_t *row, cc_error *err) {
    json_int_t id = cc_json_integer(row, "outcome_id");
    size_t place = json_array_size(self->outcomes);
    while (place > 0 && outcome_id(self, place - 1) > id) {
        place--;
    }
    return id == 0 || json_array_insert_new(self->outcomes, place, json_deep_copy(row)) == 0 ||
           CC_FAIL_MEMORY(err);
}

/* Another tenant's event may name this sandbox, such as a refused attempt to reach it. */
static bool put_event(draft *self, const json_t *row, cc_error *err) {
    return strcmp(cc_json_text(row, "tenant_id"), cc_json_text(self->receipt, "tenant")) != 0 ||
           (put_outcomes_up_to(self, cc_json_integer(row, "id"), err) &&
            put_record(self, cc_json_text(row, "record"), cc_json_text(row, "previous"),
                       cc_json_text(row, "hash"), err) &&
            hold_outcome(self, row, err));
}

static bool put_audit(draft *self, cc_error *err) {
    /* clang-format off */
    static const char sql[] =
        "SELECT a.tenant_id, " LINKED("a", "") ", " LINKED("o", "outcome_") " FROM audit AS a "
        "LEFT JOIN audit AS o ON o.ends = a.event_id "
        "WHERE a.sandbox = $1 AND a.event_id > $2 AND a.event_id <= $3 "
        "ORDER BY a.event_id LIMIT $4";
    /* clang-format on */
    CC_AUTO(json_t) *closing = NULL;
    bool going = put_each(self, sql, self->sandbox, put_event, err) &&
                 put_outcomes_up_to(self, self->last.event_id, err) &&
                 cc_receipt_summary_lines(&self->summary, &closing, err);
    for (size_t i = 0; going && i < json_array_size(closing); i++) {
        going = put(self, json_incref(json_array_get(closing, i)), err);
    }
    return going;
}

bool cc_receipt_issue(const cc_state *state, const cc_caller *caller, const char *sandbox,
                      cc_receipt_sink *sink, void *context, cc_error *err) {
    CC_AUTO(draft) self = {.database = state->database,
                           .sandbox = sandbox,
                           .sink = sink,
                           .context = context,
                           .written = json_object(),
                           .outcomes = json_array()};
    return find(&self, caller, err) && cc_receipt_writer_begin(&self.writer, cc_unix_ms(), err) &&
           put_stored(&self, self.receipt, err) && put_policies(&self, err) &&
           put_boots(&self, err) && put_audit(&self, err) &&
           cc_receipt_writer_sign(&self.writer, state->ca, err) && flush(&self, err);
}
