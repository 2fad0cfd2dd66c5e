-- scope is tenant (with an empty name), user, image, sandbox or stand-in (both named by sandbox id).
CREATE TABLE policies (scope TEXT NOT NULL, name TEXT NOT NULL, tenant TEXT NOT NULL,
    document TEXT NOT NULL, PRIMARY KEY (scope, name, tenant)) STRICT;
