/*
 * What PostgreSQL does at a login, for a backend that has had one as the same role in the same
 * database. The gate has checked the password. Whatever is amiss or unusual ends the backend, and
 * the gate then starts a new one, which gives the client PostgreSQL's own answer.
 */
#include "devral.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_authid.h"
#include "catalog/pg_database.h"
#include "catalog/pg_db_role_setting.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/timestamp.h"

static void
require(bool condition)
{
	if (!condition)
		ereport(FATAL, errcode(ERRCODE_ADMIN_SHUTDOWN), errmsg("the next client's login needs a new backend"));
}

static void
check_role(void)
{
	HeapTuple	row = SearchSysCache1(AUTHOID, ObjectIdGetDatum(GetAuthenticatedUserId()));
	const FormData_pg_authid *role;
	bool		never_expires;
	Datum		expiry;

	require(HeapTupleIsValid(row));
	role = (Form_pg_authid) GETSTRUCT(row);
	expiry = SysCacheGetAttr(AUTHOID, row, Anum_pg_authid_rolvaliduntil, &never_expires);
	require(strcmp(NameStr(role->rolname), MyProcPort->user_name) == 0);
	require(role->rolcanlogin && role->rolconnlimit != 0 && role->rolsuper == current_role_is_superuser);
	require(never_expires || DatumGetTimestampTz(expiry) >= GetCurrentTimestamp());
	ReleaseSysCache(row);
}

static void
check_database(void)
{
	HeapTuple	row = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	const FormData_pg_database *database;

	require(HeapTupleIsValid(row));
	database = (Form_pg_database) GETSTRUCT(row);
	require(database->datallowconn && database->datconnlimit != 0);
	require(object_aclcheck(DatabaseRelationId, MyDatabaseId, GetUserId(), ACL_CONNECT) == ACLCHECK_OK);
	MyDatabaseHasLoginEventTriggers = database->dathasloginevt;
	ReleaseSysCache(row);
}

static void
set_for_client(const char *name, const char *value)
{
	SetConfigOption(name, value, superuser_arg(GetAuthenticatedUserId()) ? PGC_SU_BACKEND : PGC_BACKEND, PGC_S_CLIENT);
}

/* Only -c and the long form. */
static void
apply_options(const char *options)
{
	char	  **words = palloc(sizeof(char *) * (strlen(options) / 2 + 2));
	int			count = 0;

	pg_split_opts(words, &count, options);
	for (int index = 0; index < count; index++)
	{
		const char *word = words[index];
		char	   *name;
		char	   *value;

		require(strncmp(word, "-c", 2) == 0 || (strncmp(word, "--", 2) == 0 && word[2]));
		require(word[2] || index + 1 < count);
		ParseLongOption(word[2] ? word + 2 : words[++index], &name, &value);
		require(value != NULL);
		set_for_client(name, value);
	}
}

/* In PostgreSQL's order, in which a parameter of its own overrides one in the options. */
static void
apply_parameters(StringInfo parameters)
{
	const int	start = parameters->cursor;
	const char *options = "";

	while (parameters->cursor < parameters->len)
	{
		const char *name = pq_getmsgrawstring(parameters);
		const char *value = pq_getmsgrawstring(parameters);

		options = strcmp(name, "options") == 0 ? value : options;
	}
	apply_options(options);
	for (parameters->cursor = start; parameters->cursor < parameters->len;)
	{
		const char *name = pq_getmsgrawstring(parameters);
		const char *value = pq_getmsgrawstring(parameters);

		if (strcmp(name, "user") != 0 && strcmp(name, "database") != 0 &&
			strcmp(name, "options") != 0 && strcmp(name, "replication") != 0)
			set_for_client(name, value);
	}
}

static void
apply_stored_settings(void)
{
	const Oid	role = GetSessionUserId();
	Relation	stored = table_open(DbRoleSettingRelationId, AccessShareLock);
	Snapshot	snapshot = RegisterSnapshot(GetCatalogSnapshot(DbRoleSettingRelationId));

	ApplySetting(snapshot, MyDatabaseId, role, stored, PGC_S_DATABASE_USER);
	ApplySetting(snapshot, InvalidOid, role, stored, PGC_S_USER);
	ApplySetting(snapshot, MyDatabaseId, InvalidOid, stored, PGC_S_DATABASE);
	ApplySetting(snapshot, InvalidOid, InvalidOid, stored, PGC_S_GLOBAL);
	UnregisterSnapshot(snapshot);
	table_close(stored, AccessShareLock);
}

/* Call in a transaction, with the last client's settings cleared. */
void
login_repeat(StringInfo parameters)
{
	check_role();
	check_database();
	apply_parameters(parameters);
	apply_stored_settings();
	require(defaults_suit_backend());
}
