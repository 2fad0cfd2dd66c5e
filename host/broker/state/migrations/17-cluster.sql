-- A term is one broker's unbroken membership of the cluster. The row of one that is over stays
-- until its sandboxes have other owners.
CREATE TABLE brokers (
    term TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    address TEXT NOT NULL,
    version TEXT NOT NULL,
    lease_ms INTEGER NOT NULL,
    beat INTEGER NOT NULL,
    alive INTEGER NOT NULL
) STRICT;
CREATE UNIQUE INDEX brokers_by_name ON brokers (name) WHERE alive = 1;

-- `owner` is a term, or '' outside a cluster. Each take-over raises `epoch`. A live sandbox with a
-- `cause` is one that its owner is asked to end. While `counted` is 1, it takes from the quotas.
ALTER TABLE sandboxes ADD COLUMN owner TEXT NOT NULL DEFAULT '';
ALTER TABLE sandboxes ADD COLUMN epoch INTEGER NOT NULL DEFAULT 1;
ALTER TABLE sandboxes ADD COLUMN counted INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN cpus INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN memory_mib INTEGER NOT NULL DEFAULT 0;
ALTER TABLE sandboxes ADD COLUMN credential_sha256 TEXT;
ALTER TABLE sandboxes ADD COLUMN idempotency_key TEXT;
ALTER TABLE sandboxes ADD COLUMN thread TEXT;
CREATE INDEX sandboxes_by_owner ON sandboxes (owner, cause) WHERE state <> 'ended';
CREATE INDEX sandboxes_by_tenant ON sandboxes (tenant, created_ms, id) WHERE state <> 'ended';
CREATE INDEX sandboxes_by_launch ON sandboxes (credential_sha256)
    WHERE credential_sha256 IS NOT NULL;
CREATE INDEX sandboxes_by_idempotency ON sandboxes (idempotency_key)
    WHERE idempotency_key IS NOT NULL;
CREATE INDEX snapshots_by_sandbox ON snapshots (sandbox);

-- An image's file in the snapshot store, under `folder`. `sealed` has its key and root, once all of
-- it is there. `uploader` is a term until the image has its row, then ''. A copy that is being
-- removed has the `image_id` ''.
CREATE TABLE image_copies (
    folder TEXT PRIMARY KEY,
    image_id TEXT NOT NULL,
    uploader TEXT NOT NULL,
    created_ms INTEGER NOT NULL,
    sealed TEXT
) STRICT;
CREATE INDEX image_copies_by_image ON image_copies (image_id);
