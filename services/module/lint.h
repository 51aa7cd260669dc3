/* Stands in for PostgreSQL's statement macros, which cppcheck cannot parse unexpanded. */
#define PG_MODULE_MAGIC
#define PG_TRY() if (1)
#define PG_CATCH() else
#define PG_FINALLY() else
#define PG_END_TRY()
#define ereport(level, ...) abort()
#define foreach(cell, list) for (cell = list_head(list); cell != NULL; cell = lnext(list, cell))
#define dlist_foreach(iter, head) for (dlist_begin(&iter, head); dlist_more(&iter);)
