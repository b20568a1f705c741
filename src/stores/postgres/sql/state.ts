import { SEALED_BY_MOVE } from "../../rows.ts";
import { ENTRY } from "./common.ts";

/** What the store knows of itself. */
export const STATE = `
-- A read-only store gives no "synchronous", and cannot notice a restore.
CREATE OR REPLACE FUNCTION read_state(synchronous boolean) RETURNS json ${ENTRY} AS $$
BEGIN
  IF synchronous IS NOT NULL THEN PERFORM check_home(synchronous); END IF;
  RETURN (SELECT json_build_object('now', now_ms(), 'state', state) FROM store);
END $$;

-- The state, which stays as it is until this transaction ends.
CREATE OR REPLACE FUNCTION steady_state(synchronous boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  PERFORM flush_on_commit(), check_home(synchronous);
  LOCK TABLE runs IN ROW EXCLUSIVE MODE;
  -- A snapshot from before the lock would hide a change. This fails then, and the statement is sent again.
  IF current_setting('transaction_isolation') <> 'read committed' THEN PERFORM FROM store FOR SHARE; END IF;
  RETURN (SELECT state FROM store);
END $$;

CREATE OR REPLACE FUNCTION state_to_change(synchronous boolean) RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  PERFORM flush_on_commit(), check_home(synchronous);
  LOCK TABLE runs IN EXCLUSIVE MODE;
  RETURN (SELECT state FROM store FOR UPDATE);
END $$;

CREATE OR REPLACE FUNCTION is_moving_in(state jsonb) RETURNS boolean LANGUAGE sql IMMUTABLE AS $$
  SELECT state #>> '{movedFrom,next}' IS NOT NULL
$$;

CREATE OR REPLACE FUNCTION change_state(
  synchronous boolean, at_version bigint, given jsonb, past json, contents json, if_empty boolean
)
RETURNS json ${ENTRY} AS $$
DECLARE
  known jsonb := state_to_change(synchronous);
  at bigint := now_ms();
  kind text := 'changed';
  taken text[] := '{}';
BEGIN
  IF (known ->> 'version')::bigint <> at_version THEN kind := 'stale';
  ELSIF if_empty AND EXISTS (SELECT FROM runs) THEN kind := 'refused';
  ELSIF given ? 'secret' AND (EXISTS (SELECT FROM identities) OR EXISTS (SELECT FROM writes)) THEN kind := 'refused';
  ELSE
    IF given ? 'secret' THEN
      UPDATE runs SET epoch = epoch + 1, lease_until = least(lease_until, at) WHERE lease_until IS NOT NULL;
    END IF;
    IF given ->> 'movedTo' IS NOT NULL AND known ->> 'movedTo' IS NULL THEN
      UPDATE runs SET epoch = epoch + 1, lease_until = NULL, wake_at = NULL, sealed = true, on_code = NULL,
                      released = '${SEALED_BY_MOVE}', undelivered = NULL
      WHERE NOT sealed AND (NOT has_ended(status) OR coalesce(lease_until, wake_at) IS NOT NULL OR undelivered IS NOT NULL);
    END IF;
    PERFORM add_past_writes(past, NULL);
    taken := add_contents(contents);
    IF given ? 'keyring' THEN given := given || '{"secret": ""}'; END IF;
    UPDATE store SET state = known || given || jsonb_build_object('version', at_version + 1) RETURNING state INTO known;
    IF given #> '{movedFrom,next}' = 'null' THEN PERFORM hint(NULL); END IF;
  END IF;
  RETURN json_build_object('now', at, 'state', known, 'kind', kind, 'taken', taken);
END $$;
`;
