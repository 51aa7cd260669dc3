/*
 * Reports the open transaction's mode, and whether it has only begun: it has no snapshot, lock,
 * savepoint or setting of its own, so an equal BEGIN elsewhere can take its place.
 */
#include "devral.h"

#include "libpq/pqformat.h"
#include "utils/snapmgr.h"

static bool has_worked;
static uint8 reported[4] = {UINT8_MAX};

void
transaction_saw_utility(const Node *statement)
{
	const TransactionStmt *control = (const TransactionStmt *) statement;
	const VariableSetStmt *set = (const VariableSetStmt *) statement;
	const bool	begins = IsA(statement, TransactionStmt) &&
		(control->kind == TRANS_STMT_BEGIN || control->kind == TRANS_STMT_START);
	const bool	sets_mode = IsA(statement, VariableSetStmt) && set->kind == VAR_SET_MULTI &&
		strcmp(set->name, "TRANSACTION") == 0;

	has_worked |= !begins && !sets_mode;
}

void
transaction_ended(void)
{
	has_worked = false;
}

/* Call at a ReadyForQuery in a transaction that has not failed. */
void
transaction_report(void)
{
	const uint8 mode[] = {!has_worked && !FirstSnapshotSet, XactIsoLevel, XactReadOnly, XactDeferrable};

	if (memcmp(mode, reported, sizeof mode) == 0)
		return;
	memcpy(reported, mode, sizeof mode);
	gate_report(REPORT_MODE, mode, sizeof mode);
}

void
transaction_forget_report(void)
{
	reported[0] = UINT8_MAX;
}

/* Takes a ReadyForQuery's status and a mode, and opens a transaction to match. */
void
transaction_adopt(StringInfo command)
{
	const int	status = pq_getmsgbyte(command);
	const char *mode = pq_getmsgbytes(command, 3);

	if (status == 'I')
		return;
	StartTransactionCommand();
	BeginTransactionBlock();
	XactIsoLevel = mode[0];
	XactReadOnly = mode[1];
	XactDeferrable = mode[2];
	CommitTransactionCommand();
	if (status == 'E')
		AbortCurrentTransaction();
}
