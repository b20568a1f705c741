import { mayWaitInSql } from "../../waiting.ts";
import { ENTRY } from "./common.ts";

/** Adding, posting to and erasing runs. */
export const RUNS = `
-- A "guest" is in a caller's transaction. See guest.ts.
CREATE OR REPLACE FUNCTION add_runs(
  synchronous boolean, guest boolean, batch json, texts text[], past json, spent json, shared_digests text[], shared text[]
) RETURNS json ${ENTRY} AS $$
DECLARE
  known jsonb := CASE WHEN guest THEN guest_state() ELSE steady_state(synchronous) END;
  given jsonb := nullif(known -> 'restored', 'null') - 'cause';
  at bigint := now_ms();
  all_texts text[] := texts; -- A local copy is unpacked once, not at each use.
  fresh record;
  created boolean[];
  busy text[] := '{}';
  adding text;
BEGIN
  IF shared IS NOT NULL THEN PERFORM add_shared(shared_digests, shared); END IF;
  -- A batch does not wait for an id that an open transaction has. It begins again without that run.
  IF NOT guest THEN PERFORM set_config('lock_timeout', '50ms', true); END IF;
  LOOP
    BEGIN
      adding := NULL;
      created := array_fill(false, ARRAY[json_array_length(batch)]);
      -- Keys follow the order of the batch, and inserts the order of the ids.
      FOR fresh IN
        WITH keyed AS MATERIALIZED (
          SELECT nextval('runs_key_seq') AS key, * FROM json_to_recordset(batch) AS (
            place integer, id text, agent text, parent text, labels text, fingerprints text[], seq bigint, digest text,
            status text, lease_ms bigint, due boolean, texts_before integer, text_count integer, mark json,
            priority bigint, key_hashes text[], original text, parent_epoch bigint, parent_digest text))
        SELECT * FROM keyed WHERE known ->> 'movedTo' IS NULL AND NOT is_moving_in(known) AND id <> ALL (busy)
        ORDER BY id COLLATE "C", place
      LOOP
        adding := fresh.id;
        IF fresh.original IS NOT NULL THEN
          PERFORM FROM runs WHERE id = fresh.original AND status IS NOT NULL FOR SHARE;
          CONTINUE WHEN NOT FOUND;
        END IF;
        IF fresh.parent_digest IS NOT NULL THEN
          PERFORM FROM runs WHERE id = fresh.parent AND epoch = fresh.parent_epoch AND head_digest = fresh.parent_digest FOR SHARE;
          CONTINUE WHEN NOT FOUND;
        END IF;
        INSERT INTO runs (key, id, agent, parent, labels, status, head_seq, head_digest, epoch, lease_until, wake_at,
                          recoveries, sealed, delivered, created_at, updated_at, inbox_posted, inbox_read, priority,
                          lined_at, waiting_since, mark)
        VALUES (fresh.key, fresh.id, fresh.agent, fresh.parent, fresh.labels::json, fresh.status, fresh.seq, fresh.digest,
                (fresh.lease_ms IS NOT NULL)::integer, at + fresh.lease_ms, CASE WHEN fresh.due THEN at END,
                0, false, '', at, at, cardinality(fresh.key_hashes), cardinality(fresh.key_hashes), fresh.priority,
                CASE WHEN guest THEN at END, CASE WHEN ${mayWaitInSql("fresh.status")} THEN at END,
                CASE WHEN has_ended(fresh.status) THEN NULL
                     WHEN given IS NULL OR fresh.mark IS NULL THEN coalesce(fresh.mark, given::json)
                     ELSE json_build_object('at', greatest((fresh.mark ->> 'at')::bigint, (given ->> 'at')::bigint),
                                            'quiet', (fresh.mark ->> 'quiet')::boolean AND (given ->> 'quiet')::boolean) END)
        ON CONFLICT (id) DO NOTHING;
        CONTINUE WHEN NOT FOUND;
        created[fresh.place] := true;
        INSERT INTO commits SELECT fresh.key, n, all_texts[fresh.texts_before + n] FROM generate_series(1, fresh.text_count) n;
        INSERT INTO labels SELECT unnest(fresh.fingerprints), fresh.key;
        IF fresh.key_hashes <> '{}' THEN
          INSERT INTO inbox SELECT fresh.key, n, hash FROM unnest(fresh.key_hashes) WITH ORDINALITY AS each(hash, n);
        END IF;
        IF fresh.due AND NOT guest THEN PERFORM hint(fresh.id); END IF;
      END LOOP;
      EXIT;
    EXCEPTION WHEN lock_not_available THEN
      IF guest OR adding IS NULL THEN RAISE; END IF;
      busy := busy || adding;
    END;
  END LOOP;
  PERFORM set_config('lock_timeout', '10s', true);
  IF spent IS NOT NULL THEN PERFORM add_usage_of(spending_in(spent), array_positions(created, true)); END IF;
  IF past IS NOT NULL THEN PERFORM add_past_writes(past, created); END IF;
  RETURN json_build_object('now', at, 'state', known, 'created', created, 'mark', given, 'busy', busy);
END $$;

-- The count of items lives on the run's row, so a post and an append take the same lock and one sees the other.
-- A 0.1.0 process calls the function of this name that has no "unmark".
CREATE OR REPLACE FUNCTION post_item(
  run_id text, item_fingerprint text, item_body text, ready boolean, unmark boolean, is_urgent boolean
) RETURNS json ${ENTRY} AS $$
DECLARE
  r runs;
  at bigint;
BEGIN
  PERFORM flush_on_commit();
  SELECT * INTO r FROM runs WHERE id = run_id FOR NO KEY UPDATE;
  IF NOT FOUND THEN RETURN '"missing"'; END IF;
  IF r.status IS NULL THEN RETURN '"deleted"'; END IF;
  IF EXISTS (SELECT FROM inbox WHERE run = r.key AND fingerprint = item_fingerprint) THEN RETURN '"duplicate"'; END IF;
  IF r.sealed THEN RETURN '"sealed"'; END IF;
  IF has_ended(r.status) THEN RETURN '"ended"'; END IF;
  at := now_ms();
  INSERT INTO inbox VALUES (r.key, r.inbox_posted + 1, item_fingerprint, item_body);
  UPDATE runs SET
    inbox_posted = inbox_posted + 1,
    mark = CASE WHEN NOT unmark THEN mark END,
    status = CASE WHEN ready AND lease_until IS NULL THEN 'ready' ELSE status END,
    wake_at = CASE WHEN lease_until IS NULL THEN least(wake_at, at) END,
    urgent = urgent OR is_urgent, lined_at = at
  WHERE key = r.key;
  PERFORM hint(run_id);
  RETURN '"posted"';
END $$;

-- A 0.1.0 process calls the function of this name that has no "at_digest".
CREATE OR REPLACE FUNCTION mark_delivered(run_id text, at_epoch bigint, note text, wake bigint, at_digest text)
RETURNS json ${ENTRY} AS $$
DECLARE r runs;
BEGIN
  PERFORM flush_on_commit();
  UPDATE runs SET
    delivered = note,
    wake_at = CASE WHEN epoch = at_epoch AND lease_until IS NULL AND NOT sealed AND inbox_posted = inbox_read
                        AND on_code IS DISTINCT FROM 'woken' THEN wake ELSE wake_at END
  WHERE id = run_id AND status IS NOT NULL AND head_digest = coalesce(at_digest, head_digest)
  RETURNING * INTO r;
  IF r.wake_at = wake THEN PERFORM hint(run_id); END IF;
  RETURN 'null';
END $$;

CREATE OR REPLACE FUNCTION delete_run(
  synchronous boolean, run_id text, if_epoch bigint, item_fingerprint text, item_body text, ready boolean, unmark boolean,
  keep_records boolean
) RETURNS json ${ENTRY} AS $$
DECLARE
  known jsonb := steady_state(synchronous);
  r runs;
BEGIN
  IF is_moving_in(known) OR known #> '{movedTo,done}' = 'false' THEN RETURN 'false'; END IF;
  -- A batch locks runs in the order of their ids, so this must too.
  IF item_body IS NOT NULL THEN
    PERFORM FROM runs WHERE id = ANY (ARRAY[run_id, (SELECT parent FROM runs WHERE id = run_id)])
    ORDER BY id COLLATE "C" FOR NO KEY UPDATE;
  END IF;
  SELECT * INTO r FROM runs WHERE id = run_id FOR NO KEY UPDATE;
  IF NOT FOUND OR r.epoch <> if_epoch THEN RETURN 'false'; END IF;
  IF NOT keep_records THEN
    DELETE FROM identities WHERE identity = ANY (ARRAY(
      SELECT identity FROM identities WHERE erased_with = r.id ORDER BY identity FOR UPDATE));
    PERFORM erase_counters(r.id);
  END IF;
  IF r.status IS NULL THEN RETURN 'false'; END IF;
  IF item_body IS NOT NULL THEN PERFORM post_item(r.parent, item_fingerprint, item_body, ready, unmark, false); END IF;
  DELETE FROM commits WHERE run = r.key;
  DELETE FROM snapshots WHERE run = r.key;
  DELETE FROM pasts WHERE run = r.key;
  DELETE FROM inbox WHERE run = r.key;
  DELETE FROM labels WHERE run = r.key;
  PERFORM drop_watches(ARRAY[r.id]);
  DELETE FROM writes w WHERE w.run_id = r.id AND key_identity IS NULL;
  UPDATE runs SET
    agent = NULL, parent = NULL, labels = NULL, status = NULL, head_seq = NULL, head_digest = NULL, epoch = NULL,
    lease_until = NULL, wake_at = NULL, recoveries = NULL, quarantine = NULL, sealed = NULL, delivered = NULL,
    created_at = NULL, updated_at = NULL, inbox_posted = NULL, inbox_read = NULL, on_code = NULL, released = NULL,
    mark = NULL, undelivered = NULL, priority = NULL, urgent = NULL, lined_at = NULL, waiting_since = NULL
  WHERE key = r.key;
  IF r.lease_until IS NOT NULL THEN PERFORM hint(run_id); END IF;
  RETURN 'true';
END $$;
`;
