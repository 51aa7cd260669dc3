/*
 * Reports the open transaction's mode, and whether it has only begun: it has no snapshot, lock,
 * savepoint or setting of its own, so an equal BEGIN elsewhere can take its place.
 */
#include "devral.h"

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
