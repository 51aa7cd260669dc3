/*
 * The backend's change from one client to the next. The client's first request may be right behind
 * the command, so any error ends the backend: half a change must serve nobody.
 */
#include "devral.h"

#include "commands/event_trigger.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/guc.h"

static void
explain(void *unused pg_attribute_unused())
{
	errcontext("moving the session to another backend");
}

/* The gate drops whatever came before the report, which was the last client's. */
static void
begin(StringInfo command)
{
	gate_report(REPORT_HANDOVER, "", 0);
	gate_nonce = pq_getmsgint64(command);
	ExitOnAnyError = true;
	if (IsTransactionOrTransactionBlock())
		ereport(FATAL, errmsg("the backend's last client has left a transaction open"));
	SetCurrentStatementStartTimestamp();
	refusal_order(0, false);
	transaction_forget_report();
	pins_change_hands();
}

static void
announce_parameters(void)
{
	struct config_generic *setting;
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
	{
		guc_free(setting->last_reported);
		setting->last_reported = NULL;
	}
	BeginReportingGUCOptions();
}

/* A part of the command, which starts with its length. */
static StringInfoData
part(StringInfo command)
{
	const int	length = pq_getmsgint(command, 4);
	StringInfoData bytes;

	initReadOnlyStringInfo(&bytes, unconstify(char *, pq_getmsgbytes(command, length)), length);
	return bytes;
}

/* Brings the backend to the state of a session that has been on another. */
void
handover_adopt(StringInfo command)
{
	ErrorContextCallback context = {error_context_stack, explain, NULL};
	StringInfoData bytes;
	uint64		first_allowed;

	begin(command);
	error_context_stack = &context;
	gate_is_muted = errand_is_running = true;
	bytes = part(command);
	shelf_adopt(&bytes);
	bytes = part(command);
	settings_adopt(&bytes);
	bytes = part(command);
	sequences_adopt(&bytes);
	ReportChangedGUCOptions();
	transaction_adopt(command);
	gate_is_muted = errand_is_running = false;
	first_allowed = pq_getmsgint64(command);
	refusal_order(first_allowed, pq_getmsgbyte(command));
	if (pq_getmsgbyte(command))
		announce_parameters();
	error_context_stack = context.previous;
	ExitOnAnyError = false;
	gate_request = 1;
	gate_start_answer();
}

/* Leaves the backend as if it had just been started for a new client. A Sync follows. */
void
handover_log_in(StringInfo command)
{
	StringInfoData nothing;

	begin(command);
	gate_request = 0;
	initReadOnlyStringInfo(&nothing, NULL, 0);
	shelf_put_away();
	sequences_adopt(&nothing);
	errand_is_running = true;
	StartTransactionCommand();
	settings_start_afresh();
	login_repeat(command);
	CommitTransactionCommand();
	errand_is_running = false;
	announce_parameters();
	EventTriggerOnLogin();
	ExitOnAnyError = false;
}
