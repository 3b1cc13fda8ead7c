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
INSERT INTO forbear.scopes VALUES ('\x97cb44d96e871314a117bbe778e21cf107660243052cbc4305ea70ba242952a0', 'http://api.test', 1801472587021140, '{"held_until":0,"released":0,"used":1798707787021140,"proven":true,"members":[],"meter":{"due":0,"logs":[]},"episode":null,"reacted":0,"learner":{"history":[[1798707787005830,1,0,0,null,0]],"strays":{"numbers":[],"is_unavailable":false,"correction":"Nothing"},"ramp":{"successes":0,"responses":1,"latency":{"secs":0,"nanos":1785341},"mean_latency":0.001785341},"pacer":null,"misses":0.0,"last_start":1798707787001830,"busy_since":1798707787005830},"was_outage":false,"crowding":{"slots":null,"stated":null,"passed":[1],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":-6.328145845581101,"samples":1,"variance":0.0,"log_load":0.0},"loaded":{"log_seconds":0.0,"samples":0,"variance":0.0,"log_load":0.0},"unsettled":0,"trial":null},"declared":{"budgets":[{"name":"hourly","limit":100,"window":{"secs":3600,"nanos":0},"remaining":41,"read":1798707787013486,"reset":1798711287013486,"reset_error":{"secs":1,"nanos":0},"cost":1,"missed":0,"starts":[[1798707787013486,1]],"first_reset":null,"refill":"Unseen","overrun":{"secs":0,"nanos":23878936}}],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798707787005830},"balances":{"budgets":[{"name":"hourly","missed":0,"limit":100,"counts_requests":true,"is_exact":true,"is_priced":false,"refill":{"rates":[0.016538285714285714,0.01718205201486139],"readings":1,"first":{"at":1798707787005830,"spent":[58.0,60.0],"seconds_to_reset":[3499.0,3500.0]},"is_bucket":false,"misfits":0},"tariff":{"fits":[{"name":"Flat","predicted":0.0,"predicted_squared":0.0,"product":0.0}],"samples":0.0,"spent":0.0,"spent_squared":0.0,"noise":0.0},"left":41.0,"updated":1798707787013486,"was_full_at":0,"resets_at":1798711287013486,"latest":{"at":1798707787005830,"totals":{"requests":0.0,"input":0.0,"max_output":0.0,"greater":0.0,"output":0.0,"ended_max_output":0.0},"left":41.0,"holds_until":1798711286005830},"sample":null,"mean_cost":0.0,"shared":[0.0,0]}],"totals":{"requests":0.0,"input":0.0,"max_output":0.0,"greater":0.0,"output":0.0,"ended_max_output":0.0},"last_start":0,"spans":{"began":0,"current":{"requests":0.0,"input":0.0,"max_output":0.0,"greater":0.0,"output":0.0,"ended_max_output":0.0},"previous":{"requests":0.0,"input":0.0,"max_output":0.0,"greater":0.0,"output":0.0,"ended_max_output":0.0}},"input":[0.0,0.0],"output":[0.0,0.0]},"endpoints":[]}');
INSERT INTO forbear.scopes VALUES ('\x30b8517d74388f2ba1935eb2c4e12739302005d033cd8206bcea9c9ce2600c49', 'http://held.test', 1801558986927036, '{"held_until":1798794186927036,"released":0,"used":1798707786932503,"proven":false,"members":[],"meter":{"due":0,"logs":[]},"episode":{"trigger":"Limit","first_refused":1798707786916939,"closed_until":1798794185916939,"stated":true,"failed_probes":0,"pause":{"secs":0,"nanos":389903000},"probe_at":1798707786927036,"probe_wait":{"secs":1,"nanos":0},"probing":false,"likely_open_at":1798707787716939},"reacted":1798707786927036,"learner":{"history":[[1798707786916939,1,1,0,86400000,0]],"strays":{"numbers":[],"is_unavailable":false,"correction":"Nothing"},"ramp":{"successes":0,"responses":1,"latency":{"secs":0,"nanos":2000886},"mean_latency":0.002000886},"pacer":null,"misses":0.0,"last_start":1798707786912939,"busy_since":1798707786916939},"was_outage":false,"crowding":{"slots":null,"stated":null,"passed":[],"guess":null,"fitted_last":false,"streak":0,"next_try":0,"is_trying":false,"calm":{"log_seconds":0.0,"samples":0,"variance":0.0,"log_load":0.0},"loaded":{"log_seconds":0.0,"samples":0,"variance":0.0,"log_load":0.0},"unsettled":0,"trial":null},"declared":{"budgets":[],"policies":{"rates":[],"burst":null,"concurrency":null},"last_start":1798707786916939},"endpoints":[]}');
ALTER TABLE ONLY forbear.formats
    ADD CONSTRAINT formats_pkey PRIMARY KEY (noun);
ALTER TABLE ONLY forbear.scopes
    ADD CONSTRAINT scopes_pkey PRIMARY KEY (digest);
