import { ENTRY } from "./common.ts";

const COLUMNS = ["runs", "model_calls", "tool_calls", "tokens", "nano_usd", "priced"];
const each = (sql: (column: string) => string): string => COLUMNS.map(sql).join(", ");
const SAME_KEY = "month = s.month AND tenant = s.tenant AND day = s.day AND agent = s.agent AND model = s.model";
const ADD_TO_FREE = `UPDATE usage SET ${each((column) => `${column} = ${column} + s.${column}`)}
  WHERE ${SAME_KEY} AND slot = (SELECT slot FROM usage WHERE ${SAME_KEY} LIMIT 1 FOR NO KEY UPDATE SKIP LOCKED);
  CONTINUE WHEN FOUND;`;

/**
 * Nothing waits for a row of usage. A transaction adds to a row of its key that nobody holds, or else makes one. So a key
 * has as many rows as transactions have ever met on it at once.
 */
export const USAGE = `
CREATE OR REPLACE FUNCTION add_usage(spent spending[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE s spending;
BEGIN
  FOREACH s IN ARRAY spent LOOP
    IF current_setting('transaction_isolation') = 'read committed' THEN ${ADD_TO_FREE}
    ELSE
      -- A row that has changed since the snapshot is as good as held. The transaction may be the caller's own.
      BEGIN ${ADD_TO_FREE}
      EXCEPTION WHEN serialization_failure THEN NULL;
      END;
    END IF;
    INSERT INTO usage (month, tenant, day, agent, model, ${COLUMNS.join(", ")})
    VALUES (s.month, s.tenant, s.day, s.agent, s.model, ${each((column) => `s.${column}`)});
  END LOOP;
END $$;

CREATE OR REPLACE FUNCTION spending_in(given json) RETURNS spending[] LANGUAGE plpgsql STABLE AS $$
BEGIN
  RETURN ARRAY(SELECT s FROM json_populate_recordset(NULL::spending, given) AS s);
END $$;

-- For a batch: what the appends or runs at these places spent, with one change for each key.
CREATE OR REPLACE FUNCTION add_usage_of(spent spending[], places integer[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
  PERFORM add_usage(ARRAY(
    SELECT (0, month, tenant, day, agent, model, ${each((column) => `sum(${column})`)})::spending
    FROM unnest(spent) WHERE place = ANY (places) GROUP BY month, tenant, day, agent, model));
END $$;

-- Gives a JSON array for each dimension, and then for each figure. That costs far less than one for each group.
CREATE OR REPLACE FUNCTION read_usage(
  dimensions text[], of_tenant text, first_day integer, last_day integer, first_month integer, last_month integer
) RETURNS text STABLE ${ENTRY} SET enable_seqscan = on SET work_mem = '64MB' SET extra_float_digits = 1 AS $$
DECLARE
  grouped text;
  listed text;
  months integer[] := ARRAY(SELECT generate_series(
    greatest(first_month, (SELECT min(month) FROM usage)), least(last_month, (SELECT coalesce(max(month), -1) FROM usage))));
  answer text;
BEGIN
  SELECT string_agg(quote_ident(name), ', '), string_agg(format('to_json(array_agg(%I)),', name), '')
  INTO grouped, listed FROM unnest(dimensions) AS name;
  EXECUTE format($query$
    SELECT '[' || concat_ws(',', %s ${each((column) => `'[' || array_to_string(array_agg(${column}), ',') || ']'`)}) || ']'
    FROM (SELECT %s ${each((column) => `sum(${column}) AS ${column}`)} FROM usage
          WHERE month = ANY ($1) AND day BETWEEN $2 AND $3 AND ($4 IS NULL OR tenant = $4)
          GROUP BY %s HAVING count(*) > 0 %s) AS groups$query$,
    listed, grouped || ',', coalesce(grouped, '()'), 'ORDER BY ' || grouped)
  INTO answer USING months, first_day, last_day, of_tenant;
  RETURN answer;
END $$;
`;
