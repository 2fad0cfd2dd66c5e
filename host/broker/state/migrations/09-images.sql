-- The files in $CC_HOME/images. The tenant '' has the built-in ones.
CREATE TABLE images (
    tenant TEXT NOT NULL,
    id TEXT NOT NULL,
    description TEXT NOT NULL,
    size_kib INTEGER NOT NULL,
    PRIMARY KEY (tenant, id)
) STRICT;

-- An image without a name stays for as long as a sandbox or a snapshot needs it.
CREATE TABLE image_names (
    tenant TEXT NOT NULL,
    name TEXT NOT NULL,
    id TEXT NOT NULL,
    imported_by TEXT NOT NULL,
    imported_at TEXT NOT NULL,
    PRIMARY KEY (tenant, name),
    FOREIGN KEY (tenant, id) REFERENCES images (tenant, id)
) STRICT;
