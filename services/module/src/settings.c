/*
 * Reports the settings that the session has made, and puts them in force on another backend. The
 * gate keeps the report without reading it.
 */
#include "devral.h"

#include "libpq/pqformat.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/memutils.h"

/* Something may have been set since the last report. A login trigger can be the first to. */
static bool touched = true;

/* A commit since then has kept a new value. */
static bool changed;

static StringInfoData reported;
static int	reported_count;

void
settings_touched(void)
{
	touched = true;
}

/* Those that cannot be reset belong to one transaction, or are the random seed. */
static bool
is_carried(const struct config_generic *setting)
{
	return !(setting->flags & GUC_NO_RESET) && setting->context != PGC_INTERNAL;
}

/* Whether the commit under way keeps a new value. */
bool
settings_will_change(void)
{
	struct config_generic **all;
	int			count;

	if (!touched || changed)
		return changed;
	all = get_guc_variables(&count);
	for (int index = 0; index < count; index++)
		for (const GucStack *level = all[index]->stack; level; level = level->prev)
		{
			const bool	stays = level->state == GUC_SET || level->state == GUC_SET_LOCAL;

			changed |= stays && is_carried(all[index]);
		}
	if (find_option("seed", false, false, ERROR)->source == PGC_S_SESSION)
		pins_add(PIN_HIDDEN_STATE);
	pfree(all);
	/* SET LOCAL leaves nothing behind, unless its name is new. */
	touched = changed || count != reported_count;
	return changed;
}

static void
append_text(StringInfo report, const char *text)
{
	appendBinaryStringInfo(report, text, strlen(text) + 1);
}

static void
append_setting(StringInfo report, struct config_generic *setting)
{
	const bool	is_set = setting->source == PGC_S_SESSION;

	/* A name that was set and then reset reads as empty, where an unknown one is an error. */
	if (!is_carried(setting) || !(is_set || (setting->flags & GUC_CUSTOM_PLACEHOLDER)))
		return;
	append_text(report, setting->name);
	pq_sendbyte(report, is_set);
	if (!is_set)
		return;
	pq_sendbyte(report, setting->scontext);
	pq_sendint32(report, setting->srole);
	if (setting->vartype == PGC_REAL)
		append_text(report, psprintf("%.17g", *((struct config_real *) setting)->variable));
	else
		append_text(report, ShowGUCOption(setting, false));
}

/* Call outside any transaction. */
void
settings_report(void)
{
	struct config_generic *user;
	struct config_generic *role;
	struct config_generic **all;
	StringInfoData report;

	if (!touched)
		return;
	touched = changed = false;
	user = find_option("session_authorization", false, false, ERROR);
	role = find_option("role", false, false, ERROR);
	all = get_guc_variables(&reported_count);
	initStringInfo(&report);
	for (int index = 0; index < reported_count; index++)
		if (all[index] != user && all[index] != role)
			append_setting(&report, all[index]);
	/* Last, as they take privileges away. */
	append_setting(&report, user);
	append_setting(&report, role);
	if (report.len > REPORT_LIMIT)
		pins_add(PIN_TOO_LARGE);
	else if (report.len != reported.len || (report.len > 0 && memcmp(report.data, reported.data, report.len) != 0))
	{
		MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

		if (!reported.data)
			initStringInfo(&reported);
		MemoryContextSwitchTo(caller);
		resetStringInfo(&reported);
		appendBinaryStringInfo(&reported, report.data, report.len);
		gate_report(REPORT_SETTINGS, report.data, report.len);
	}
	pfree(report.data);
	pfree(all);
}

/* Each is set with the privileges that it was first set with, as by a SECURITY DEFINER function. */
void
settings_restore(StringInfo report)
{
	touched = true;
	while (report->cursor < report->len)
	{
		const char *name = pq_getmsgrawstring(report);
		GucContext	context;
		Oid			role;

		if (!pq_getmsgbyte(report))
		{
			/* Looking for a name with a dot makes it known. */
			find_option(name, true, true, DEBUG1);
			continue;
		}
		context = pq_getmsgbyte(report);
		role = pq_getmsgint(report, 4);
		set_config_option_ext(name, pq_getmsgrawstring(report), context, PGC_S_SESSION, role,
							  GUC_ACTION_SET, true, ERROR, false);
	}
}
