CREATE TABLE tenants (name TEXT PRIMARY KEY, created_at INTEGER NOT NULL) STRICT;

-- A quota without a row has no limit.
CREATE TABLE quotas (tenant TEXT NOT NULL REFERENCES tenants, name TEXT NOT NULL,
    amount INTEGER NOT NULL, PRIMARY KEY (tenant, name)) STRICT;

-- A removed user keeps the row, since secrets, snapshots and the audit log name it.
CREATE TABLE users (tenant TEXT NOT NULL REFERENCES tenants, name TEXT NOT NULL,
    role TEXT NOT NULL, removed INTEGER NOT NULL, created_at INTEGER NOT NULL,
    PRIMARY KEY (tenant, name)) STRICT;

-- A key is 160 random bits, so its SHA-256 needs no salt or stretching.
CREATE TABLE api_keys (id TEXT PRIMARY KEY, sha256 TEXT NOT NULL UNIQUE, tenant TEXT NOT NULL,
    user_name TEXT NOT NULL, label TEXT NOT NULL, created_at INTEGER NOT NULL, expires_at INTEGER,
    FOREIGN KEY (tenant, user_name) REFERENCES users) STRICT;

INSERT INTO tenants VALUES ('default', 0);
INSERT INTO users VALUES ('default', 'owner', 'operator', 0, 0);
