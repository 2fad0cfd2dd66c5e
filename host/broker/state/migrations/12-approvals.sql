ALTER TABLE api_keys ADD COLUMN approver INTEGER NOT NULL DEFAULT 0;

-- state: pending, approved, used, denied, expired or cancelled. Times are Unix milliseconds.
-- `subject` is the sandbox as the audit log names it, and `sealed` what the person is shown.
CREATE TABLE approvals (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    user_name TEXT NOT NULL,
    thread TEXT,
    sandbox TEXT NOT NULL,
    subject TEXT NOT NULL,
    tool TEXT NOT NULL,
    action_text TEXT NOT NULL,
    digest TEXT NOT NULL,
    sealed TEXT NOT NULL,
    state TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    expires_ms INTEGER NOT NULL,
    decided_ms INTEGER,
    approver TEXT,
    reason TEXT
) STRICT;
CREATE INDEX approvals_by_state ON approvals (state, expires_ms);
CREATE INDEX approvals_by_sandbox ON approvals (sandbox, created_ms);
CREATE INDEX approvals_by_tenant ON approvals (tenant, created_ms, id);
CREATE INDEX approvals_with_arguments ON approvals (expires_ms) WHERE sealed <> '';

-- `sealed` has the URL, which may be a credential, and the signing key.
CREATE TABLE webhooks (id TEXT PRIMARY KEY, tenant TEXT NOT NULL, origin TEXT NOT NULL,
    sealed TEXT NOT NULL, created_ms INTEGER NOT NULL, delivered_ms INTEGER, failure TEXT) STRICT;

-- Messages that are not yet delivered.
CREATE TABLE webhook_messages (id TEXT PRIMARY KEY, webhook TEXT NOT NULL, body TEXT NOT NULL,
    attempts INTEGER NOT NULL, due_ms INTEGER NOT NULL) STRICT;
CREATE INDEX webhook_messages_by_time ON webhook_messages (due_ms);

-- `id` is a keyed digest of the idempotency key and whose it is. state: reserved, sent, unknown or
-- done. `run` is the broker's process that holds it, and `holder` the call. `sealed` is the result.
CREATE TABLE idempotency (
    id TEXT PRIMARY KEY,
    lineage TEXT NOT NULL,
    digest TEXT NOT NULL,
    state TEXT NOT NULL,
    run TEXT NOT NULL,
    holder TEXT NOT NULL,
    result_size INTEGER NOT NULL,
    created_ms INTEGER NOT NULL,
    sealed TEXT NOT NULL
) STRICT;
CREATE INDEX idempotency_by_lineage ON idempotency (lineage, result_size);
