-- The CA that a sandbox's guests trust.
CREATE TABLE egress_authorities (
    sandbox TEXT PRIMARY KEY,
    certificate TEXT NOT NULL,
    sealed TEXT NOT NULL
);

-- The made-up IPv4 addresses of the names that a sandbox has looked up.
CREATE TABLE egress_names (
    sandbox TEXT NOT NULL,
    name TEXT NOT NULL,
    address INTEGER NOT NULL,
    serial INTEGER NOT NULL,
    PRIMARY KEY (sandbox, name),
    UNIQUE (sandbox, address),
    UNIQUE (sandbox, serial)
);

-- E2B's network.rules. They are sealed, since a header's value may be a credential.
CREATE TABLE egress_transforms (
    sandbox TEXT PRIMARY KEY,
    sealed TEXT NOT NULL
);
