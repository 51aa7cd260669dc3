/*
 * Gives the backend exactly one session's prepared statements, under their own names. Those of the
 * last session go on a shelf with their plans, for whoever next brings the same definition.
 *
 * The gate names a definition by its hash, sends it once, and says when to clear the shelf.
 */
#include "devral.h"

#include "commands/prepare.h"
#include "libpq/pqformat.h"
#include "utils/memutils.h"

#define HASH_SIZE 16

typedef struct Shelved
{
	char		hash[HASH_SIZE];
	StringInfoData definition;
	/* NULL while it is in use, or before it has been made. */
	CachedPlanSource *source;
	bool		from_sql;
	/* It has a literal such as 'today', which is read when the statement is analysed. */
	bool		is_dated;
} Shelved;

typedef struct Lent
{
	const char *name;
	Shelved    *from;
} Lent;

/* The name of a lent statement's memory context. It tells that from one which has taken its name. */
static const char borrowed[] = "CachedPlanSource (devral)";

static MemoryContext shelf_memory;
static HTAB *shelf;

/* The list of names and hashes that is in force, unless the session has changed its statements. */
static StringInfoData list;
static bool is_listed;
static Lent *lent;
static int	lent_count;

void
shelf_saw_change(void)
{
	is_listed = false;
}

/* PostgreSQL drops the plan of each statement that it forgets, so it is given a stand-in. */
void
shelf_put_away(void)
{
	static CachedPlanSource stand_in = {.is_oneshot = true};

	for (const Lent *each = lent; each < lent + lent_count; each++)
	{
		PreparedStatement *statement = FetchPreparedStatement(each->name, false);

		if (!statement || statement->plansource->context->name != borrowed || each->from->source)
			continue;
		each->from->source = statement->plansource;
		statement->plansource = &stand_in;
	}
	DropAllPreparedStatements();
	lent_count = 0;
	is_listed = false;
}

static void
clear_shelf(void)
{
	HASHCTL		layout = {.keysize = HASH_SIZE, .entrysize = sizeof(Shelved)};
	MemoryContext caller;

	if (shelf)
	{
		const Shelved *each;
		HASH_SEQ_STATUS scan;

		hash_seq_init(&scan, shelf);
		while ((each = hash_seq_search(&scan)))
			if (each->source)
				DropCachedPlan(each->source);
		MemoryContextDelete(shelf_memory);
	}
	layout.hcxt = shelf_memory = AllocSetContextCreate(TopMemoryContext, "devral shelf", ALLOCSET_DEFAULT_SIZES);
	shelf = hash_create("devral shelf", 64, &layout, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	caller = MemoryContextSwitchTo(shelf_memory);
	initStringInfo(&list);
	lent = palloc(0);
	MemoryContextSwitchTo(caller);
}

static void
take_definition(StringInfo statements)
{
	Shelved    *entry = hash_search(shelf, pq_getmsgbytes(statements, HASH_SIZE), HASH_ENTER, NULL);
	const int	length = pq_getmsgint(statements, 4);
	char	   *bytes = MemoryContextAlloc(shelf_memory, length);

	pq_copymsgbytes(statements, bytes, length);
	initReadOnlyStringInfo(&entry->definition, bytes, length);
	entry->source = NULL;
}

static bool
is_dated(const char *text)
{
	return strcasestr(text, "'now") || strcasestr(text, "'today") ||
		strcasestr(text, "'tomorrow") || strcasestr(text, "'yesterday");
}

static CachedPlanSource *
take_down(Shelved *entry)
{
	CachedPlanSource *source = entry->source;
	StringInfoData definition = entry->definition;

	if (source && entry->is_dated)
		DropCachedPlan(source);
	else if (source)
	{
		/* It is about to be saved again. */
		dlist_delete(&source->node);
		source->is_saved = false;
		return source;
	}
	source = definition_read(&definition, &entry->from_sql);
	source->context->name = borrowed;
	entry->is_dated = is_dated(source->query_string);
	return source;
}

static void
lend(const char *name, Shelved *entry)
{
	CachedPlanSource *source = take_down(entry);
	CachedPlan *plan = source->gplan;

	/* Saving a statement would drop its plan. */
	entry->source = NULL;
	source->gplan = NULL;
	StorePreparedStatement(name, source, entry->from_sql);
	source->gplan = plan;
	lent[lent_count++] = (Lent) {name, entry};
	is_listed = is_listed && !entry->is_dated;
}

/* Takes whether to clear the shelf, the definitions that it lacks, and then the session's list. */
void
shelf_adopt(StringInfo statements)
{
	const bool	clears = pq_getmsgbyte(statements);
	int			length;

	if (clears || !shelf)
	{
		shelf_put_away();
		clear_shelf();
	}
	for (int count = pq_getmsgint(statements, 4); count > 0; count--)
		take_definition(statements);
	length = statements->len - statements->cursor;
	if (is_listed && length == list.len && memcmp(statements->data + statements->cursor, list.data, length) == 0)
		return;
	shelf_put_away();
	resetStringInfo(&list);
	appendBinaryStringInfo(&list, statements->data + statements->cursor, length);
	lent = repalloc(lent, length / HASH_SIZE * sizeof(Lent));
	is_listed = true;
	while (list.cursor < list.len)
	{
		const char *name = pq_getmsgrawstring(&list);
		Shelved    *entry = hash_search(shelf, pq_getmsgbytes(&list, HASH_SIZE), HASH_FIND, NULL);

		if (!entry)
			ereport(ERROR, errmsg("the gate has not sent the prepared statement \"%s\"", name));
		lend(name, entry);
	}
}
