import { ENTRY } from "./common.ts";

/** The heads of the runs in `$1`. `prefix` names the schema, for a store of schema 1, which lacks the function. */
export const selectHeads = (prefix = ""): string => `
  SELECT coalesce(json_agg(json_build_object(
    'id', id, 'seq', head_seq, 'status', status,
    'lease', CASE WHEN lease_until IS NULL THEN 'none' WHEN lease_until > ${prefix}now_ms() THEN 'live' ELSE 'lapsed' END,
    'unread', inbox_posted - inbox_read, 'quarantined', quarantine IS NOT NULL, 'sealed', sealed)), '[]')::text AS text
  FROM ${prefix}runs WHERE id = ANY ($1) AND status IS NOT NULL`;

export const HEADS = `
CREATE OR REPLACE FUNCTION read_heads(text[]) RETURNS text STABLE ${ENTRY} AS $$
BEGIN
  RETURN (${selectHeads()});
END $$;
`;
