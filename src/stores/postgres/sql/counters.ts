import { BILLION, SWEEP } from "../../counters.ts";
import { ENTRY } from "./common.ts";

/** Counters are locked after runs and records, in the order of their names. A counter's lock covers its permits. */
export const COUNTERS = `
-- For counters that are locked. One that counts nothing is left for drop_unused.
CREATE OR REPLACE FUNCTION drop_lapsed(names text[], at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  one text;
  lapsed bigint;
BEGIN
  FOREACH one IN ARRAY names LOOP
    DELETE FROM permits WHERE counter || '' = one AND until <= at;
    GET DIAGNOSTICS lapsed = ROW_COUNT;
    IF lapsed > 0 THEN UPDATE counters SET permits = permits - lapsed WHERE name = one; END IF;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION drop_unused(names text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM counters WHERE name = ANY (names) AND billionths = 0 AND permits = 0;
END $$;

-- A counter that does not exist cannot be locked, so it is added empty.
CREATE OR REPLACE FUNCTION lock_counters(names text[], at bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO counters (name) SELECT name FROM unnest(names) AS name ORDER BY name COLLATE "C"
  ON CONFLICT (name) DO UPDATE SET permits = 0 WHERE false;
  PERFORM drop_lapsed(names, at);
END $$;

-- For the counters that nobody changes again. It takes locks out of order, so nothing after it may wait for one.
CREATE OR REPLACE FUNCTION sweep_permits(at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE names text[] := ARRAY(SELECT counter FROM permits WHERE until + 0 <= at ORDER BY until + 0 LIMIT ${SWEEP});
BEGIN
  IF names = '{}' THEN RETURN; END IF;
  names := ARRAY(SELECT name FROM counters WHERE name = ANY (names) FOR UPDATE SKIP LOCKED);
  PERFORM drop_lapsed(names, at);
  PERFORM drop_unused(names);
END $$;

-- Whether a batch's changes to locked counters are all amounts, and would all be taken and end the same in any order.
-- They can then be added as sums, where one update for each append would make a busy counter's row the bottleneck.
CREATE OR REPLACE FUNCTION fit_in_any_order(changes counter_change[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  RETURN NOT EXISTS (
    SELECT FROM (
      SELECT counter, sum(greatest(amount, 0)) AS up, sum(least(amount, 0)) AS down, min(max) AS most,
             bool_or(permit IS NOT NULL) OR min(max) <> max(max) OR min(erased_with) <> max(erased_with) AS mixed
      FROM unnest(changes) GROUP BY counter) AS c
    WHERE c.mixed OR (SELECT k.billionths + c.down < 0 OR k.billionths + k.permits * ${BILLION}::numeric + c.up > c.most
                      FROM counters k WHERE k.name = c.counter));
END $$;

CREATE OR REPLACE FUNCTION add_amounts(changes counter_change[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE c record;
BEGIN
  FOR c IN SELECT counter, sum(amount) AS amount, min(max) AS most, min(erased_with) AS owner FROM unnest(changes) GROUP BY counter LOOP
    UPDATE counters SET billionths = billionths + c.amount, max = coalesce(c.most, max), erased_with = coalesce(c.owner, erased_with)
    WHERE name = c.counter;
  END LOOP;
END $$;

-- Each counter as one append would leave it, with the new "until" of each permit. Null if it would pass a max.
CREATE OR REPLACE FUNCTION counters_after(changes counter_change[], at bigint) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  drafts jsonb := '{}';
  untils jsonb;
  c counter_change;
  k counters;
  held boolean;
BEGIN
  FOREACH c IN ARRAY changes LOOP
    IF drafts ? c.counter THEN k := jsonb_populate_record(NULL::counters, drafts -> c.counter);
    ELSE
      SELECT * INTO k FROM counters WHERE name = c.counter;
      -- One that counts nothing is as good as dropped, though its row stays until the batch ends.
      IF k.billionths = 0 AND k.permits = 0 THEN k.erased_with := NULL; k.max := NULL; END IF;
    END IF;
    untils := coalesce(drafts -> c.counter -> 'untils', '{}');
    IF c.permit IS NULL THEN
      k.billionths := greatest(0, k.billionths + c.amount);
      k.max := coalesce(c.max, k.max);
      k.erased_with := coalesce(c.erased_with, k.erased_with);
    ELSE
      held := coalesce((untils ->> c.permit)::bigint,
                       (SELECT until FROM permits WHERE counter = c.counter AND permit = c.permit), 0) > at;
      CONTINUE WHEN NOT held AND c.max IS NULL;
      untils := untils || jsonb_build_object(c.permit, c.until);
      k.permits := k.permits - held::integer + (c.until > at)::integer;
    END IF;
    IF (c.amount > 0 OR c.until > at) AND k.billionths + k.permits * ${BILLION}::numeric > c.max THEN RETURN NULL; END IF;
    drafts := drafts || jsonb_build_object(c.counter, to_jsonb(k) || jsonb_build_object('untils', untils));
  END LOOP;
  RETURN drafts;
END $$;

CREATE OR REPLACE FUNCTION keep_counters(drafts jsonb, at bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  d record;
  p record;
BEGIN
  FOR d IN SELECT k.*, value -> 'untils' AS untils FROM jsonb_each(drafts), jsonb_populate_record(NULL::counters, value) AS k LOOP
    UPDATE counters SET billionths = d.billionths, permits = d.permits, erased_with = d.erased_with, max = d.max
    WHERE name = d.name;
    FOR p IN SELECT key, value::bigint AS until FROM jsonb_each_text(d.untils) LOOP
      IF p.until <= at THEN DELETE FROM permits WHERE counter = d.name AND permit = p.key;
      ELSE INSERT INTO permits VALUES (d.name, p.key, p.until) ON CONFLICT (counter, permit) DO UPDATE SET until = p.until;
      END IF;
    END LOOP;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION erase_counters(run_id text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE names text[] := ARRAY(SELECT name FROM counters WHERE erased_with = run_id ORDER BY name FOR UPDATE);
BEGIN
  DELETE FROM permits WHERE counter = ANY (names);
  DELETE FROM counters WHERE name = ANY (names);
END $$;

-- What another store had counted adds to what this one has.
CREATE OR REPLACE FUNCTION add_counters(contents json) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO counters AS own (name, billionths, erased_with)
  SELECT * FROM json_to_recordset(contents -> 'counters') AS (name text, billionths numeric, "erasedWith" text)
  ON CONFLICT (name) DO UPDATE
  SET billionths = own.billionths + excluded.billionths, erased_with = coalesce(own.erased_with, excluded.erased_with);
  WITH added AS (
    INSERT INTO permits SELECT * FROM json_populate_recordset(NULL::permits, contents -> 'permits')
    ON CONFLICT DO NOTHING RETURNING counter)
  INSERT INTO counters AS own (name, permits) SELECT counter, count(*) FROM added GROUP BY counter
  ON CONFLICT (name) DO UPDATE SET permits = own.permits + excluded.permits;
END $$;

CREATE OR REPLACE FUNCTION list_counters(low text, high text, endings text[], most integer) RETURNS json STABLE ${ENTRY} AS $$
BEGIN
  RETURN to_json(ARRAY(
    SELECT json_build_object('name', name, 'used', billionths * 1e-9, 'max', max * 1e-9) FROM counters
    WHERE erased_with IS NULL AND name >= low AND name < high
      AND EXISTS (SELECT FROM unnest(endings) AS ending WHERE right(name, length(ending)) = ending)
    ORDER BY name LIMIT most));
END $$;

CREATE OR REPLACE FUNCTION read_counters(names text[]) RETURNS json STABLE ${ENTRY} AS $$
DECLARE at bigint := now_ms();
BEGIN
  RETURN json_build_object('now', at, 'counters', ARRAY(
    SELECT json_build_object(
      'used', coalesce((SELECT billionths * 1e-9 + permits FROM counters WHERE name = one), 0)
              - (SELECT count(*) FROM permits WHERE counter || '' = one AND until <= at),
      'nextLapse', (SELECT until FROM permits WHERE counter || '' = one AND until > at ORDER BY until LIMIT 1))
    FROM unnest(names) WITH ORDINALITY AS given(one, place) ORDER BY place));
END $$;
`;
