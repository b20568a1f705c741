import { WRITTEN_TOOLS } from "../../writes.ts";
import { ENTRY } from "./common.ts";

const FOUND = "SELECT json_build_object('key', key, 'row', write_row(w)) FROM writes w";
/** Null for a run with no tenant, whose writes the tenants' indexes leave out. */
export const TENANT_OF_WRITE = "(CASE WHEN strpos(run_id, chr(31)) > 0 THEN split_part(run_id, chr(31), 1) END)";
const page = (column: string, value: string, also = "true"): string =>
  `to_json(ARRAY(${FOUND}
     WHERE ${column} >= ${value} AND (${column}, at, key) < (${value}, before_at, before_key) AND (of_tool <> tool) IS NOT TRUE
       AND ${also}
     ORDER BY ${column} DESC, at DESC, key DESC LIMIT most))`;

/** The `erased_with` of a record that no change has been applied to yet. No run has this id. */
const UNMADE = "''";

/** The records of writes. Whatever locks both runs and records takes the runs first, and the records in their order. */
export const WRITES = `
CREATE OR REPLACE FUNCTION gone_at(run_id text) RETURNS bigint LANGUAGE plpgsql STABLE AS $$
DECLARE seq bigint;
BEGIN
  SELECT CASE WHEN has_ended(status) OR sealed OR (quarantine IS NOT NULL AND lease_until IS NULL) THEN head_seq END
  INTO seq FROM runs WHERE id = run_id AND status IS NOT NULL;
  RETURN CASE WHEN FOUND THEN seq ELSE 0 END;
END $$;

CREATE OR REPLACE FUNCTION claim_holds(r identities, c write_change) RETURNS boolean LANGUAGE sql STABLE AS $$
  SELECT r.count = c.count AND CASE WHEN r.holder_run IS NULL OR (r.holder_run = c.run_id AND r.holder_call = c.call) THEN true
                                    WHEN r.holder_run = c.take_over THEN gone_at(r.holder_run) = c.gone_at ELSE false END
$$;

CREATE OR REPLACE FUNCTION changed(r identities, c write_change, at bigint) RETURNS identities LANGUAGE plpgsql STABLE AS $$
BEGIN
  r.erased_with := c.erased_with;
  IF c.kind = 'claim' THEN
    r.holder_run := c.run_id;
    r.holder_call := c.call;
  ELSIF r.holder_run = c.run_id AND r.holder_call = c.call THEN
    r.holder_run := NULL;
    r.holder_call := NULL;
  END IF;
  IF c.kind IN ('refused', 'written') THEN r.count := r.count + 1; END IF;
  IF c.kind = 'written' THEN
    r.last := json_build_object('runId', c.run_id, 'family', c.family, 'at', at, 'count', r.count);
  END IF;
  RETURN r;
END $$;

-- A record that does not exist cannot be locked, so it is added empty. One that exists is locked and left as it is.
-- Nothing can refuse a plain append whose sole change is the first claim of a new record, so that one is added claimed.
-- Takes the places of the appends that are not plain, and gives the changes that are still to be made.
CREATE OR REPLACE FUNCTION lock_records(changes write_change[], others integer[]) RETURNS write_change[] LANGUAGE plpgsql AS $$
DECLARE claimed text[];
BEGIN
  WITH added AS (
    INSERT INTO identities (identity, erased_with, holder_run, holder_call)
    SELECT DISTINCT ON (identity) identity, CASE WHEN certain THEN erased_with ELSE ${UNMADE} END,
           CASE WHEN certain THEN run_id END, CASE WHEN certain THEN call END
    FROM (SELECT *, kind = 'claim' AND count = 0 AND sole AND NOT shared AND place <> ALL (others) AS certain
          FROM unnest(changes)) AS c
    ORDER BY identity
    ON CONFLICT (identity) DO UPDATE SET count = 0 WHERE false
    RETURNING identity, holder_run)
  SELECT array_agg(identity) INTO claimed FROM added WHERE holder_run IS NOT NULL;
  IF claimed IS NULL THEN RETURN changes; END IF;
  RETURN ARRAY(SELECT c FROM unnest(changes) AS c WHERE c.identity <> ALL (claimed));
END $$;

-- A refused append changes nothing, so the records that were added only to be locked go again.
CREATE OR REPLACE FUNCTION drop_unmade(changes write_change[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE names text[] := ARRAY(SELECT identity FROM unnest(changes));
BEGIN
  DELETE FROM identities WHERE identity = ANY (names) AND erased_with || '' = ${UNMADE};
END $$;

-- For one append. Each claim meets its record as the changes before it leave it.
CREATE OR REPLACE FUNCTION claims_hold(changes write_change[], at bigint) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE r identities;
BEGIN
  FOR n IN 1..cardinality(changes) LOOP
    CONTINUE WHEN (changes[n]).kind <> 'claim';
    SELECT * INTO r FROM identities WHERE identity = (changes[n]).identity;
    FOR earlier IN 1..n - 1 LOOP
      IF (changes[earlier]).identity = r.identity THEN r := changed(r, changes[earlier], at); END IF;
    END LOOP;
    IF claim_holds(r, changes[n]) IS NOT TRUE THEN RETURN false; END IF;
  END LOOP;
  RETURN true;
END $$;

-- For changes to distinct records, which are locked.
CREATE OR REPLACE FUNCTION change_records(changes write_change[], made_at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  all_changes write_change[] := changes;
  names text[] := ARRAY(SELECT identity FROM unnest(changes));
BEGIN
  WITH listed AS (
    INSERT INTO writes (run_id, tool, key_identity, approved_by, at)
    SELECT run_id, tool, key_identity, approved_by::json, made_at FROM unnest(changes) WHERE tool IS NOT NULL)
  UPDATE identities r SET (count, last, holder_run, holder_call, erased_with) = (
    SELECT n.count, n.last, n.holder_run, n.holder_call, n.erased_with
    FROM changed(r, all_changes[array_position(names, r.identity)], made_at) AS n)
  WHERE identity = ANY (names);
END $$;

-- With "created", only those of the runs that it says were added.
CREATE OR REPLACE FUNCTION add_past_writes(past json, created boolean[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE p record;
BEGIN
  FOR p IN
    SELECT * FROM json_to_recordset(past) AS (
      n integer, place integer, run_id text, at bigint, identity text, key_identity text, call text, family text,
      tool text, approved_by text)
    WHERE created IS NULL OR created[place] ORDER BY identity COLLATE "C", n
  LOOP
    IF p.call IS NOT NULL THEN
      INSERT INTO identities AS r (identity, holder_run, holder_call) VALUES (p.identity, p.run_id, p.call)
      ON CONFLICT (identity) DO UPDATE SET holder_run = p.run_id, holder_call = p.call WHERE r.holder_run IS NULL;
      CONTINUE;
    END IF;
    INSERT INTO writes (run_id, tool, key_identity, approved_by, at)
    SELECT p.run_id, p.tool, p.key_identity, p.approved_by::json, p.at WHERE p.tool IS NOT NULL;
    CONTINUE WHEN p.identity IS NULL;
    INSERT INTO identities (identity) VALUES (p.identity) ON CONFLICT DO NOTHING;
    UPDATE identities SET count = count + 1, last = CASE WHEN (last ->> 'at')::bigint > p.at THEN last
      ELSE json_build_object('runId', p.run_id, 'family', p.family, 'at', p.at, 'count', count + 1) END
    WHERE identity = p.identity;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION write_row(w writes) RETURNS json LANGUAGE sql STABLE AS $$
  SELECT json_build_object('runId', w.run_id, 'tool', w.tool, 'keyIdentity', w.key_identity, 'approvedBy', w.approved_by, 'at', w.at)
$$;

-- The filter is written as a range, so that only its own index can give the order. See search.ts.
CREATE OR REPLACE FUNCTION list_writes(of_tenant text, of_tool text, of_key text, before_at bigint, before_key bigint, most integer)
RETURNS json STABLE ${ENTRY} SET enable_bitmapscan = off AS $$
BEGIN
  IF of_key IS NOT NULL THEN
    RETURN ${page("key_identity", "of_key", `(of_tenant IS NULL OR ${TENANT_OF_WRITE} = of_tenant)`)};
  ELSIF of_tenant IS NOT NULL AND of_tool IS NOT NULL THEN
    RETURN ${page(`(${TENANT_OF_WRITE} || chr(31) || tool)`, "(of_tenant || chr(31) || of_tool)")};
  ELSIF of_tenant IS NOT NULL THEN
    RETURN ${page(TENANT_OF_WRITE, "of_tenant")};
  ELSIF of_tool IS NOT NULL THEN
    RETURN ${page("tool", "of_tool")};
  END IF;
  RETURN to_json(ARRAY(${FOUND} WHERE (at, key) < (before_at, before_key) ORDER BY at DESC, key DESC LIMIT most));
END $$;

CREATE OR REPLACE FUNCTION written_tools() RETURNS json STABLE ${ENTRY} AS $$
BEGIN
  RETURN to_json(ARRAY(${WRITTEN_TOOLS}));
END $$;

CREATE OR REPLACE FUNCTION read_records(names text[]) RETURNS json STABLE ${ENTRY} AS $$
BEGIN
  RETURN json_build_object('now', now_ms(), 'records', ARRAY(
    SELECT (SELECT json_build_object('count', count, 'last', last, 'holder', CASE WHEN holder_run IS NOT NULL THEN
                     json_build_object('runId', holder_run, 'call', holder_call, 'goneAt', gone_at(holder_run)) END)
            FROM identities WHERE identity = name)
    FROM unnest(names) WITH ORDINALITY AS given(name, place) ORDER BY place));
END $$;
`;
