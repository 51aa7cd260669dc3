/*
 * The module's entry, and PostgreSQL's hooks. Without a gate's handshake, all that they do is to
 * shield the wait for the standbys, and to lower the priority of clients.
 */
#include "devral.h"

#include <sys/resource.h>

#include "access/parallel.h"
#include "catalog/objectaccess.h"
#include "executor/executor.h"
#include "libpq/auth.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "replication/walsender.h"
#include "storage/ipc.h"
#include "tcop/tcopprot.h"
#include "tcop/utility.h"
#include "utils/fmgroids.h"

PG_MODULE_MAGIC;

#define CLIENT_NICENESS 5

static ClientAuthentication_hook_type next_authentication;
static post_parse_analyze_hook_type next_analyse;
static ExecutorStart_hook_type next_executor_start;
static ExecutorEnd_hook_type next_executor_end;
static ProcessUtility_hook_type next_utility;
static object_access_hook_type next_object_access;

static bool
is_reporting(void)
{
	return gate_listens && !errand_is_running && !proc_exit_inprogress;
}

/*
 * Clients' work must not starve the heartbeat, replication or the start of a backend, which share
 * its container's processor time. What that container gets of the machine stays the same.
 */
static void
give_way(void)
{
	setpriority(PRIO_PROCESS, 0, CLIENT_NICENESS);
}

static void
on_authentication(Port *port, int status)
{
	if (next_authentication)
		next_authentication(port, status);
	if (status != STATUS_OK)
		return;
	if (port->raddr.addr.ss_family != AF_UNIX && !am_walsender)
		give_way();
	gate_shake_hands(port);
}

static void
on_analyse(ParseState *state, Query *query, JumbleState *jumble)
{
	if (next_analyse)
		next_analyse(state, query, jumble);
	if (!is_reporting())
		return;
	settings_saw_analysis();
	/* A simple query has no parameters to look up, and needs no shape. */
	if (state->p_paramref_hook)
		statements_analysed(query);
}

static void
on_executor_start(QueryDesc *query, int flags)
{
	if (is_reporting())
		refusal_check();
	(next_executor_start ? next_executor_start : standard_ExecutorStart) (query, flags);
}

static void
on_executor_end(QueryDesc *query)
{
	/* Only the client's own statement shares its text. A trigger's or a cursor's has a copy. */
	if (is_reporting() && query->sourceText == debug_query_string && query->plannedstmt->canSetTag)
	{
		static const CommandTag tags[] = {
			[CMD_SELECT] = CMDTAG_SELECT,
			[CMD_UPDATE] = CMDTAG_UPDATE,
			[CMD_INSERT] = CMDTAG_INSERT,
			[CMD_DELETE] = CMDTAG_DELETE,
			[CMD_MERGE] = CMDTAG_MERGE,
		};
		QueryCompletion completion = {tags[query->operation], query->estate->es_total_processed};

		/* PostgreSQL commits after such a statement only if it is the last of its string. */
		marker_saw_end(&completion, true);
	}
	(next_executor_end ? next_executor_end : standard_ExecutorEnd) (query);
}

static void
before_utility(const Node *statement)
{
	refusal_check_utility(statement);
	transaction_saw_utility(statement);
	pins_saw_utility(statement);
	if (IsA(statement, VariableSetStmt) || IsA(statement, DiscardStmt))
		settings_touched();
	if (IsA(statement, NotifyStmt))
		marker_saw_notify();
}

static bool
finishes_two_phase(const Node *statement)
{
	const TransactionStmt *control = (const TransactionStmt *) statement;

	return IsA(statement, TransactionStmt) &&
		(control->kind == TRANS_STMT_COMMIT_PREPARED || control->kind == TRANS_STMT_ROLLBACK_PREPARED);
}

/* Whether a commit straight after this statement of the client's would leave nothing to do. */
static bool
ends_request(const PlannedStmt *planned, const char *text)
{
	Node	   *statement = planned->utilityStmt;

	/* A new transaction follows, of which the gate would know nothing. */
	if (IsA(statement, TransactionStmt) && castNode(TransactionStmt, statement)->chain)
		return false;
	return planned->stmt_len <= 0 || statements_none_in(text + planned->stmt_location + planned->stmt_len);
}

