-- Attested sessions. The key is what makes a nonce good for one of them.
CREATE TABLE kbs_sessions (
    nonce TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX kbs_sessions_by_age ON kbs_sessions (expires_at);
