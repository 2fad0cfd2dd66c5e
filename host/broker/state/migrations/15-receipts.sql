-- What a receipt says beside the audit log. Each `line` is one of the receipt's (docs/receipts.md).
CREATE TABLE receipts (sandbox TEXT PRIMARY KEY, tenant TEXT NOT NULL, creator TEXT NOT NULL,
    line TEXT NOT NULL, ended INTEGER NOT NULL) STRICT;
CREATE TABLE receipt_policies (sandbox TEXT NOT NULL, ordinal INTEGER NOT NULL,
    time_ms INTEGER NOT NULL, sha256 TEXT NOT NULL, PRIMARY KEY (sandbox, ordinal)) STRICT;

-- `sandbox` is null while the guest is in the pool. `event_id` is that of a verdict in the audit log.
CREATE TABLE receipt_boots (launch_id TEXT PRIMARY KEY, sandbox TEXT, event_id INTEGER NOT NULL,
    attested_ms INTEGER NOT NULL, line TEXT NOT NULL) STRICT;
CREATE INDEX receipt_boots_by_sandbox ON receipt_boots (sandbox, attested_ms);
CREATE TABLE receipt_attestations (launch_id TEXT NOT NULL, event_id INTEGER NOT NULL,
    line TEXT NOT NULL, PRIMARY KEY (launch_id, event_id),
    FOREIGN KEY (launch_id) REFERENCES receipt_boots (launch_id) ON DELETE CASCADE) STRICT;
CREATE TABLE receipt_collateral (sha256 TEXT PRIMARY KEY, base64 TEXT NOT NULL) STRICT;

CREATE INDEX audit_in_receipt_order ON audit (sandbox, event_id) WHERE sandbox IS NOT NULL;

-- The key of a private image.
ALTER TABLE images ADD COLUMN sealed TEXT;