static void
on_utility(PlannedStmt *planned, const char *text, bool read_only, ProcessUtilityContext context,
		   ParamListInfo parameters, QueryEnvironment *environment, DestReceiver *receiver,
		   QueryCompletion *completion)
{
	const bool	reporting = is_reporting();
	Node	   *statement = planned->utilityStmt;

	/* All this is read first, since a rollback can free the statement. */
	const bool	names_statements = reporting && statements_are_changed_by(statement);
	const bool	discards_sequences = reporting && IsA(statement, DiscardStmt) &&
		(castNode(DiscardStmt, statement)->target == DISCARD_ALL || castNode(DiscardStmt, statement)->target == DISCARD_SEQUENCES);
	const bool	is_answered = reporting && context == PROCESS_UTILITY_TOPLEVEL && planned->canSetTag && completion;
	const bool	is_last = is_answered && ends_request(planned, text);
	const QueryCompletion usual = {is_answered ? CreateCommandTag(statement) : CMDTAG_UNKNOWN, 0};

	if (reporting)
		before_utility(statement);
	/* Anywhere else it fails, perhaps in a subtransaction, whose end would not lower the shield. */
	if (finishes_two_phase(statement) && context == PROCESS_UTILITY_TOPLEVEL && !IsTransactionBlock())
	{
		shield_raise();
		if (reporting)
			marker_two_phase();
	}
	marker_utility_depth++;
	PG_TRY();
	{
		(next_utility ? next_utility : standard_ProcessUtility)
			(planned, text, read_only, context, parameters, environment, receiver, completion);
	}
	PG_FINALLY();
	{
		marker_utility_depth--;
	}
	PG_END_TRY();
	if (names_statements)
		statements_report_change(planned->utilityStmt);
	if (discards_sequences)
		sequences_saw_discard();
	if (is_answered)
		marker_saw_end(completion->commandTag == CMDTAG_UNKNOWN ? &usual : completion, is_last);
}

static void
on_object_access(ObjectAccessType access, Oid class, Oid object, int part, void *argument)
{
	if (next_object_access)
		next_object_access(access, class, object, part, argument);
	if (access != OAT_FUNCTION_EXECUTE || !is_reporting())
		return;
	refusal_check();
	if (object == F_SET_CONFIG)
		settings_touched();
	else if (object == F_PG_NOTIFY)
		marker_saw_notify();
	else if (object == F_CURRVAL || object == F_LASTVAL)
		sequences_saw_read();
	else
		pins_saw_function(object);
}

static void
on_transaction(XactEvent event, void *unused pg_attribute_unused())
{
	const bool	before = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
	const bool	after = event == XACT_EVENT_COMMIT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_ABORT;

	/* A parallel worker commits once as it starts. */
	if (before && IsParallelWorker())
		give_way();
	if (before && is_reporting())
	{
		refusal_check_commit();
		pins_before_commit();
	}
	if (before && GetTopTransactionIdIfAny() != InvalidTransactionId)
		shield_raise();
	if (is_reporting())
		marker_on_transaction(event);
	if (after)
	{
		/* A cancel that outlived the commit would report it as failed. A procedure still has work to stop. */
		shield_lower(event != XACT_EVENT_ABORT && marker_utility_depth == 0);
		transaction_ended();
	}
}

void
_PG_init(void)
{
	if (!process_shared_preload_libraries_in_progress)
		ereport(ERROR, errmsg("the devral module must be in shared_preload_libraries"));
	gate_read_settings();
	next_authentication = ClientAuthentication_hook;
	ClientAuthentication_hook = on_authentication;
	next_analyse = post_parse_analyze_hook;
	post_parse_analyze_hook = on_analyse;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = on_executor_start;
	next_executor_end = ExecutorEnd_hook;
	ExecutorEnd_hook = on_executor_end;
	next_utility = ProcessUtility_hook;
	ProcessUtility_hook = on_utility;
	next_object_access = object_access_hook;
	object_access_hook = on_object_access;
	RegisterXactCallback(on_transaction, NULL);
}
