// The line of due runs, and who is taken from it next. stores/embedded/line.ts explains the rules.
import { MOST_JOINING, OPEN_TURN, URGENT_TIER } from "../../turns.ts";

const tenantIn = (id: string): string => `left(${id}, greatest(strpos(${id}, chr(31)) - 1, 0))`;
const TENANT = tenantIn("id");
const TIER = `(CASE WHEN urgent THEN ${URGENT_TIER} ELSE -coalesce(priority, 0) END)`;
const IN_LINE = "wake_at <= coalesce(lined_at, created_at)";
const ASLEEP = "wake_at > coalesce(lined_at, created_at)";
const UNLOCKED = "FOR NO KEY UPDATE SKIP LOCKED";

/** Part of schema 2. */
export const LINE_SCHEMA: string = `
ALTER TABLE runs ADD COLUMN priority bigint, ADD COLUMN urgent boolean, ADD COLUMN lined_at bigint;
CREATE INDEX runs_leased ON runs (agent, lease_until, key) WHERE lease_until IS NOT NULL;
CREATE INDEX runs_asleep ON runs (agent, wake_at, key) WHERE ${ASLEEP};
CREATE INDEX asleep_by_tenant ON runs (agent, ${TENANT}, wake_at, key) WHERE ${ASLEEP};
CREATE INDEX line_by_tenant ON runs (agent, ${TENANT}, wake_at, key) WHERE ${IN_LINE};
CREATE INDEX line_by_tier ON runs (agent, ${TIER}, ${TENANT}, wake_at, key) WHERE ${IN_LINE};
`;

// A comparison of rows can be served only by the index that has its columns in that order.
const HEAD_OF_TIER = `
  SELECT * INTO head FROM (
    SELECT key, ${TENANT} AS tenant, ${TIER} AS tier FROM runs
    WHERE agent = name AND ${IN_LINE} AND (${TIER}, ${TENANT}) >= (of_tier, start)
    ORDER BY ${TIER}, ${TENANT}, wake_at, key LIMIT 1 ${UNLOCKED}) AS found WHERE tier = of_tier`;

