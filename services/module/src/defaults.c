/*
 * A session's defaults are what its login has set: the startup parameters, and what is stored for
 * its role and database. RESET returns to them. PostgreSQL cannot take them back, so the base that
 * lies beneath them is remembered before they are set.
 */
#include "devral.h"

#include "catalog/pg_authid.h"
#include "common/hashfn.h"
#include "mb/pg_wchar.h"
#include "utils/guc.h"
#include "utils/memutils.h"

typedef struct Base
{
	const char *name;
	const char *value;
	GucContext	context;
	GucSource	source;
} Base;

/* Those that are not at PostgreSQL's own default. */
static List *bases;

bool
defaults_has(const struct config_generic *setting)
{
	return setting->reset_source >= PGC_S_GLOBAL && setting->reset_source <= PGC_S_CLIENT;
}

/* The value that RESET gives. */
const char *
defaults_value(struct config_generic *setting)
{
	switch (setting->vartype)
	{
		case PGC_BOOL:
			return ((struct config_bool *) setting)->reset_val ? "on" : "off";
		case PGC_INT:
			return psprintf("%d", ((struct config_int *) setting)->reset_val);
		case PGC_REAL:
			return psprintf("%.17g", ((struct config_real *) setting)->reset_val);
		case PGC_ENUM:
			return config_enum_lookup_by_value((struct config_enum *) setting, ((struct config_enum *) setting)->reset_val);
		default:
			return ((struct config_string *) setting)->reset_val ? ((struct config_string *) setting)->reset_val : "";
	}
}

void
defaults_remember_base(void)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	struct config_generic *setting;
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
	{
		Base	   *base;

		if (setting->reset_source == PGC_S_DEFAULT || setting->context < PGC_SUSET)
			continue;
		base = palloc(sizeof *base);
		*base = (Base) {pstrdup(setting->name), pstrdup(defaults_value(setting)), setting->reset_scontext, setting->reset_source};
		bases = lappend(bases, base);
	}
	MemoryContextSwitchTo(caller);
}

/* Whether only a backend's start can set it. */
bool
defaults_is_fixed(const struct config_generic *setting)
{
	return setting->context < PGC_SUSET;
}

static uint32
digest_now(bool *has_fixed)
{
	struct config_generic *setting;
	HASH_SEQ_STATUS scan;
	uint32		digest = 0;

	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
	{
		const char *entry;

		if (!defaults_has(setting) || !(defaults_is_fixed(setting) || strstr(setting->name, "_preload_libraries")))
			continue;
		*has_fixed |= defaults_is_fixed(setting);
		entry = psprintf("%s=%s", setting->name, defaults_value(setting));
		digest += hash_bytes((const unsigned char *) entry, strlen(entry));
	}
	return digest;
}

/* Of the first login's defaults that stay with the backend: the fixed ones, and its libraries. */
uint32
defaults_digest(void)
{
	static bool is_known;
	static uint32 digest;
	bool		has_fixed = false;

	if (!is_known)
		digest = digest_now(&has_fixed);
	is_known = true;
	return digest;
}

/* Whether a backend that was started with the present defaults would be like this one. */
bool
defaults_suit_backend(void)
{
	bool		has_fixed = false;

	return digest_now(&has_fixed) == defaults_digest() && !has_fixed;
}

/* The size of the buffers for temporary tables is settled when the backend first uses one. */
void
defaults_set(const char *name, const char *value, GucContext context, GucSource source, Oid role)
{
	set_config_option_ext(name, value, context, source, role, GUC_ACTION_SET, true,
						  strcmp(name, "temp_buffers") == 0 ? DEBUG1 : ERROR, false);
}

static Base
base_of(const struct config_generic *setting)
{
	ListCell   *cell;

	if (strcmp(setting->name, "client_encoding") == 0)
		return (Base) {setting->name, GetDatabaseEncodingName(), PGC_BACKEND, PGC_S_DYNAMIC_DEFAULT};
	foreach(cell, bases)
		if (pg_strcasecmp(((const Base *) lfirst(cell))->name, setting->name) == 0)
			return *(const Base *) lfirst(cell);
	return (Base) {setting->name, NULL, PGC_SUSET, PGC_S_DEFAULT};
}

/* A name that the base does not have becomes unknown, so that it reads as NULL and not as empty. */
static void
return_to_base(struct config_generic *setting)
{
	const Base	base = base_of(setting);

	if (setting->source != PGC_S_DEFAULT)
		dlist_delete(&setting->nondef_link);
	setting->source = setting->reset_source = PGC_S_DEFAULT;
	defaults_set(setting->name, base.value, base.context, base.source, BOOTSTRAP_SUPERUSERID);
	if (!(setting->flags & GUC_CUSTOM_PLACEHOLDER) || base.value)
		return;
	hash_search(private_settings(), &setting->name, HASH_REMOVE, NULL);
	guc_free(unconstify(char *, setting->name));
	guc_free(setting);
}

/* Takes away the session's settings and its defaults. Call in a transaction. */
void
defaults_clear_all(void)
{
	struct config_generic *setting;
	HASH_SEQ_STATUS scan;

	hash_seq_init(&scan, private_settings());
	while ((setting = private_next_setting(&scan)))
	{
		if ((setting->flags & GUC_NO_RESET) || defaults_is_fixed(setting))
			continue;
		if (defaults_has(setting) || (setting->flags & GUC_CUSTOM_PLACEHOLDER))
			return_to_base(setting);
		else if (setting->source == PGC_S_SESSION)
			defaults_set(setting->name, NULL, PGC_SUSET, PGC_S_SESSION, BOOTSTRAP_SUPERUSERID);
	}
}
