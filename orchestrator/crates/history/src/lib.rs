//! Drill histories: their format, the checker and the reports.
