// Each Store method is one call of one function. So it costs one round trip, its plans are cached even behind
// a pooler, and a worker that freezes can never be holding a lock.
// Whatever waits for several runs' locks takes them in the order of their ids, so batches cannot deadlock.

/** For the functions that the store calls. A plan made while a table was small must still suit a million rows. */
export const ENTRY = `LANGUAGE plpgsql SET search_path FROM CURRENT SET lock_timeout = '10s'
  SET plan_cache_mode = force_generic_plan SET enable_seqscan = off SET jit = off`;

/** For those that read a page. It must walk its index and stop: a plan that sorts would read the whole run first. */
export const PAGED: string = `STABLE ${ENTRY} SET enable_bitmapscan = off SET enable_sort = off`;

export const COMMON = `
CREATE OR REPLACE FUNCTION now_ms() RETURNS bigint LANGUAGE sql AS $$
  SELECT floor(date_part('epoch', clock_timestamp()) * 1000)::bigint
$$;

-- Refuses a write once another store's schema has been renamed to this name, since its functions still use its old one.
-- IMMUTABLE, so that it runs only when a statement is planned. Renaming a schema drops every plan.
CREATE OR REPLACE FUNCTION made_as(name text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  IF current_schema() = name THEN RETURN true; END IF;
  RAISE invalid_schema_name USING MESSAGE = 'another schema was renamed to it';
END $$;

-- Makes this transaction's commit wait for its flush, whatever the server's default. Only remote_apply is stronger.
CREATE OR REPLACE FUNCTION flush_on_commit() RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN current_setting('synchronous_commit') NOT IN ('on', 'remote_apply')
              THEN set_config('synchronous_commit', 'on', true) END
$$;

-- Transactions that notify commit one at a time, so a plain append never does.
CREATE OR REPLACE FUNCTION hint(run_id text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM nextval('hints'), pg_notify(current_schema(), CASE WHEN octet_length(run_id) < 8000 THEN run_id END);
END $$;

CREATE OR REPLACE FUNCTION run_row(r runs) RETURNS json LANGUAGE sql STABLE AS $$
  SELECT json_build_object(
    'id', r.id, 'agent', r.agent, 'parent', r.parent, 'labels', r.labels, 'status', r.status,
    'head', json_build_object('seq', r.head_seq, 'digest', r.head_digest),
    'epoch', r.epoch, 'leaseUntil', r.lease_until, 'wakeAt', r.wake_at, 'recoveries', r.recoveries,
    'quarantine', r.quarantine, 'sealed', r.sealed, 'mark', r.mark, 'delivered', r.delivered,
    'createdAt', r.created_at, 'updatedAt', r.updated_at)
$$;

CREATE OR REPLACE FUNCTION unread(r runs, after bigint) RETURNS json LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF r.inbox_posted <= after THEN RETURN '[]'; END IF;
  RETURN (SELECT coalesce(json_agg(json_build_object('n', n, 'keyHash', fingerprint, 'body', body) ORDER BY n), '[]')
          FROM inbox WHERE run = r.key AND n > after AND body IS NOT NULL);
END $$;

CREATE OR REPLACE FUNCTION has_ended(status text) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT status IN ('completed', 'failed', 'cancelled')
$$;
`;
