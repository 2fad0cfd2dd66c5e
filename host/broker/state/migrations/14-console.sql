-- The kill switch. A stop covers the sandboxes of `tenant` that match each of user_name, thread and
-- sandbox that is not NULL. Lifting it deletes it; the audit log has the history.
CREATE TABLE stops (
    id TEXT PRIMARY KEY,
    scope TEXT NOT NULL,
    name TEXT NOT NULL,
    tenant TEXT NOT NULL,
    user_name TEXT,
    thread TEXT,
    sandbox TEXT,
    reason TEXT NOT NULL,
    by_tenant TEXT NOT NULL,
    by_user TEXT NOT NULL,
    by_role TEXT NOT NULL,
    created_ms INTEGER NOT NULL
) STRICT;
CREATE INDEX stops_by_tenant ON stops (tenant);

-- The sandboxes that a stop found. Their snapshots outlive their rows, and name no thread.
CREATE TABLE stopped_sandboxes (
    sandbox TEXT NOT NULL,
    stop_id TEXT NOT NULL REFERENCES stops (id),
    PRIMARY KEY (sandbox, stop_id)
) STRICT;

-- The console's one-time links and sessions, by the SHA-256 of their random tokens. Each is good
-- at one host name, and while its approver key is. The broker's own user has the key_id ''.
CREATE TABLE console_tokens (
    sha256 TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    host TEXT NOT NULL,
    key_id TEXT NOT NULL,
    expires_ms INTEGER NOT NULL
) STRICT;
