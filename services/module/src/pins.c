/*
 * Reports the state that no other backend can be given. A pin is reported before any output that
 * could show the state, and is lifted only when the session is idle.
 */
#include "devral.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_class.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "executor/spi.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/pgstat_internal.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

/* The pins that only a query can list, in the order of its columns. */
static const Pin listed[] = {PIN_LISTEN, PIN_TEMPORARY_OBJECT, PIN_HELD_CURSOR};
static const char listing[] =
	"SELECT EXISTS (SELECT FROM pg_catalog.pg_listening_channels()),"
	" EXISTS (SELECT FROM pg_catalog.pg_depend"
	"  WHERE refclassid OPERATOR(pg_catalog.=) 'pg_catalog.pg_namespace'::pg_catalog.regclass::pg_catalog.oid"
	"  AND refobjid OPERATOR(pg_catalog.=) pg_catalog.pg_my_temp_schema()),"
	" EXISTS (SELECT FROM pg_catalog.pg_cursor() WHERE is_holdable)";

#define LISTED_PINS (PIN_LISTEN | PIN_TEMPORARY_OBJECT | PIN_HELD_CURSOR)

static uint8 pins;

/* Since the last idle report: a statement that adds a listed pin, and any that could change one. */
static bool saw_addition;
static bool saw_utility;
static bool must_list;

static void
pins_set(uint8 now)
{
	if (now == pins)
		return;
	pins = now;
	gate_report(REPORT_PINS, &pins, sizeof pins);
}

void
pins_add(int more)
{
	pins_set(pins | more);
}

void
pins_saw_utility(const Node *statement)
{
	const VariableSetStmt *set = (const VariableSetStmt *) statement;

	/* No rollback undoes it. */
	if (IsA(statement, VariableSetStmt) && set->name && pg_strcasecmp(set->name, "seed") == 0)
		pins_add(PIN_HIDDEN_STATE);
	if (IsA(statement, TransactionStmt) || IsA(statement, VariableSetStmt))
		return;
	saw_utility = true;
	saw_addition |= IsA(statement, ListenStmt) ||
		(IsA(statement, DeclareCursorStmt) && (((const DeclareCursorStmt *) statement)->options & CURSOR_OPT_HOLD));
	if (IsA(statement, LoadStmt))
		pins_add(PIN_HIDDEN_STATE);
}

/* Its library was not installed with PostgreSQL or an extension, so it is as unknown as one from LOAD. */
static bool
is_homemade(HeapTuple function)
{
	const char *library = TextDatumGetCString(SysCacheGetAttrNotNull(PROCOID, function, Anum_pg_proc_probin));

	return is_absolute_path(library);
}

/* A function from an extension, or from the user. */
static void
saw_added_function(Oid function)
{
	HeapTuple	row = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	const FormData_pg_proc *form;

	if (!HeapTupleIsValid(row))
		return;
	form = (Form_pg_proc) GETSTRUCT(row);
	if (form->prolang == ClanguageId)
	{
		if (strncmp(NameStr(form->proname), "dblink_connect", strlen("dblink_connect")) == 0 ||
			(form->provolatile == PROVOLATILE_VOLATILE && is_homemade(row)))
			pins_add(PIN_HIDDEN_STATE);
		else if (strcmp(NameStr(form->proname), "set_limit") == 0)
			settings_touched();
	}
	/* Every interpreter but PL/pgSQL, which initdb installs, has global variables. */
	else if (form->prolang >= FirstNormalObjectId)
		pins_add(PIN_HIDDEN_STATE);
	ReleaseSysCache(row);
}

void
pins_saw_function(Oid function)
{
	switch (function)
	{
		case F_PG_ADVISORY_LOCK_INT8:
		case F_PG_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_TRY_ADVISORY_LOCK_INT8:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT8:
		case F_PG_ADVISORY_LOCK_INT4_INT4:
		case F_PG_ADVISORY_LOCK_SHARED_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_INT4_INT4:
		case F_PG_TRY_ADVISORY_LOCK_SHARED_INT4_INT4:
			pins_add(PIN_ADVISORY_LOCK);
			break;
		case F_SETSEED:
		case F_PG_BACKUP_START:
		case F_PG_REPLICATION_ORIGIN_SESSION_SETUP:
			pins_add(PIN_HIDDEN_STATE);
			break;
		default:
			if (function >= FirstNormalObjectId)
				saw_added_function(function);
	}
}

