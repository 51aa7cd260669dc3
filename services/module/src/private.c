/*
 * Two of PostgreSQL's hash tables that no header names. Only through them can a setting's name be
 * made unknown again, and a session's currval be read.
 *
 * A hash table has a memory context of its own, whose identifier is the table's name. That name is
 * stored right behind the table's header.
 */
#include "devral.h"

#include "utils/memutils.h"

static size_t
header_size(void)
{
	static size_t size;

	if (size == 0)
	{
		HASHCTL		layout = {.keysize = sizeof(int), .entrysize = sizeof(int)};
		HTAB	   *sample = hash_create("devral sample", 1, &layout, HASH_ELEM | HASH_BLOBS);

		size = GetMemoryChunkContext(sample)->ident - (const char *) sample;
		hash_destroy(sample);
	}
	return size;
}

static HTAB *
find_table(MemoryContext parent, const char *name)
{
	const size_t header = header_size();

	for (MemoryContext child = parent->firstchild; child; child = child->nextchild)
		if (child->ident && strcmp(child->ident, name) == 0 && strcmp(child->name, "dynahash") == 0)
			return (HTAB *) (child->ident - header);
	return NULL;
}

HTAB *
private_settings(void)
{
	static HTAB *table;

	for (MemoryContext child = TopMemoryContext->firstchild; child && !table; child = child->nextchild)
		if (strcmp(child->name, "GUCMemoryContext") == 0)
			table = find_table(child, "GUC hash table");
	if (!table)
		ereport(FATAL, errmsg("the devral module does not fit this PostgreSQL"));
	return table;
}

/* An entry of that table is a name, and then its setting. */
struct config_generic *
private_next_setting(HASH_SEQ_STATUS *scan)
{
	void	  **entry = hash_seq_search(scan);

	return entry ? entry[1] : NULL;
}

/* NULL until the session uses a sequence. */
HTAB *
private_sequences(void)
{
	return find_table(TopMemoryContext, "Sequence values");
}
