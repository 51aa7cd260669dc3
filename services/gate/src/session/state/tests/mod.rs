//! Tests of [`State`](super::State) against a model of PostgreSQL with the server module.
//!
//! | File | Job |
//! |---|---|
//! | `backend`, `module` | The model of one backend, and of the module in it. |
//! | `world` | A session between a client and such backends, moved as `relocation` moves it. |
//! | `script`, `play` | A seeded client, and the order in which its bytes and the backend's travel. |
//! | `verdict` | Whether one PostgreSQL could have given the client what it got. |
//! | `properties`, `examples`, `sharing` | The tests. |

mod backend;
mod examples;
mod module;
mod play;
mod properties;
mod script;
mod sharing;
mod verdict;
mod world;
