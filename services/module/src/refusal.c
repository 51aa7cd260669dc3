/*
 * The failures that a gate orders as it brings a session to this backend. PostgreSQL itself then
 * keeps the protocol and the transaction's state right, whatever the client has sent, and the gate
 * needs to parse no SQL.
 */
#include "devral.h"

/* The first request after those that may not be run. */
static uint64 first_allowed;

/* The open transaction stands in for one that was lost, and must not commit. */
static bool is_lost;

void
refusal_order(uint64 first, bool lost)
{
	first_allowed = first;
	is_lost = lost;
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
refusal_check(void)
{
	if (is_lost || gate_request < first_allowed)
		fail();
}

void
refusal_check_utility(const Node *statement)
{
	if (!IsA(statement, TransactionStmt))
	{
		refusal_check();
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
			refusal_check();
	}
}

void
refusal_check_commit(void)
{
	if (!is_lost)
		return;
	is_lost = false;
	fail();
}
