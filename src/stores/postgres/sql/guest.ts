import { ENTRY } from "./common.ts";

/** Starting a run in a caller's transaction, which may stay open for long and goes on after we have left it. */
export const GUEST: string = `
-- As steady_state, but it changes no setting and keeps no row locked. A restore that is noticed later marks the run too.
CREATE OR REPLACE FUNCTION guest_state() RETURNS jsonb LANGUAGE plpgsql AS $$
BEGIN
  LOCK TABLE runs IN ROW EXCLUSIVE MODE;
  IF current_setting('transaction_isolation') <> 'read committed' THEN
    BEGIN
      PERFORM FROM store FOR SHARE;
      -- Undoing the block gives the row's lock back.
      RAISE no_data_found;
    EXCEPTION WHEN no_data_found THEN NULL;
    END;
  END IF;
  RETURN (SELECT state FROM store);
END $$;

CREATE OR REPLACE FUNCTION guest_is_under(keyring text) RETURNS boolean ${ENTRY} AS $$
BEGIN
  RETURN guest_state() #>> '{keyring,id}' IS NOT DISTINCT FROM keyring;
END $$;

-- Which store the transaction reaches, and whether that has these shared texts.
CREATE OR REPLACE FUNCTION guest_finds(digests text[]) RETURNS json ${ENTRY} AS $$
BEGIN
  RETURN json_build_object('id', (SELECT state ->> 'id' FROM store), 'shared', NOT EXISTS (
    SELECT FROM unnest(digests) AS wanted WHERE NOT EXISTS (SELECT FROM shared_texts WHERE digest = wanted COLLATE "C")));
END $$;

CREATE OR REPLACE FUNCTION hint_at_commit() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
BEGIN
  PERFORM hint(NEW.id);
  RETURN NULL;
END $$;
`;

/**
 * Part of schema 2. The count of hints is not transactional, so a watcher that polls it would look too early, and not
 * again. Only a run that is added in a caller's transaction has `lined_at` from the first.
 */
export const GUEST_TRIGGER = `
CREATE CONSTRAINT TRIGGER hint_at_commit AFTER INSERT ON runs DEFERRABLE INITIALLY DEFERRED
  FOR EACH ROW WHEN (NEW.lined_at IS NOT NULL) EXECUTE FUNCTION hint_at_commit();
`;
