-- Rows of the first format. They are sealed, so the broker converts them when it starts.
ALTER TABLE secrets RENAME TO secrets_format1;

-- All that decides about a secret is in `sealed`, which opens only with these four names.
-- A deleted one stays, without its values, while a sandbox holds it.
CREATE TABLE secret_records (
    id TEXT PRIMARY KEY,
    tenant TEXT NOT NULL,
    owner TEXT NOT NULL,
    name TEXT NOT NULL,
    deleted INTEGER NOT NULL,
    sealed TEXT NOT NULL
);
CREATE INDEX secret_records_by_name ON secret_records (tenant, lower(name), id);
CREATE INDEX secret_records_by_owner ON secret_records (tenant, owner);

-- The holder is a sandbox or a snapshot.
CREATE TABLE secret_grants (
    holder TEXT NOT NULL,
    secret_id TEXT NOT NULL,
    lineage TEXT NOT NULL,
    sealed TEXT NOT NULL,
    PRIMARY KEY (holder, secret_id)
);
CREATE INDEX secret_grants_by_secret ON secret_grants (secret_id, lineage);

-- `lineage` is '' for a budget that all sandboxes share.
CREATE TABLE secret_budgets (
    secret_id TEXT NOT NULL,
    lineage TEXT NOT NULL,
    period INTEGER NOT NULL,
    used INTEGER NOT NULL,
    PRIMARY KEY (secret_id, lineage)
);

-- The SHA-256 of the key file that the last rotation sealed everything for.
CREATE TABLE master_key_files (digest TEXT PRIMARY KEY);