export const LINE: string = `
CREATE OR REPLACE FUNCTION next_in_line(names text[], of_tier bigint, oldest text, INOUT walks jsonb, OUT run_key bigint)
LANGUAGE plpgsql AS $$
DECLARE
  walk text := coalesce(of_tier::text, 'open');
  start text COLLATE "C" := coalesce(walks -> walk ->> 'from', ${tenantIn("oldest")});
  lap bigint := coalesce((walks -> walk ->> 'lap')::bigint, 0);
  name text;
  head record;
  chosen text COLLATE "C";
  own bigint[];
BEGIN
  FOR pass IN 1..2 LOOP
    FOREACH name IN ARRAY names LOOP
      IF of_tier IS NULL THEN
        SELECT key, ${TENANT} AS tenant, ${TIER} AS tier INTO head FROM runs
        WHERE agent = name AND ${IN_LINE} AND ${TENANT} >= start ORDER BY ${TENANT}, wake_at, key LIMIT 1 ${UNLOCKED};
      ELSE ${HEAD_OF_TIER};
      END IF;
      CONTINUE WHEN NOT FOUND OR head.tenant > chosen;
      own := CASE WHEN head.tenant = chosen THEN own END || head.key;
      chosen := head.tenant;
    END LOOP;
    IF chosen IS NOT NULL THEN
      run_key := own[lap % cardinality(own) + 1];
      walks := walks || jsonb_build_object(walk, jsonb_build_object('from', chosen || chr(1), 'lap', lap));
      RETURN;
    END IF;
    start := '';
    lap := lap + 1;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION join_timers(name text, most integer, at bigint, walks jsonb) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
  walk text := 'timers ' || name;
  start text COLLATE "C" := coalesce(walks -> walk ->> 'from', '');
  head record;
  joined integer;
  spent integer := 0;
BEGIN
  UPDATE runs SET lined_at = at WHERE key = ANY (ARRAY(
    SELECT key FROM runs WHERE agent = name AND ${ASLEEP} AND wake_at <= at
    ORDER BY wake_at, key LIMIT ${MOST_JOINING} ${UNLOCKED}));
  GET DIAGNOSTICS joined = ROW_COUNT;
  IF joined < ${MOST_JOINING} THEN RETURN walks; END IF;
  WHILE spent < ${MOST_JOINING} LOOP
    SELECT ${TENANT} AS tenant, wake_at INTO head FROM runs
    WHERE agent = name AND ${ASLEEP} AND ${TENANT} >= start ORDER BY ${TENANT}, wake_at LIMIT 1;
    start := coalesce(head.tenant || chr(1), '');
    EXIT WHEN NOT FOUND;
    spent := spent + 1;
    CONTINUE WHEN head.wake_at > at;
    -- A range of one tenant, since with "=" the order could also come from runs_asleep, past everyone else's timers.
    UPDATE runs SET lined_at = at WHERE key = ANY (ARRAY(
      SELECT key FROM runs WHERE agent = name AND ${ASLEEP}
        AND ${TENANT} >= head.tenant AND (${TENANT}, wake_at) <= (head.tenant, at)
      ORDER BY ${TENANT}, wake_at, key LIMIT least(most, ${MOST_JOINING}) ${UNLOCKED}));
    GET DIAGNOSTICS joined = ROW_COUNT;
    spent := spent + joined;
  END LOOP;
  RETURN walks || jsonb_build_object(walk, jsonb_build_object('from', start, 'lap', 0));
END $$;

-- Every query here must walk its index and stop, whatever the tables held when it was planned.
CREATE OR REPLACE FUNCTION take_in_turn(
  names text[], notifies text[], oldest text, most integer, at bigint, until bigint,
  INOUT turns jsonb, OUT keys bigint[], OUT taken json[]
) LANGUAGE plpgsql SET enable_sort = off SET enable_incremental_sort = off SET enable_bitmapscan = off AS $$
DECLARE
  turn bigint := turns ->> 'count';
  walks jsonb := turns -> 'walks';
  ahead bigint[] := '{}';
  kind text;
  name text;
  run_key bigint;
  first_tier bigint;
BEGIN
  keys := '{}';
  taken := '{}';
  FOREACH name IN ARRAY names LOOP
    walks := join_timers(name, most, at, walks);
    ahead := ahead || ARRAY(
      SELECT key FROM runs WHERE agent = name AND lease_until <= at ORDER BY lease_until, key LIMIT most ${UNLOCKED});
    FOREACH kind IN ARRAY notifies LOOP
      ahead := ahead || ARRAY(
        SELECT key FROM runs WHERE agent = name AND undelivered = kind AND (wake_at <= at) IS NOT TRUE
        ORDER BY key LIMIT most ${UNLOCKED});
    END LOOP;
  END LOOP;
  WHILE cardinality(keys) < most LOOP
    turn := turn + 1;
    run_key := NULL;
    IF turn % ${OPEN_TURN} = 0 THEN SELECT * INTO walks, run_key FROM next_in_line(names, NULL, oldest, walks); END IF;
    run_key := coalesce(run_key, ahead[1]);
    -- A run that was released with a notice after "at" is both ahead and in line.
    ahead := array_remove(ahead, run_key);
    IF run_key IS NULL THEN
      SELECT min(head.tier) INTO first_tier FROM unnest(names) AS each, LATERAL (
        SELECT ${TIER} AS tier FROM runs WHERE agent = each AND ${IN_LINE} ORDER BY 1 LIMIT 1 ${UNLOCKED}) AS head;
      EXIT WHEN first_tier IS NULL;
      SELECT * INTO walks, run_key FROM next_in_line(names, first_tier, oldest, walks);
      EXIT WHEN run_key IS NULL;
    END IF;
    keys := keys || run_key;
    taken := array_append(taken, take(run_key, until, false));
  END LOOP;
  turns := jsonb_build_object('count', turn, 'walks', walks);
END $$;
`;
