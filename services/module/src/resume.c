/*
 * The commands with which a gate brings a session to a new backend. The last of them closes the
 * way for any more, before the client has a word.
 *
 * It can order statements to fail. PostgreSQL itself then keeps the protocol and the transaction's
 * state right, whatever the client has sent, and the gate needs to parse no SQL.
 */
#include "devral.h"

#include "catalog/pg_type.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "varatt.h"

bool		resume_takes_commands;

/* The client's first request, and the first one after those that may not be run again. */
static uint64 first_request;
static uint64 first_allowed;

/* The open transaction stands in for one that was lost, and must not commit. */
static bool will_be_lost;
static bool is_lost;

/* A command is `SET devral.gate TO DEFAULT`, bound to one bytea, which no view of activity shows. */
bool
resume_obey(const Node *statement, ParamListInfo parameters)
{
	const VariableSetStmt *set = (const VariableSetStmt *) statement;
	StringInfoData command;
	bytea	   *bytes;

	if (!resume_takes_commands || gate_request == 0 || !IsA(statement, VariableSetStmt) ||
		!set->name || strcmp(set->name, GATE_PARAMETER) != 0 || !parameters || parameters->numParams != 1 ||
		parameters->paramFetch || parameters->params[0].ptype != BYTEAOID || parameters->params[0].isnull)
		return false;
	bytes = DatumGetByteaPP(parameters->params[0].value);
	initStringInfo(&command);
	appendBinaryStringInfo(&command, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
	switch (pq_getmsgbyte(&command))
	{
		case 'l':
			{
				const uint64 nonce = pq_getmsgint64(&command);
				const uint64 request = pq_getmsgint64(&command);

				lookup_report(nonce, request, pq_getmsgint64(&command));
				break;
			}
		case 's':
			settings_restore(&command);
			break;
		case 'r':
			resume_takes_commands = false;
			first_request = pq_getmsgint64(&command);
			first_allowed = pq_getmsgint64(&command);
			will_be_lost = pq_getmsgbyte(&command);
			break;
		default:
			ereport(ERROR, errcode(ERRCODE_PROTOCOL_VIOLATION), errmsg("the gate's command is unknown"));
	}
	return true;
}

/* Call when a new request's number has come. */
void
resume_at_ready(void)
{
	if (gate_request == first_request)
		is_lost = will_be_lost;
}

static void
fail(void)
{
	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("the transaction did not commit, because the store's primary changed"),
			errhint("Roll back, and run it again."));
}

void
resume_check(void)
{
	if (is_lost || (gate_request >= first_request && gate_request < first_allowed))
		fail();
}

void
resume_check_utility(const Node *statement)
{
	if (!IsA(statement, TransactionStmt))
	{
		resume_check();
		return;
	}
	switch (((const TransactionStmt *) statement)->kind)
	{
		case TRANS_STMT_ROLLBACK:
			is_lost = false;
			break;
		case TRANS_STMT_COMMIT:
		case TRANS_STMT_PREPARE:
			/* It fails as a commit does, which ends the transaction. After an error it is a rollback. */
			is_lost = is_lost && !IsAbortedTransactionBlockState();
			break;
		case TRANS_STMT_BEGIN:
		case TRANS_STMT_START:
			if (is_lost)
				fail();
			break;
		default:
			resume_check();
	}
}

void
resume_check_commit(void)
{
	if (!is_lost)
		return;
	is_lost = false;
	fail();
}
