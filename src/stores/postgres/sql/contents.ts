import { PAGE } from "../../contents.ts";
import { SEALED_BY_MOVE } from "../../rows.ts";
import { PAGED } from "./common.ts";

/** Reading a store out, and into another. */
export const CONTENTS = `
-- A run with its first page of commits, or a later page. "reached" is the last seq in it.
CREATE OR REPLACE FUNCTION moved_run(r runs, after bigint, OUT moved json, OUT reached bigint) LANGUAGE plpgsql STABLE AS $$
DECLARE
  texts text[] := '{}';
  size bigint := 0;
  c record;
BEGIN
  IF r.status IS NULL THEN
    moved := to_json(r.id);
    RETURN;
  END IF;
  FOR c IN SELECT seq, text FROM commits WHERE run = r.key AND seq > after ORDER BY seq LOOP
    texts := array_append(texts, c.text);
    reached := c.seq;
    size := size + octet_length(c.text);
    EXIT WHEN size >= ${PAGE.size};
  END LOOP;
  r.sealed := r.sealed AND r.released IS DISTINCT FROM '${SEALED_BY_MOVE}';
  moved := CASE WHEN after > 0
    THEN json_build_object('id', r.id, 'head', run_row(r) -> 'head', 'after', after, 'commits', texts)
    ELSE json_build_object(
      'row', run_row(r), 'inboxPosted', r.inbox_posted, 'inboxRead', r.inbox_read, 'commits', texts,
      'priority', coalesce(r.priority, 0), 'urgent', r.urgent IS TRUE, 'waitingSince', r.waiting_since,
      'items', ARRAY(SELECT json_build_object('n', n, 'keyHash', fingerprint, 'body', body) FROM inbox WHERE run = r.key ORDER BY n))
  END;
END $$;

CREATE OR REPLACE FUNCTION read_contents(part text, after text) RETURNS json ${PAGED} AS $$
DECLARE
  page json[] := '{}';
  ending text;
  r runs;
  one record;
  shared shared_texts;
  used usage;
  after_key bigint;
  after_seq bigint;
  size bigint := 0;
BEGIN
  CASE part
  WHEN 'agents' THEN
    SELECT array_agg(json_build_object('agent', agent, 'revisions', revisions, 'since', since)), max(agent)
    INTO page, ending FROM agents WHERE after IS NULL AND revisions <> '{}';
  WHEN 'shared' THEN
    FOR shared IN SELECT * FROM shared_texts WHERE digest > coalesce(after, '') ORDER BY digest LIMIT ${PAGE.rows} LOOP
      page := array_append(page, to_json(shared));
      ending := shared.digest;
      size := size + octet_length(shared.text);
      EXIT WHEN size >= ${PAGE.size};
    END LOOP;
  WHEN 'records' THEN
    SELECT array_agg(json_build_object(
      'identity', identity, 'count', count, 'last', last, 'erasedWith', erased_with,
      'holder', CASE WHEN holder_run IS NOT NULL THEN json_build_object('runId', holder_run, 'call', holder_call) END)
      ORDER BY identity), max(identity)
    INTO page, ending FROM (SELECT * FROM identities WHERE identity > coalesce(after, '') ORDER BY identity LIMIT ${PAGE.rows}) AS i;
  WHEN 'writes' THEN
    SELECT array_agg(write_row(w) ORDER BY key), max(key)
    INTO page, ending FROM (SELECT * FROM writes WHERE key > coalesce(after::bigint, 0) ORDER BY key LIMIT ${PAGE.rows}) AS w;
  WHEN 'counters' THEN
    SELECT array_agg(json_build_object('name', name, 'billionths', billionths::text, 'erasedWith', erased_with) ORDER BY name), max(name)
    INTO page, ending FROM (SELECT * FROM counters WHERE name > coalesce(after, '') ORDER BY name LIMIT ${PAGE.rows}) AS c;
  WHEN 'permits' THEN
    FOR one IN SELECT * FROM permits WHERE (counter, permit) > (coalesce(after::json ->> 0, ''), coalesce(after::json ->> 1, ''))
               ORDER BY counter, permit LIMIT ${PAGE.rows} LOOP
      page := array_append(page, to_json(one));
      ending := json_build_array(one.counter, one.permit);
    END LOOP;
  WHEN 'usage' THEN
    used := json_populate_record(NULL::usage, coalesce(after, '{"month":-1,"tenant":"","day":0,"agent":"","model":"","slot":0}')::json);
    FOR used IN SELECT * FROM usage
      WHERE (month, tenant, day, agent, model, slot) > (used.month, used.tenant, used.day, used.agent, used.model, used.slot)
      ORDER BY month, tenant, day, agent, model, slot LIMIT ${PAGE.rows}
    LOOP
      page := array_append(page, json_build_object(
        'tenant', used.tenant, 'day', used.day, 'agent', used.agent, 'model', used.model, 'runs', used.runs,
        'modelCalls', used.model_calls, 'toolCalls', used.tool_calls, 'tokens', used.tokens, 'nanoUsd', used.nano_usd, 'priced', used.priced));
      ending := to_json(used);
    END LOOP;
  WHEN 'schedules' THEN
    page := schedule_rows(ARRAY(SELECT id FROM schedules WHERE id > coalesce(after, '') ORDER BY id LIMIT ${PAGE.rows}));
    ending := page[cardinality(page)] ->> 'id';
  WHEN 'runs' THEN
    -- A place is a run's key. While that run has commits left, a colon and the last seq that was given follow.
    after_key := coalesce(split_part(after, ':', 1)::bigint, 0);
    after_seq := coalesce(nullif(split_part(after, ':', 2), '')::bigint, 0);
    FOR r IN SELECT * FROM runs WHERE key > after_key - (after_seq > 0)::integer ORDER BY key LIMIT ${PAGE.rows} LOOP
      one := moved_run(r, CASE WHEN r.key = after_key THEN after_seq ELSE 0 END);
      page := array_append(page, one.moved);
      ending := r.key || CASE WHEN one.reached < r.head_seq THEN ':' || one.reached ELSE '' END;
      size := size + octet_length(one.moved::text);
      EXIT WHEN size >= ${PAGE.size} OR one.reached < r.head_seq;
    END LOOP;
  END CASE;
  RETURN json_build_object('contents', json_build_object(part, coalesce(page, '{}')), 'last', ending);
END $$;

-- Gives the ids of the runs that were left out.
CREATE OR REPLACE FUNCTION add_contents(contents json) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  given record;
  run_key bigint;
  taken text[] := '{}';
BEGIN
  INSERT INTO agents AS own (agent, revisions, since)
  SELECT * FROM json_to_recordset(contents -> 'agents') AS (agent text, revisions text[], since bigint[])
  ON CONFLICT (agent) DO UPDATE SET (revisions, since) = (
    SELECT excluded.revisions || array_agg(revision ORDER BY n),
           excluded.since || array_agg(greatest(began, excluded.since[cardinality(excluded.since)]) ORDER BY n)
    FROM unnest(own.revisions, own.since) WITH ORDINALITY AS each(revision, began, n) WHERE revision <> ALL (excluded.revisions));

  INSERT INTO shared_texts SELECT * FROM json_populate_recordset(NULL::shared_texts, contents -> 'shared') ON CONFLICT DO NOTHING;
  PERFORM add_counters(contents), add_usage(spending_in(contents -> 'usage'));
  INSERT INTO schedules SELECT * FROM json_to_recordset(contents -> 'schedules')
    AS (id text, agent text, "dueAt" bigint, version text, text text) ON CONFLICT DO NOTHING;
  INSERT INTO identities SELECT * FROM json_populate_recordset(NULL::identities, contents -> 'records')
  ON CONFLICT (identity) DO UPDATE SET (count, last, holder_run, holder_call, erased_with) =
    (excluded.count, excluded.last, excluded.holder_run, excluded.holder_call, excluded.erased_with);
  INSERT INTO writes (run_id, tool, key_identity, approved_by, at)
  SELECT run_id, tool, key_identity, approved_by::json, at FROM json_to_recordset(contents -> 'writes')
    AS (run_id text, tool text, key_identity text, approved_by text, at bigint);

  FOR given IN SELECT * FROM json_to_recordset(contents -> 'runs') AS (
    id text, agent text, parent text, labels text, status text, seq bigint, digest text, epoch bigint, lease_until bigint,
    wake_at bigint, recoveries integer, quarantine text, sealed boolean, delivered text, created_at bigint, updated_at bigint,
    inbox_posted bigint, inbox_read bigint, mark json, fingerprints text[], commits text[], items json, after bigint,
    priority bigint, urgent boolean, waiting_since bigint)
  LOOP
    IF given.after IS NOT NULL THEN
      SELECT key INTO run_key FROM runs WHERE id = given.id AND head_seq = given.seq AND head_digest = given.digest;
      CONTINUE WHEN NOT FOUND;
      INSERT INTO commits SELECT run_key, given.after + n, text FROM unnest(given.commits) WITH ORDINALITY AS each(text, n)
      ON CONFLICT DO NOTHING;
      CONTINUE;
    END IF;
    INSERT INTO runs (id, agent, parent, labels, status, head_seq, head_digest, epoch, lease_until, wake_at, recoveries,
                      quarantine, sealed, delivered, created_at, updated_at, inbox_posted, inbox_read, mark, priority, urgent,
                      waiting_since)
    VALUES (given.id, given.agent, given.parent, given.labels::json, given.status, given.seq, given.digest, given.epoch,
            given.lease_until, given.wake_at, given.recoveries, given.quarantine::json, given.sealed, given.delivered,
            given.created_at, given.updated_at, given.inbox_posted, given.inbox_read, given.mark, given.priority, given.urgent,
            given.waiting_since)
    ON CONFLICT (id) DO NOTHING RETURNING key INTO run_key;
    IF FOUND THEN
      INSERT INTO commits SELECT run_key, n, text FROM unnest(given.commits) WITH ORDINALITY AS each(text, n);
      INSERT INTO labels SELECT unnest(given.fingerprints), run_key;
      INSERT INTO inbox SELECT run_key, * FROM json_to_recordset(given.items) AS (n bigint, "keyHash" text, body text);
    ELSIF given.status IS NOT NULL THEN taken := taken || given.id;
    END IF;
  END LOOP;
  RETURN taken;
END $$;
`;
