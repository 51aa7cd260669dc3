/*
 * Reports the session's defaults and the settings that it has made, and puts them in force on
 * another backend. The gate keeps the report without reading it.
 */
#include "devral.h"

#include "common/hashfn.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "parser/parse_expr.h"
#include "pgtime.h"
#include "utils/array.h"
#include "utils/guc.h"
#include "utils/memutils.h"

/* One of a report's settings. With no value, only its name is known to the session. */
typedef struct Entry
{
	const char *name;
	const char *value;
	GucSource	source;
	GucContext	context;
	Oid			role;
} Entry;

/* The settings that decide what a statement's literals mean. */
typedef struct Reading
{
	const pg_tz *zone;
	int			styles[5];
} Reading;

/* Something may have been set since the last report. A login trigger can be the first to. */
static bool touched = true;

/* A commit since then has kept a new value. */
static bool changed;

static StringInfoData reported;
static long reported_count;

/* A cached plan may have been made under other settings than the reported ones. */
static bool plans_are_mixed;
static Reading reported_reading;

void
settings_touched(void)
{
	touched = true;
}

static Reading
reading(void)
{
	return (Reading) {session_timezone, {DateStyle, DateOrder, IntervalStyle, Array_nulls, Transform_null_equals}};
}

void
settings_saw_analysis(void)
{
	const Reading now = reading();

	plans_are_mixed |= now.zone != reported_reading.zone || memcmp(now.styles, reported_reading.styles, sizeof now.styles) != 0;
}

/* Those that cannot be reset belong to one transaction, or are the random seed. */
static bool
is_carried(const struct config_generic *setting)
{
	return !(setting->flags & GUC_NO_RESET) && !defaults_is_fixed(setting);
}

/* Whether the commit under way keeps a new value. */
bool
settings_will_change(void)
{
	const struct config_generic *setting;
	HASH_SEQ_STATUS scan;

	if (touched && find_option("seed", false, false, ERROR)->source == PGC_S_SESSION)
		pins_add(PIN_HIDDEN_STATE);
	if (!touched || changed)
		return changed;
	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
		for (const GucStack *level = setting->stack; level; level = level->prev)
			changed |= (level->state == GUC_SET || level->state == GUC_SET_LOCAL) && is_carried(setting);
	/* SET LOCAL leaves nothing behind, unless its name is new. */
	touched = changed || hash_get_num_entries(private_settings()) != reported_count;
	return changed;
}

static void
write_entry(StringInfo report, Entry entry)
{
	appendBinaryStringInfo(report, entry.name, strlen(entry.name) + 1);
	pq_sendbyte(report, entry.source);
	if (entry.source == PGC_S_DEFAULT)
		return;
	pq_sendbyte(report, entry.context);
	pq_sendint32(report, entry.role);
	appendBinaryStringInfo(report, entry.value, strlen(entry.value) + 1);
}

static Entry
read_entry(StringInfo report)
{
	Entry		entry = {.name = pq_getmsgrawstring(report)};

	entry.source = pq_getmsgbyte(report);
	if (entry.source == PGC_S_DEFAULT)
		return entry;
	entry.context = pq_getmsgbyte(report);
	entry.role = pq_getmsgint(report, 4);
	entry.value = pq_getmsgrawstring(report);
	return entry;
}

static void
write_setting(StringInfo report, struct config_generic *setting)
{
	if (defaults_has(setting))
		write_entry(report, (Entry) {setting->name, defaults_value(setting), setting->reset_source, setting->reset_scontext, setting->reset_srole});
	if (setting->source == PGC_S_SESSION)
	{
		const char *value = setting->vartype == PGC_REAL ?
			psprintf("%.17g", *((struct config_real *) setting)->variable) : ShowGUCOption(setting, false);

		write_entry(report, (Entry) {setting->name, value, PGC_S_SESSION, setting->scontext, setting->srole});
	}
	/* A name that was set and then reset reads as empty, where an unknown one is an error. */
	else if (!defaults_has(setting))
		write_entry(report, (Entry) {.name = setting->name, .source = PGC_S_DEFAULT});
}

