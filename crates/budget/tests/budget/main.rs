//! The budget of projects as `docker compose config` prints them.
#![cfg(test)]

mod arithmetic;
mod clients;
mod defaults;
mod files;
mod gaps;
mod pools;
mod shapes;
mod support;
