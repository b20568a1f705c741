import { PAGED } from "./common.ts";

/** What a journal is read from: its commits, its snapshots, its past and the shared texts. */
export const TEXTS = `
-- The run, then the text of its snapshot if it names one, then its commits. A STABLE function sees one moment throughout.
CREATE OR REPLACE FUNCTION load_page(run_id text, after bigint, bytes bigint, snapshot_by bigint)
RETURNS SETOF text ${PAGED} AS $$
DECLARE
  r runs;
  s snapshots;
  commit_text text;
BEGIN
  SELECT * INTO r FROM runs WHERE id = run_id;
  IF r.status IS NULL THEN
    RETURN NEXT CASE WHEN FOUND THEN '"deleted"' ELSE '"missing"' END;
    RETURN;
  END IF;
  IF snapshot_by IS NOT NULL THEN
    SELECT * INTO s FROM snapshots WHERE run = r.key AND seq <= least(snapshot_by, r.head_seq) ORDER BY seq DESC LIMIT 1;
  END IF;
  RETURN NEXT json_build_object('now', now_ms(), 'row', run_row(r), 'inbox', unread(r, r.inbox_read),
                                'inboxPosted', r.inbox_posted, 'inboxRead', r.inbox_read, 'snapshotSeq', s.seq)::text;
  IF s.seq IS NOT NULL THEN
    RETURN NEXT s.text;
    after := s.seq - 1;
  END IF;
  FOR commit_text IN SELECT text FROM commits WHERE run = r.key AND seq > after ORDER BY seq LOOP
    RETURN NEXT commit_text;
    bytes := bytes - octet_length(commit_text);
    EXIT WHEN bytes <= 0;
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION read_past(run_id text, after bigint, bytes bigint) RETURNS json ${PAGED} AS $$
DECLARE
  r runs;
  piece record;
  page json[] := '{}';
BEGIN
  SELECT * INTO r FROM runs WHERE id = run_id;
  FOR piece IN SELECT seq, text FROM pasts WHERE run = r.key AND seq > after AND seq <= r.head_seq ORDER BY seq LOOP
    page := array_append(page, to_json(piece));
    bytes := bytes - octet_length(piece.text);
    EXIT WHEN bytes <= 0;
  END LOOP;
  RETURN to_json(page);
END $$;

CREATE OR REPLACE FUNCTION add_snapshot(run_key bigint, at_seq bigint, s new_snapshot) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  DELETE FROM snapshots WHERE run = run_key AND seq < s.keep_from;
  INSERT INTO snapshots VALUES (run_key, at_seq, s.text) ON CONFLICT (run, seq) DO UPDATE SET text = excluded.text;
  DELETE FROM pasts WHERE run = run_key AND seq >= CASE WHEN s.new_past THEN 0 ELSE at_seq END;
  IF s.past IS NOT NULL THEN INSERT INTO pasts VALUES (run_key, at_seq, s.past); END IF;
END $$;

-- An insert waits for a rival's. So that none can deadlock, call this before locking any run.
CREATE OR REPLACE FUNCTION add_shared(digests text[], texts text[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
  given record;
BEGIN
  LOCK TABLE runs IN ROW EXCLUSIVE MODE;
  FOR given IN SELECT * FROM unnest(digests, texts) AS t(digest, text) ORDER BY digest COLLATE "C" LOOP
    INSERT INTO shared_texts VALUES (given.digest, given.text) ON CONFLICT DO NOTHING;
    -- ON CONFLICT DO UPDATE would lock an intact row too, and so make all new runs of a revision take turns.
    UPDATE shared_texts SET text = given.text WHERE digest = given.digest COLLATE "C" AND text <> given.text;
  END LOOP;
END $$;
`;
