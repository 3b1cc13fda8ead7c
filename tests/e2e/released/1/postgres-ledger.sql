SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE SCHEMA forbear;
CREATE FUNCTION forbear.ledger_micros(moment timestamp with time zone) RETURNS bigint
    LANGUAGE sql STABLE
    AS $$ SELECT (extract(epoch FROM moment) * 1000000)::bigint $$;
CREATE FUNCTION forbear.lock_scopes(names text[]) RETURNS SETOF text
    LANGUAGE plpgsql
    AS $$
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
CREATE FUNCTION forbear.save_scopes(names text[], expiries bigint[], states text[]) RETURNS void
    LANGUAGE plpgsql
    AS $$
BEGIN
    FOR n IN 1 .. cardinality(names) LOOP
        UPDATE scopes SET expires = expiries[n], state = states[n] WHERE digest = scope_digest(names[n]);
    END LOOP;
END $$;
CREATE FUNCTION forbear.scope_digest(name text) RETURNS bytea
    LANGUAGE sql STABLE
    AS $$ SELECT sha256(convert_to(name, 'UTF8')) $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE forbear.formats (
    noun text NOT NULL,
    version bigint NOT NULL
);
CREATE TABLE forbear.scopes (
    digest bytea NOT NULL,
    name text NOT NULL,
    expires bigint DEFAULT 0 NOT NULL,
    state text DEFAULT '{}'::text NOT NULL
)
WITH (fillfactor='50');
INSERT INTO forbear.formats VALUES ('ledger', 1);
INSERT INTO forbear.scopes VALUES ('\x30b8517d74388f2ba1935eb2c4e12739302005d033cd8206bcea9c9ce2600c49', 'http://held.test', 1801226053862120, '{"held_until":1798461253862120,"released":0,"used":1798374853864994,"proven":false,"members":[],"meter":{"due":0,"logs":[]},"episode":{"trigger":"Limit","first_refused":1798374853854091,"closed_until":1798461252854091,"stated":true,"failed_probes":0,"pause":{"secs":0,"nanos":450000000},"probe_at":1798374853862120,"probe_wait":{"secs":1,"nanos":0},"probing":false},"reacted":1798374853862120,"learned":{"last_start":1798374853850091,"ramp":{"secs":0,"nanos":50000000},"estimate":null,"span":{"since":1798374853854091,"accepted":0.0,"anchored":false,"joined":0},"noise":{"results":0,"limits_by_503":false,"best_rate":0.0,"lone":0,"last_rate":0.0,"is_noisy":false},"slide":{"top":0.0,"falls":0,"spared":0,"spared_left":0},"last_standstill":{"secs":0,"nanos":0},"excused":false},"crowding":{"slots":null,"stated":null,"passed":[],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":0.0,"samples":0},"loaded":{"log_seconds":0.0,"samples":0}},"declared":{"budgets":[],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798374853854091},"endpoints":[]}');
INSERT INTO forbear.scopes VALUES ('\x97cb44d96e871314a117bbe778e21cf107660243052cbc4305ea70ba242952a0', 'http://api.test', 1801139653812345, '{"held_until":0,"released":0,"used":1798374853812345,"proven":true,"members":[],"meter":{"due":0,"logs":[]},"episode":null,"reacted":0,"learned":{"last_start":1798374853791946,"ramp":{"secs":0,"nanos":50000000},"estimate":null,"span":{"since":1798374853795946,"accepted":1.0,"anchored":false,"joined":0},"noise":{"results":0,"limits_by_503":false,"best_rate":0.0,"lone":0,"last_rate":0.0,"is_noisy":false},"slide":{"top":0.0,"falls":0,"spared":0,"spared_left":0},"last_standstill":{"secs":0,"nanos":0},"excused":false},"crowding":{"slots":null,"stated":null,"passed":[1],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":-6.4312354265086045,"samples":1},"loaded":{"log_seconds":0.0,"samples":0}},"declared":{"budgets":[{"name":"","limit":100,"window":{"secs":3600,"nanos":0},"remaining":41,"read":1798374853807439,"reset":1798378453807439,"reset_error":{"secs":1,"nanos":0},"cost":1,"missed":0,"starts":[],"first_reset":null,"refill":"Unseen"}],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798374853795946},"endpoints":[]}');
ALTER TABLE ONLY forbear.formats
    ADD CONSTRAINT formats_pkey PRIMARY KEY (noun);
ALTER TABLE ONLY forbear.scopes
    ADD CONSTRAINT scopes_pkey PRIMARY KEY (digest);
