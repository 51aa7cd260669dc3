-- What a server has outside its databases. It runs on PostgreSQL 13 to 17, so columns that some
-- versions lack are read through JSON.
SELECT CASE WHEN has_table_privilege('pg_authid', 'SELECT') THEN 'pg_authid' ELSE 'pg_roles' END AS roles \gset

-- The server's settings that change what a query means. One that this session overrides is not known.
RESET search_path;
SELECT coalesce(pg_catalog.json_object_agg(pg_catalog.lower(name), setting), '{}') AS behaviour
FROM pg_catalog.pg_settings
WHERE name IN ('array_nulls', 'bytea_output', 'DateStyle', 'default_text_search_config', 'default_transaction_isolation',
    'extra_float_digits', 'IntervalStyle', 'lc_monetary', 'lc_numeric', 'lc_time', 'search_path',
    'standard_conforming_strings', 'TimeZone', 'transform_null_equals', 'xmlbinary', 'xmloption')
  AND source NOT IN ('client', 'database', 'user', 'database user') \gset
SET search_path = pg_catalog;
SET datestyle = ISO;

SELECT json_build_object(
  'roles', ARRAY(
    SELECT json_build_object(
      'name', rolname, 'superuser', rolsuper, 'inherit', rolinherit, 'create_role', rolcreaterole,
      'create_database', rolcreatedb, 'login', rolcanlogin, 'replication', rolreplication,
      'bypass_row_security', rolbypassrls, 'connection_limit', rolconnlimit, 'valid_until', rolvaliduntil::text,
      'password', nullif(rolpassword, '********'), 'comment', shobj_description(oid, 'pg_authid'))
    FROM :roles WHERE rolname !~ '^pg_' ORDER BY rolname),
  'memberships', ARRAY(
    SELECT json_build_object(
      'role', pg_get_userbyid(roleid), 'member', pg_get_userbyid(member), 'admin', bool_or(admin_option),
      'inherit', bool_or((to_json(m)->>'inherit_option')::bool), 'set', bool_or((to_json(m)->>'set_option')::bool))
    FROM pg_auth_members m WHERE pg_get_userbyid(member) !~ '^pg_' GROUP BY roleid, member ORDER BY roleid, member),
  'databases', ARRAY(
    SELECT json_build_object(
      'name', datname, 'owner', pg_get_userbyid(datdba), 'encoding', pg_encoding_to_char(encoding),
      'collate', datcollate, 'ctype', datctype, 'provider', coalesce(to_json(d)->>'datlocprovider', 'c'),
      'locale', coalesce(to_json(d)->>'datlocale', to_json(d)->>'daticulocale'), 'icu_rules', to_json(d)->'daticurules',
      'is_template', datistemplate, 'connection_limit', datconnlimit, 'comment', shobj_description(oid, 'pg_database'),
      'grants', ARRAY(
        SELECT json_build_object('to', (SELECT rolname FROM pg_roles WHERE oid = grantee),
          'privilege', privilege_type, 'grantable', is_grantable)
        FROM aclexplode(coalesce(datacl, acldefault('d', datdba)))),
      'bytes', CASE WHEN datallowconn AND datconnlimit <> -2 AND has_database_privilege(oid, 'CONNECT')
        THEN pg_database_size(oid) END)
    FROM pg_database d WHERE datname <> 'template0' ORDER BY datname),
  'settings', ARRAY(
    SELECT json_build_object(
      'database', (SELECT datname FROM pg_database WHERE oid = setdatabase),
      'role', (SELECT rolname FROM pg_roles WHERE oid = setrole),
      'name', split_part(entry, '=', 1), 'value', substr(entry, strpos(entry, '=') + 1))
    FROM pg_db_role_setting, unnest(setconfig) entry),
  'behaviour', :'behaviour'::json
);
