-- What an import must know of the source's server, beyond its catalog.
RESET ALL;
SELECT json_build_object(
  'version', current_setting('server_version_num')::int / 10000,
  'user', session_user,
  'is_superuser', current_setting('is_superuser')::bool,
  'prepared_transactions', (SELECT count(*) FROM pg_prepared_xacts),
  'logical_slots', ARRAY(SELECT slot_name FROM pg_replication_slots WHERE slot_type = 'logical'),
  'tablespaces', ARRAY(SELECT spcname FROM pg_tablespace WHERE spcname !~ '^pg_'),
  'clients', ARRAY(
    SELECT DISTINCT jsonb_build_object('role', usename, 'address', host(client_addr)) FROM pg_stat_activity
    WHERE backend_type = 'client backend' AND application_name <> current_setting('application_name')),
  'parameters', (
    SELECT coalesce(json_object_agg(lower(name), current_setting(name)), '{}') FROM pg_settings
    WHERE source IN ('configuration file', 'command line'))
);