/* The statistics list every table that the transaction wrote, by whatever way. */
static bool
wrote_unlogged_table(void)
{
	if (GetTopTransactionIdIfAny() == InvalidTransactionId)
		return false;
	if (!pgstat_track_counts)
		return true;
	for (const PgStat_TableXactStatus *table = pgstat_get_xact_stack_level(1)->first; table; table = table->next)
	{
		HeapTuple	row = SearchSysCache1(RELOID, ObjectIdGetDatum(table->parent->id));
		bool		unlogged;

		if (!HeapTupleIsValid(row))
			continue;
		unlogged = ((Form_pg_class) GETSTRUCT(row))->relpersistence == RELPERSISTENCE_UNLOGGED;
		ReleaseSysCache(row);
		if (unlogged)
			return true;
	}
	return false;
}

void
pins_before_commit(void)
{
	const bool	uses_temporary = MyXactFlags & XACT_FLAGS_ACCESSEDTEMPNAMESPACE;

	must_list |= saw_addition || (saw_utility && (uses_temporary || (pins & LISTED_PINS)));
	if (settings_will_change() || must_list)
		pins_add(PIN_UNREPORTED);
	if (wrote_unlogged_table())
		pins_add(PIN_UNLOGGED_WRITE);
}

static bool
holds_advisory_lock(void)
{
	bool		holds = false;

	for (int partition = 0; partition < NUM_LOCK_PARTITIONS && !holds; partition++)
	{
		dlist_iter	each;

		LWLockAcquire(LockHashPartitionLockByIndex(partition), LW_SHARED);
		dlist_foreach(each, &MyProc->myProcLocks[partition])
		{
			const PROCLOCK *held = dlist_container(PROCLOCK, procLink, each.cur);

			holds |= held->tag.myLock->tag.locktag_type == LOCKTAG_ADVISORY && held->holdMask != 0;
		}
		LWLockRelease(LockHashPartitionLockByIndex(partition));
	}
	return holds;
}

static void
list_pins(void)
{
	int			found = 0;

	SPI_connect();
	PushActiveSnapshot(GetTransactionSnapshot());
	SPI_execute(listing, true, 1);
	for (size_t column = 0; column < lengthof(listed); column++)
	{
		bool		is_null;

		if (DatumGetBool(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, column + 1, &is_null)))
			found |= listed[column];
	}
	PopActiveSnapshot();
	SPI_finish();
	pins_set((pins & ~LISTED_PINS) | found);
}

/* A backend keeps its temporary schema and the size of its buffers, so it is of use to no other client. */
static void
report_wear(void)
{
	static bool is_reported;
	Oid			schema;
	Oid			toast_schema;

	GetTempNamespaceState(&schema, &toast_schema);
	if (is_reported || !OidIsValid(schema))
		return;
	is_reported = true;
	gate_report(REPORT_WORN, "", 0);
}

/* Call outside any transaction. Inside one, an open cursor can still take a lock with no word. */
void
pins_review(void)
{
	if ((pins & PIN_ADVISORY_LOCK) && !holds_advisory_lock())
		pins_set(pins & ~PIN_ADVISORY_LOCK);
	saw_addition = saw_utility = false;
	if (must_list)
	{
		/* If the query fails, PostgreSQL comes here again, and the session stays pinned. */
		must_list = false;
		pins_add(LISTED_PINS);
		errand_run(list_pins);
	}
	pins_set(pins & ~PIN_UNREPORTED);
	if (gate_shares)
		report_wear();
}

/* The gate remembers an unlogged write. Any other pin is one that a login trigger has left. */
void
pins_change_hands(void)
{
	pins &= ~PIN_UNLOGGED_WRITE;
	if (pins)
		gate_report(REPORT_PINS, &pins, sizeof pins);
}
