-- No index on `expires`: it would turn every round's update into a write to both indexes.
CREATE TABLE scopes (
    -- A name may be too long for an index.
    digest  bytea PRIMARY KEY,
    name    text NOT NULL,
    -- Microseconds since the Unix epoch. Past it, the row is not worth keeping.
    expires bigint NOT NULL DEFAULT 0,
    -- A `ScopeState`, as JSON.
    state   text NOT NULL DEFAULT '{}'
) WITH (fillfactor = 50);

CREATE FUNCTION scope_digest(name text) RETURNS bytea LANGUAGE sql STABLE
AS $$ SELECT sha256(convert_to(name, 'UTF8')) $$;

CREATE FUNCTION ledger_micros(moment timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT (extract(epoch FROM moment) * 1000000)::bigint $$;

-- The states of scopes, which are made if need be and locked in the order given.
CREATE FUNCTION lock_scopes(names text[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    wanted text;
    stored text;
BEGIN
    FOREACH wanted IN ARRAY names LOOP
        SELECT state INTO stored FROM scopes WHERE digest = scope_digest(wanted) FOR UPDATE;
        IF NOT FOUND THEN
            INSERT INTO scopes (digest, name) VALUES (scope_digest(wanted), wanted)
            ON CONFLICT (digest) DO UPDATE SET name = excluded.name
            RETURNING state INTO stored;
        END IF;
        RETURN NEXT stored;
    END LOOP;
END $$;

CREATE FUNCTION save_scopes(names text[], expiries bigint[], states text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1 .. cardinality(names) LOOP
        UPDATE scopes SET expires = expiries[n], state = states[n] WHERE digest = scope_digest(names[n]);
    END LOOP;
END $$;