static int
by_name(const ListCell *one, const ListCell *other)
{
	return strcmp(((const struct config_generic *) lfirst(one))->name, ((const struct config_generic *) lfirst(other))->name);
}

static bool
is_listed(const struct config_generic *setting)
{
	return is_carried(setting) &&
		(setting->source == PGC_S_SESSION || defaults_has(setting) || (setting->flags & GUC_CUSTOM_PLACEHOLDER));
}

static void
write_all(StringInfo report)
{
	struct config_generic *user = find_option("session_authorization", false, false, ERROR);
	struct config_generic *role = find_option("role", false, false, ERROR);
	struct config_generic *setting;
	HASH_SEQ_STATUS scan;
	List	   *listed = NIL;
	ListCell   *cell;

	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
		if (is_listed(setting) && setting != user && setting != role)
			listed = lappend(listed, setting);
	list_sort(listed, by_name);
	foreach(cell, listed)
		write_setting(report, lfirst(cell));
	/* A default role is the authenticated user's to take, and a new user resets the role. */
	if (defaults_has(role))
		write_entry(report, (Entry) {role->name, defaults_value(role), role->reset_source, role->reset_scontext, role->reset_srole});
	if (is_listed(user))
		write_setting(report, user);
	if (role->source == PGC_S_SESSION)
		write_entry(report, (Entry) {role->name, ShowGUCOption(role, false), PGC_S_SESSION, role->scontext, role->srole});
}

/* Of all in a report that can bear on a plan. */
static uint64
digest(StringInfoData report)
{
	uint64		sum = 0;

	for (report.cursor = 0; report.cursor < report.len;)
	{
		const int	start = report.cursor;

		if (strcmp(read_entry(&report).name, "application_name") != 0)
			sum = hash_bytes_extended((const unsigned char *) report.data + start, report.cursor - start, sum);
	}
	return sum;
}

static bool
is_reported(const StringInfoData *report)
{
	return reported.data && report->len == reported.len && memcmp(report->data, reported.data, report->len) == 0;
}

static void
keep(const StringInfoData *report)
{
	if (!reported.data)
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		initStringInfo(&reported);
		MemoryContextSwitchTo(caller);
	}
	plans_are_mixed |= digest(*report) != digest(reported);
	resetStringInfo(&reported);
	appendBinaryStringInfo(&reported, report->data, report->len);
	reported_reading = reading();
}

/* Call outside any transaction. */
void
settings_report(void)
{
	StringInfoData report;

	/* A function's SET clause can add a name, and a login is reported whatever its trigger did. */
	if (!touched && gate_request != 0 && hash_get_num_entries(private_settings()) == reported_count)
		return;
	touched = changed = false;
	reported_count = hash_get_num_entries(private_settings());
	initStringInfo(&report);
	write_all(&report);
	if (report.len > REPORT_LIMIT)
		pins_add(PIN_TOO_LARGE);
	else if (!is_reported(&report) || gate_request == 0)
	{
		keep(&report);
		gate_report(REPORT_SETTINGS, report.data, report.len);
	}
	pfree(report.data);
}

/* Each is set with the privileges that it was first set with, as by a SECURITY DEFINER function. */
static void
put_in_force(StringInfo report)
{
	MemoryContext caller = CurrentMemoryContext;

	StartTransactionCommand();
	defaults_clear_all();
	while (report->cursor < report->len)
	{
		const Entry entry = read_entry(report);

		/* A library that is loaded here may reject a name. PostgreSQL too drops such a one, at the load. */
		if (find_option(entry.name, true, true, DEBUG1) && entry.value)
			defaults_set(entry.name, entry.value, entry.context, entry.source, entry.role);
	}
	CommitTransactionCommand();
	MemoryContextSwitchTo(caller);
	keep(report);
	reported_count = hash_get_num_entries(private_settings());
}

/* No client gets a plan in which another's time zone, or any other setting, has been worked in. */
void
settings_adopt(StringInfo report)
{
	if (!is_reported(report))
		put_in_force(report);
	if (plans_are_mixed)
		ResetPlanCache();
	plans_are_mixed = false;
}

/* Call in a transaction, before a new login's defaults are set. */
void
settings_start_afresh(void)
{
	defaults_clear_all();
	ResetPlanCache();
	touched = true;
}
