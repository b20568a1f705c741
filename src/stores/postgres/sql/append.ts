import { ENTRY } from "./common.ts";

/** Most appends are plain: they add one commit to a held run whose inbox is read. */
const isPlain = (epoch: string, seq: string, digest: string): string =>
  `epoch = ${epoch} AND lease_until IS NOT NULL AND head_seq = ${seq} AND head_digest = ${digest} AND inbox_posted = inbox_read
   AND (SELECT true FROM commits WHERE run = key AND seq = head_seq + 1) IS NULL`;

// The types `append` and `release` are made in steps/1.ts.
export const APPEND = `
-- Each statement here takes a new snapshot. So once the run is locked, its inbox is seen as the last post left it.
CREATE OR REPLACE FUNCTION commit_one(
  a append, commit_text text, changes write_change[], counted counter_change[], spent spending[], snapshot new_snapshot,
  at bigint
) RETURNS json LANGUAGE plpgsql AS $$
DECLARE
  r runs;
  given release := json_populate_record(NULL::release, a.release::json);
  read_to bigint;
  change write_change;
  drafts jsonb := '{}';
  new_seq bigint := a.seq + (a.new_digest IS NOT NULL)::integer;
  new_digest text := coalesce(a.new_digest, a.digest);
  fenced CONSTANT json := '{"kind":"fenced"}';
BEGIN
  SELECT * INTO r FROM runs WHERE id = a.id FOR NO KEY UPDATE;
  IF r.epoch IS DISTINCT FROM a.epoch THEN RETURN fenced; END IF;

  IF r.lease_until IS NULL OR (r.head_seq, r.head_digest) IS DISTINCT FROM (a.seq, a.digest) THEN
    IF (r.head_seq, r.head_digest) = (new_seq, new_digest)
       AND (r.released = given.mark OR given.mark IS NULL AND a.new_digest IS NOT NULL) THEN
      RETURN json_build_object('kind', 'stored', 'unread', unread(r, a.inbox_read));
    END IF;
    RETURN fenced;
  END IF;

  read_to := greatest(r.inbox_read, least(a.inbox_read, r.inbox_posted));
  IF a.guarded AND r.inbox_posted > read_to THEN
    RETURN json_build_object('kind', 'unread', 'unread', unread(r, a.inbox_read));
  END IF;

  IF a.new_digest IS NOT NULL THEN
    IF counted <> '{}' THEN drafts := counters_after(counted, at); END IF;
    IF drafts IS NULL OR NOT claims_hold(changes, at) THEN
      RETURN json_build_object('kind', 'conflict', 'unread', unread(r, a.inbox_read));
    END IF;
    INSERT INTO commits VALUES (r.key, new_seq, commit_text) ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN RETURN fenced; END IF;
    IF snapshot.text IS NOT NULL THEN PERFORM add_snapshot(r.key, new_seq, snapshot); END IF;
    r.updated_at := at;
    IF spent <> '{}' THEN PERFORM add_usage(spent); END IF;
    IF drafts <> '{}' THEN PERFORM keep_counters(drafts, at); END IF;
    FOREACH change IN ARRAY changes LOOP PERFORM change_records(ARRAY[change], at); END LOOP;
  END IF;
  IF read_to > r.inbox_read THEN
    UPDATE inbox SET body = NULL WHERE run = r.key AND n > r.inbox_read AND n <= read_to;
  END IF;
  IF given.mark IS NOT NULL THEN
    r.status := given.status;
    r.lease_until := NULL;
    r.wake_at := CASE WHEN r.inbox_posted > read_to AND given.quarantine IS NULL THEN least(given.wake_at, now_ms())
                      ELSE given.wake_at END;
    r.on_code := CASE WHEN given.on_code THEN 'waiting' END;
    r.quarantine := given.quarantine::json;
    r.undelivered := given.undelivered;
    r.waiting_since := given.waiting_since;
    r.urgent := r.urgent AND r.inbox_posted > read_to AND given.quarantine IS NULL;
    r.lined_at := now_ms();
    IF r.wake_at IS NOT NULL OR r.undelivered IS NOT NULL THEN PERFORM hint(a.id); END IF;
  END IF;
  UPDATE runs SET
    head_seq = new_seq, head_digest = new_digest, updated_at = r.updated_at, inbox_read = read_to,
    recoveries = CASE WHEN a.progress THEN 0 ELSE recoveries END,
    status = r.status, lease_until = r.lease_until, wake_at = r.wake_at, on_code = r.on_code,
    quarantine = r.quarantine, undelivered = r.undelivered, released = given.mark,
    urgent = r.urgent, lined_at = r.lined_at, waiting_since = r.waiting_since
  WHERE key = r.key;
  RETURN json_build_object('kind', 'stored', 'unread', unread(r, read_to));
END $$;

-- A plain append that has no company is spared the unpacking of a batch. Null if it is not that simple after all.
CREATE OR REPLACE FUNCTION commit_plain(
  run_id text, held bigint, old_seq bigint, old_digest text, new_digest text, progress boolean, commit_text text,
  spent json, synchronous boolean, write json
) RETURNS bigint ${ENTRY} AS $$
DECLARE
  at bigint := now_ms();
  flushed text := flush_on_commit();
  run_key bigint;
  change write_change;
  kept identities;
BEGIN
  IF write IS NOT NULL THEN
    PERFORM check_home(synchronous);
    -- The run is locked before its record, as in a batch.
    PERFORM FROM runs WHERE id = run_id AND ${isPlain("held", "old_seq", "old_digest")} FOR NO KEY UPDATE;
    IF NOT FOUND THEN RETURN NULL; END IF;
    change := json_populate_record(NULL::write_change, write -> 0);
    LOOP
      SELECT * INTO kept FROM identities WHERE identity = change.identity FOR NO KEY UPDATE;
      EXIT WHEN FOUND;
      IF change.count > 0 THEN RETURN NULL; END IF;
      INSERT INTO identities (identity, erased_with) VALUES (change.identity, change.erased_with)
      ON CONFLICT DO NOTHING RETURNING * INTO kept;
      EXIT WHEN FOUND;
    END LOOP;
    IF change.kind = 'claim' AND claim_holds(kept, change) IS NOT TRUE THEN RETURN NULL; END IF;
    PERFORM change_records(ARRAY[change], at);
  END IF;
  UPDATE runs SET head_seq = old_seq + 1, head_digest = new_digest, updated_at = at,
                  recoveries = CASE WHEN progress THEN 0 ELSE recoveries END
  WHERE id = run_id AND ${isPlain("held", "old_seq", "old_digest")}
  RETURNING key INTO run_key;
  IF NOT FOUND THEN RETURN NULL; END IF;
  INSERT INTO commits VALUES (run_key, old_seq + 1, commit_text);
  IF spent IS NOT NULL THEN PERFORM add_usage(spending_in(spent)); END IF;
  RETURN at;
END $$;

-- Takes a batch as columns, which cost less to read than JSON. Gives how many appends were plain, and the results of the
-- others by their places. Nothing here is a join: one that was planned on an empty store would take quadratic time.
CREATE OR REPLACE FUNCTION commit_batch(
  synchronous boolean, ids text[], epochs bigint[], seqs bigint[], digests text[], new_digests text[],
  inbox_reads bigint[], guardeds boolean[], progresses boolean[], releases text[], texts text[], writes json,
  counter_changes json, spent_in_all json, spent_by_each text, snapshot_texts text[], keep_froms bigint[],
  past_texts text[], new_pasts boolean[], shared_digests text[], shared text[]
) RETURNS json ${ENTRY} AS $$
DECLARE
  at bigint := now_ms();
  flushed text := flush_on_commit();
  all_texts text[] := texts; -- A local copy is unpacked once, not at each use.
  keys bigint[];
  places integer[];
  others integer[];
  changes write_change[];
  doubtful integer[];
  doubted integer;
  counted counter_change[];
  counting integer[];
  names text[];
  spent spending[];
  moved integer;
  results json := '{}';
BEGIN
  IF writes IS NOT NULL THEN PERFORM check_home(synchronous); END IF;
  IF shared IS NOT NULL THEN PERFORM add_shared(shared_digests, shared); END IF;
  IF counter_changes IS NOT NULL THEN
    SELECT array_agg(c), array_agg(DISTINCT c.place), array_agg(DISTINCT c.counter) INTO counted, counting, names
    FROM json_populate_recordset(NULL::counter_change, counter_changes) AS c;
  END IF;
  WITH locked AS MATERIALIZED (
    SELECT place, (
      SELECT CASE WHEN a.release IS NULL AND a.new_digest IS NOT NULL AND keep_froms[a.place] IS NULL
                       AND ${isPlain("a.epoch", "a.seq", "a.digest")}
             THEN key END
      FROM runs WHERE id = a.id FOR NO KEY UPDATE) AS plain
    FROM (SELECT * FROM unnest(ids, epochs, seqs, digests, new_digests, releases) WITH ORDINALITY
                     AS given(id, epoch, seq, digest, new_digest, release, place) ORDER BY id COLLATE "C") AS a)
  SELECT array_agg(plain), array_agg(place), array_agg(place) FILTER (WHERE plain IS NULL)
  INTO keys, places, others FROM locked;

  IF writes IS NOT NULL THEN
    changes := ARRAY(SELECT c FROM json_populate_recordset(NULL::write_change, writes) AS c);
    changes := lock_records(changes, coalesce(others || counting, '{}'));
  END IF;
  -- An append stays plain if its claims hold, nothing else in the batch touches its records, and its counters have room.
  IF changes <> '{}' THEN
    doubtful := ARRAY(
      SELECT c.place FROM unnest(changes) AS c
      WHERE c.place <> ALL (coalesce(others, '{}')) AND (c.shared OR c.kind = 'claim'
        AND (SELECT claim_holds(r, c) FROM identities r WHERE r.identity = c.identity) IS NOT TRUE));
  END IF;
  IF names IS NOT NULL THEN
    PERFORM lock_counters(names, at);
    IF NOT fit_in_any_order(counted) THEN doubtful := doubtful || counting; END IF;
  END IF;
  FOREACH doubted IN ARRAY coalesce(doubtful, '{}') LOOP
    CONTINUE WHEN doubted = ANY (others);
    keys[array_position(places, doubted)] := NULL;
    others := others || doubted;
  END LOOP;
  IF changes <> '{}' THEN
    PERFORM change_records(ARRAY(SELECT c FROM unnest(changes) AS c WHERE c.place <> ALL (coalesce(others, '{}'))), at);
  END IF;
  IF names IS NOT NULL THEN
    PERFORM add_amounts(ARRAY(SELECT c FROM unnest(counted) AS c WHERE c.place <> ALL (coalesce(others, '{}'))));
  END IF;

  WITH added AS (
    INSERT INTO commits SELECT plain, seqs[place] + 1, all_texts[place] FROM unnest(keys, places) AS k(plain, place)
    WHERE plain IS NOT NULL)
  UPDATE runs SET
    head_seq = head_seq + 1, head_digest = new_digests[places[array_position(keys, key)]], updated_at = at,
    recoveries = CASE WHEN recoveries > 0 AND progresses[places[array_position(keys, key)]] THEN 0 ELSE recoveries END
  WHERE key = ANY (keys);
  GET DIAGNOSTICS moved = ROW_COUNT;
  -- What each append spent is parsed only if one of them may yet be refused.
  IF spent_in_all IS NOT NULL AND others IS NULL THEN PERFORM add_usage(spending_in(spent_in_all));
  ELSIF spent_in_all IS NOT NULL THEN
    spent := spending_in(spent_by_each::json);
    PERFORM add_usage_of(spent, ARRAY(SELECT place FROM unnest(keys, places) AS k(plain, place) WHERE plain IS NOT NULL));
  END IF;
  IF others IS NOT NULL THEN
    SELECT json_object_agg(n, commit_one(
      (ids[n], epochs[n], seqs[n], digests[n], new_digests[n], inbox_reads[n], guardeds[n], progresses[n], releases[n]),
      all_texts[n], ARRAY(SELECT c FROM unnest(changes) AS c WHERE c.place = n),
      ARRAY(SELECT c FROM unnest(counted) AS c WHERE c.place = n), ARRAY(SELECT s FROM unnest(spent) AS s WHERE s.place = n),
      (snapshot_texts[n], keep_froms[n], past_texts[n], new_pasts[n]), at))
    INTO results FROM (SELECT unnest(others) AS n ORDER BY 1) AS in_order;
    IF changes <> '{}' THEN PERFORM drop_unmade(changes); END IF;
  END IF;
  IF names IS NOT NULL THEN PERFORM drop_unused(names), sweep_permits(at); END IF;
  RETURN json_build_object('now', at, 'plain', moved, 'others', results);
END $$;
`;
