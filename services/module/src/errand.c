/*
 * The module's own work in the catalogs, which the session's privileges must not fail.
 */
#include "devral.h"

#include "catalog/pg_authid.h"
#include "miscadmin.h"

/* The hooks stand aside. */
bool		errand_is_running;

/* Call in a transaction, whose failure would put the user back. */
void
errand_as_superuser(void (*work) (void))
{
	Oid			user;
	int			security;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(BOOTSTRAP_SUPERUSERID, security | SECURITY_RESTRICTED_OPERATION);
	work();
	SetUserIdAndSecContext(user, security);
}

/* In a transaction of its own, which no cancel can fail. */
void
errand_run(void (*work) (void))
{
	MemoryContext caller = CurrentMemoryContext;
	const bool	was_running = errand_is_running;

	HOLD_INTERRUPTS();
	errand_is_running = true;
	PG_TRY();
	{
		StartTransactionCommand();
		XactIsoLevel = XACT_READ_COMMITTED;
		errand_as_superuser(work);
		CommitTransactionCommand();
	}
	PG_FINALLY();
	{
		errand_is_running = was_running;
	}
	PG_END_TRY();
	RESUME_INTERRUPTS();
	MemoryContextSwitchTo(caller);
}
