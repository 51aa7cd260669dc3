-- What an import must know of one database. psql's variable `own` is a condition for users' schemas.
WITH relations AS (
  SELECT c.oid, relkind, relpersistence, format('%I.%I', nspname, relname) AS name
  FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
  WHERE :own AND relkind IN ('r', 'S')
    AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
), large AS (
  SELECT name, pg_table_size(r.oid) AS bytes, string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS columns,
    -- These have the same binary form in every version and on every server.
    bool_and(atttypid = ANY ('{bool, int2, int4, int8, float4, float8, numeric, text, varchar, bpchar, bytea, date, time,
      timestamp, timestamptz, uuid, inet, json, jsonb, int4[], int8[], text[]}'::regtype[]::oid[])) AS is_portable
  FROM relations r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
  WHERE relkind = 'r' AND pg_table_size(r.oid) > 8 << 20 AND getdatabaseencoding() = 'UTF8'
  GROUP BY name, r.oid ORDER BY bytes DESC LIMIT 200
)
SELECT json_build_object(
  'extensions', ARRAY(SELECT extname FROM pg_extension ORDER BY 1),
  'sorts_by_bytes', 'a'::text > 'B',
  'unlogged', ARRAY(SELECT name FROM relations WHERE relkind = 'r' AND relpersistence = 'u' ORDER BY 1),
  'unreadable', ARRAY(SELECT name FROM relations WHERE NOT has_table_privilege(oid, 'SELECT') OR row_security_active(oid) ORDER BY 1),
  'subscriptions', ARRAY(
    SELECT subname FROM pg_subscription WHERE subdbid = (SELECT oid FROM pg_database WHERE datname = current_database())),
  'large_tables', ARRAY(SELECT to_json(large) FROM large)
);
