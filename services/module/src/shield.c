/*
 * Lets nothing but the server's own stop end a commit's wait for the standbys. PostgreSQL would
 * report a cancelled wait as a success, and show every session a row that has only one copy.
 */
#include "devral.h"

#include <signal.h>

#include "miscadmin.h"

static volatile sig_atomic_t raised;
static volatile sig_atomic_t cancel_waits;
static volatile sig_atomic_t termination_waits;
static struct sigaction own_cancel;
static struct sigaction own_termination;

static void
on_signal(int number, siginfo_t *sender, void *context pg_attribute_unused())
{
	if (number == SIGINT && raised)
		cancel_waits = true;
	else if (number == SIGINT)
		own_cancel.sa_handler(number);
	else if (raised && sender->si_pid != PostmasterPid)
		termination_waits = true;
	else
		own_termination.sa_handler(number);
}

/* Wrapping the handlers once costs less than blocking the signals for every commit. */
static void
wrap_handlers(void)
{
	struct sigaction wrapper = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO | SA_RESTART};

	sigemptyset(&wrapper.sa_mask);
	sigaction(SIGINT, NULL, &own_cancel);
	sigaction(SIGTERM, NULL, &own_termination);
	sigaction(SIGINT, &wrapper, NULL);
	sigaction(SIGTERM, &wrapper, NULL);
}

void
shield_raise(void)
{
	if (MyBackendType != B_BACKEND)
		return;
	if (!own_cancel.sa_handler)
		wrap_handlers();
	raised = true;
	/* What came before must fail the transaction now, or it would end the wait. */
	CHECK_FOR_INTERRUPTS();
}

void
shield_lower(bool drop_cancel)
{
	if (!raised)
		return;
	raised = false;
	if (termination_waits)
		own_termination.sa_handler(SIGTERM);
	else if (cancel_waits && !drop_cancel)
		own_cancel.sa_handler(SIGINT);
	cancel_waits = termination_waits = false;
}
