-- A line of JSON for each table, and one for the large objects: a name, a count and a checksum.
-- psql's variable `own` is a condition for users' schemas. Values are written alike on every server.
SET bytea_output = hex;
SET datestyle = ISO;
SET extra_float_digits = 3;
SET intervalstyle = postgres;
SET lc_monetary = 'C';
SET timezone = UTC;
SET jit = off;

-- The store computes generated columns anew, and a later version may stem a word differently.
SELECT format(
  'SELECT json_build_array(%1$L::text, count(*), sum(hashtextextended(ROW(%2$s)::text COLLATE "C", 0))::text) FROM ONLY %1$s',
  format('%I.%I', nspname, relname),
  (SELECT string_agg(quote_ident(attname), ', ' ORDER BY attname) FROM pg_attribute
    WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped AND attgenerated = ''))
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
WHERE :own AND relkind = 'r'
  AND NOT EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid AND deptype = 'e')
\gexec

SELECT json_build_array('large objects', count(*),
  sum(hashtextextended(oid || md5(lo_get(oid, 0, 256 << 20)) COLLATE "C", 0))::text)
FROM pg_largeobject_metadata;
