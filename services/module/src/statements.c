/*
 * Reports what the gate cannot see of prepared statements: those that SQL makes and drops, and
 * each one's shape, which is a hash of the types that it takes and gives. A driver decodes rows by
 * the types that it was first told, so a statement that is prepared again must keep its shape.
 */
#include "devral.h"

#include "common/hashfn.h"
#include "common/keywords.h"
#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"
#include "parser/scanner.h"
#include "port/pg_bswap.h"
#include "tcop/tcopprot.h"

/* Of the last statement that was analysed. An empty one never is. */
static uint32 shape;

static bool
add_parameters(Node *node, void *unused)
{
	if (!node)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, add_parameters, unused, 0);
	if (IsA(node, Param) && castNode(Param, node)->paramkind == PARAM_EXTERN)
		shape = hash_combine(hash_combine(shape, castNode(Param, node)->paramid), castNode(Param, node)->paramtype);
	return expression_tree_walker(node, add_parameters, unused);
}

void
statements_analysed(Query *query)
{
	List	   *columns = query->commandType == CMD_SELECT ? query->targetList : query->returningList;
	ListCell   *cell;

	shape = 0;
	foreach(cell, columns)
	{
		const TargetEntry *column = lfirst(cell);

		if (column->resjunk)
			continue;
		shape = hash_combine(shape, exprType((const Node *) column->expr));
		if (column->resname)
			shape = hash_combine(shape, hash_bytes((const unsigned char *) column->resname, strlen(column->resname)));
	}
	if (query->utilityStmt && IsA(query->utilityStmt, CallStmt))
		add_parameters((Node *) castNode(CallStmt, query->utilityStmt)->funcexpr, NULL);
	else if (!query->utilityStmt)
		add_parameters((Node *) query, NULL);
}

/* Call just before ParseComplete. */
void
statements_report_shape(void)
{
	const uint32 sent = pg_hton32(statements_none_in(debug_query_string) ? 0 : shape);

	gate_report(REPORT_SHAPE, &sent, sizeof sent);
}

static void
report_prepared(const PrepareStmt *prepare, const char *text, size_t length)
{
	StringInfoData report;

	if (length > REPORT_LIMIT)
	{
		pins_add(PIN_TOO_LARGE);
		return;
	}
	initStringInfo(&report);
	pq_sendint32(&report, shape);
	pq_sendstring(&report, prepare->name);
	pq_sendtext(&report, text, length);
	gate_report_buffer(REPORT_PREPARED, &report);
}

/* With no name, all are dropped. */
static void
report_deallocated(const char *name)
{
	StringInfoData report;

	initStringInfo(&report);
	pq_sendstring(&report, name ? name : "");
	gate_report_buffer(REPORT_DEALLOCATED, &report);
}

bool
statements_are_changed_by(const Node *statement)
{
	return IsA(statement, PrepareStmt) || IsA(statement, DeallocateStmt) ||
		(IsA(statement, DiscardStmt) && ((const DiscardStmt *) statement)->target == DISCARD_ALL);
}

/* Call once such a statement has succeeded. No rollback undoes it. */
void
statements_report_change(const PlannedStmt *planned, const char *text)
{
	Node	   *statement = planned->utilityStmt;

	if (IsA(statement, PrepareStmt))
	{
		const char *own = text + Max(planned->stmt_location, 0);

		report_prepared(castNode(PrepareStmt, statement), own, planned->stmt_len > 0 ? (size_t) planned->stmt_len : strlen(own));
	}
	else if (IsA(statement, DeallocateStmt))
		report_deallocated(castNode(DeallocateStmt, statement)->name);
	else
		report_deallocated(NULL);
}

/* Whether the text is only semicolons, spaces and comments. */
bool
statements_none_in(const char *text)
{
	core_yy_extra_type extra;
	core_YYSTYPE value;
	YYLTYPE		location;
	core_yyscan_t scanner;
	int			token;

	text += strspn(text, "; \t\r\n\f\v");
	if (*text != '-' && *text != '/')
		return *text == '\0';
	scanner = scanner_init(text, &extra, &ScanKeywords, ScanKeywordTokens);
	do
		token = core_yylex(&value, &location, scanner);
	while (token == ';');
	scanner_finish(scanner);
	return token == 0;
}
