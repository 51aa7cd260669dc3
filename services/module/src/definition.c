/*
 * A prepared statement's definition: its text, and the types that it takes and gives.
 *
 * What is made from one is a statement whose plan has been invalidated. So that reads no catalog,
 * takes no lock and cannot fail. PostgreSQL analyses it at its first use, and if a table has changed
 * meanwhile, gives the error that it would have given on the first backend.
 */
#include "devral.h"

#include "libpq/pqformat.h"
#include "nodes/makefuncs.h"
#include "parser/analyze.h"
#include "parser/parser.h"
#include "tcop/utility.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#define NO_ROWS PG_UINT16_MAX

static void
write_columns(StringInfo definition, TupleDesc columns)
{
	pq_sendint16(definition, columns ? columns->natts : NO_ROWS);
	if (!columns)
		return;
	pq_sendint32(definition, columns->tdtypeid);
	for (int index = 0; index < columns->natts; index++)
	{
		const FormData_pg_attribute *column = TupleDescAttr(columns, index);

		appendBinaryStringInfo(definition, NameStr(column->attname), strlen(NameStr(column->attname)) + 1);
		pq_sendint32(definition, column->atttypid);
		pq_sendint32(definition, column->atttypmod);
		pq_sendint32(definition, column->attcollation);
		pq_sendint16(definition, column->attlen);
		pq_sendbyte(definition, column->attbyval);
		pq_sendbyte(definition, column->attalign);
		pq_sendbyte(definition, column->attstorage);
	}
}

static TupleDesc
read_columns(StringInfo definition)
{
	const int	count = pq_getmsgint(definition, 2);
	TupleDesc	columns;

	if (count == NO_ROWS)
		return NULL;
	columns = CreateTemplateTupleDesc(count);
	columns->tdtypeid = pq_getmsgint(definition, 4);
	for (int index = 0; index < count; index++)
	{
		Form_pg_attribute column = TupleDescAttr(columns, index);

		memset(column, 0, ATTRIBUTE_FIXED_PART_SIZE);
		column->attnum = index + 1;
		column->attcacheoff = -1;
		column->attislocal = true;
		namestrcpy(&column->attname, pq_getmsgrawstring(definition));
		column->atttypid = pq_getmsgint(definition, 4);
		column->atttypmod = pq_getmsgint(definition, 4);
		column->attcollation = pq_getmsgint(definition, 4);
		column->attlen = pq_getmsgint(definition, 2);
		column->attbyval = pq_getmsgbyte(definition);
		column->attalign = pq_getmsgbyte(definition);
		column->attstorage = pq_getmsgbyte(definition);
	}
	return columns;
}

void
definition_write(StringInfo definition, const CachedPlanSource *source, bool from_sql)
{
	pq_sendbyte(definition, from_sql);
	pq_sendbyte(definition, standard_conforming_strings);
	pq_sendint32(definition, source->raw_parse_tree ? source->raw_parse_tree->stmt_location : 0);
	appendBinaryStringInfo(definition, source->query_string, strlen(source->query_string) + 1);
	pq_sendint32(definition, source->num_params);
	for (int index = 0; index < source->num_params; index++)
		pq_sendint32(definition, source->param_types[index]);
	write_columns(definition, source->resultDesc);
}

/* NULL for an empty statement. The text of one from SQL is the whole string that had its PREPARE. */
static RawStmt *
parse(const char *text, bool conforms, int location, bool from_sql)
{
	const bool	own_conforms = standard_conforming_strings;
	const int	own_quote = backslash_quote;
	RawStmt    *found = NULL;
	List	   *all;
	ListCell   *cell;

	standard_conforming_strings = conforms;
	backslash_quote = BACKSLASH_QUOTE_ON;
	all = raw_parser(text, RAW_PARSE_DEFAULT);
	standard_conforming_strings = own_conforms;
	backslash_quote = own_quote;
	foreach(cell, all)
		if (lfirst_node(RawStmt, cell)->stmt_location == location)
			found = lfirst(cell);
	if (!from_sql)
		return found;
	if (!found || !IsA(found->stmt, PrepareStmt))
		ereport(ERROR, errmsg("a prepared statement's text has no PREPARE"));
	found->stmt = castNode(PrepareStmt, found->stmt)->query;
	return found;
}

/* PostgreSQL never analyses such a statement again, and there is nothing to look up in it. */
static List *
plain_query(const RawStmt *statement)
{
	Query	   *query = makeNode(Query);

	query->commandType = CMD_UTILITY;
	query->querySource = QSRC_ORIGINAL;
	query->canSetTag = true;
	query->utilityStmt = copyObject(statement->stmt);
	query->stmt_location = statement->stmt_location;
	query->stmt_len = statement->stmt_len;
	return list_make1(query);
}

CachedPlanSource *
definition_read(StringInfo definition, bool *from_sql)
{
	MemoryContext caller = CurrentMemoryContext;
	CachedPlanSource *source;
	RawStmt    *statement;
	const char *text;
	bool		conforms;
	int			location;

	*from_sql = pq_getmsgbyte(definition);
	conforms = pq_getmsgbyte(definition);
	location = pq_getmsgint(definition, 4);
	text = pq_getmsgrawstring(definition);
	statement = parse(text, conforms, location, *from_sql);
	source = CreateCachedPlan(statement, text, statement ? CreateCommandTag(statement->stmt) : CMDTAG_UNKNOWN);
	MemoryContextSwitchTo(source->context);
	source->num_params = pq_getmsgint(definition, 4);
	source->param_types = palloc(source->num_params * sizeof(Oid));
	for (int index = 0; index < source->num_params; index++)
		source->param_types[index] = pq_getmsgint(definition, 4);
	source->resultDesc = read_columns(definition);
	source->cursor_options = CURSOR_OPT_PARALLEL_OK;
	source->fixed_result = source->is_complete = true;
	source->is_valid = !statement || !stmt_requires_parse_analysis(statement);
	if (statement && source->is_valid)
		source->query_list = plain_query(statement);
	MemoryContextSwitchTo(caller);
	return source;
}
