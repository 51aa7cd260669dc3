/*
 * Reports the session's prepared statements: a named one's definition, and the unnamed one's shape,
 * which is a hash of the types that it takes and gives. A driver decodes rows by the types that it
 * was first told, so a statement that is made again must keep them.
 */
#include "devral.h"

#include "commands/prepare.h"
#include "common/hashfn.h"
#include "common/keywords.h"
#include "libpq/pqformat.h"
#include "nodes/nodeFuncs.h"
#include "parser/scanner.h"
#include "port/pg_bswap.h"
#include "tcop/tcopprot.h"

/* Of the last statement that was analysed. An empty one never is. */
static uint32 shape;

/* What the gate has said of the next Parse: its name, or that it is the gate's own. */
static char next_name[NAMEDATALEN];
static bool next_is_repeated;
static uint32 next_shape;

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

void
statements_expect_name(const char *name)
{
	strlcpy(next_name, name, sizeof next_name);
}

void
statements_expect_shape(uint32 expected)
{
	next_is_repeated = true;
	next_shape = expected;
}

void
statements_expect_nothing(void)
{
	next_name[0] = '\0';
	next_is_repeated = false;
}

/* One that is too large is reported with no definition. */
static void
report_prepared(const char *name)
{
	const PreparedStatement *statement = FetchPreparedStatement(name, true);
	StringInfoData report;

	shelf_saw_change();
	initStringInfo(&report);
	pq_sendstring(&report, statement->stmt_name);
	appendBinaryStringInfo(&report, statement->stmt_name, strlen(statement->stmt_name) + 1);
	if (strlen(statement->plansource->query_string) <= REPORT_LIMIT)
		definition_write(&report, statement->plansource, statement->from_sql);
	gate_report_buffer(REPORT_PREPARED, &report);
}

/* Call just before ParseComplete. False if the client does not wait for that. */
bool
statements_parsed(void)
{
	const uint32 found = statements_none_in(debug_query_string) ? 0 : shape;
	const uint32 sent = pg_hton32(found);
	const bool	is_repeated = next_is_repeated;

	if (is_repeated && found != next_shape)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED), errmsg("cached plan must not change result type"));
	if (next_name[0])
		report_prepared(next_name);
	else if (!is_repeated)
		gate_report(REPORT_SHAPE, &sent, sizeof sent);
	statements_expect_nothing();
	return !is_repeated;
}

/* With no name, all are dropped. */
static void
report_deallocated(const char *name)
{
	StringInfoData report;

	shelf_saw_change();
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
statements_report_change(const Node *statement)
{
	if (IsA(statement, PrepareStmt))
		report_prepared(((const PrepareStmt *) statement)->name);
	else if (IsA(statement, DeallocateStmt))
		report_deallocated(((const DeallocateStmt *) statement)->name);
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
