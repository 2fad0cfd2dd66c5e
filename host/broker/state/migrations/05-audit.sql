-- `record` is what is hashed. The other columns repeat parts of it, for the indexes.
-- An event that gives the outcome of an earlier one has only `ends`.
CREATE TABLE audit (event_id INTEGER PRIMARY KEY, record TEXT NOT NULL, hash TEXT NOT NULL,
    time_ms INTEGER NOT NULL, ends INTEGER, tenant_id TEXT, user_id TEXT, thread_id TEXT,
    sandbox TEXT, tool TEXT, policy_decision TEXT, host TEXT) STRICT;
CREATE UNIQUE INDEX audit_by_ends ON audit (ends) WHERE ends IS NOT NULL;
CREATE INDEX audit_by_time ON audit (tenant_id, time_ms) WHERE tenant_id IS NOT NULL;
CREATE INDEX audit_by_user ON audit (tenant_id, user_id, time_ms) WHERE user_id IS NOT NULL;
CREATE INDEX audit_by_thread ON audit (tenant_id, thread_id, time_ms) WHERE thread_id IS NOT NULL;
CREATE INDEX audit_by_sandbox ON audit (tenant_id, sandbox, time_ms) WHERE sandbox IS NOT NULL;
CREATE INDEX audit_by_tool ON audit (tenant_id, tool, time_ms) WHERE tool IS NOT NULL;
CREATE INDEX audit_by_host ON audit (tenant_id, host, time_ms) WHERE host IS NOT NULL;
CREATE INDEX audit_denials ON audit (tenant_id, time_ms) WHERE policy_decision = 'deny';
CREATE TABLE audit_secrets (tenant_id TEXT NOT NULL, secret TEXT NOT NULL, time_ms INTEGER NOT NULL,
    event_id INTEGER NOT NULL, PRIMARY KEY (tenant_id, secret, time_ms, event_id))
    STRICT, WITHOUT ROWID;
CREATE TABLE audit_checkpoints (event_id INTEGER PRIMARY KEY, checkpoint TEXT NOT NULL) STRICT;
CREATE TABLE audit_floods (source TEXT PRIMARY KEY, minute INTEGER NOT NULL,
    denials INTEGER NOT NULL) STRICT;
