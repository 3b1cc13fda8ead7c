CREATE TABLE scopes (
    name    TEXT NOT NULL UNIQUE,
    -- Microseconds since the Unix epoch. Past it, the row is not worth keeping.
    expires INTEGER NOT NULL,
    -- A `ScopeState`, as JSON.
    state   TEXT NOT NULL
) STRICT;

CREATE INDEX scopes_by_expiry ON scopes (expires);
