//! What every devral service shares: settings, the admin port, logging and shutdown.
