//! Turns TOML tables into steps, and checks each name against what earlier steps saved.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::Path;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::matcher::Matcher;
use super::mistake::{Mistake, Node, decode, line_of, list, suggestion, table};
use super::reading::Reading;
use super::step::{Body, Control, Demands, Fault, Step};
use super::text::names;

const FAULTS: &str = "partition isolate cut loss throttle heal kill stop start restart freeze \
                      thaw signal wipe fill free readdress slow_disk stall_disk heal_disk \
                      recreate";
const COMMANDS: &str = "scale roll switchover devral";
const READINGS: &str = "wait check metric sql bulk http exec value pick";
const CONTROLS: &str = "name sleep load unload restack go_back";
const BLOCKS: &str = "repeat each together shuffle";

fn verbs() -> impl Iterator<Item = &'static str> {
    [FAULTS, COMMANDS, READINGS, CONTROLS, BLOCKS]
        .into_iter()
        .flat_map(str::split_whitespace)
}

pub struct StepReader<'s> {
    pub source: &'s str,
    pub path: &'s Path,
    pub saved: BTreeSet<String>,
    pub workloads: Vec<String>,
}

impl StepReader<'_> {
    /// A list within the list is spliced in, so that a parameter can stand for several steps.
    pub fn steps(&mut self, node: Node) -> Result<Vec<Step>, Mistake> {
        let mut steps = Vec::new();
        for item in list(node)? {
            match item.get_ref() {
                DeValue::Array(_) => steps.extend(self.steps(item)?),
                _ => steps.push(self.step(item)?),
            }
        }
        Ok(steps)
    }

    /// Refuses a `${name}` that nothing has given a value yet.
    pub fn check_names(&self, node: &Node) -> Result<(), Mistake> {
        match node.get_ref() {
            DeValue::Table(table) => table.values().try_for_each(|node| self.check_names(node)),
            DeValue::Array(items) => items.iter().try_for_each(|node| self.check_names(node)),
            DeValue::String(text) => match names(text).find(|name| !self.saved.contains(*name)) {
                None => Ok(()),
                Some(name) => Err(Mistake::new(
                    node.span(),
                    format!(
                        "`{name}` is no parameter, and no earlier step saves it \
                         (write $${{ for a literal ${{){}",
                        suggestion(name, self.saved.iter().map(String::as_str))
                    ),
                )),
            },
            _ => Ok(()),
        }
    }

    fn step(&mut self, node: Node) -> Result<Step, Mistake> {
        let span = node.span();
        if node.get_ref().is_str() {
            self.check_names(&node)?;
        }
        let mut keys = table(node)?;
        let verb = find_verb(&keys, &span)?;
        let among = |family: &str| family.split_whitespace().any(|word| word == verb);
        let title = format!("{verb} {}", keys.get(verb).map(brief).unwrap_or_default());
        if !among(BLOCKS) {
            keys.values().try_for_each(|node| self.check_names(node))?;
        }
        let targets = self.targets(&keys);
        let mut demands: Demands = decode(take(&mut keys, &Demands::KEYS, &span), &[])?;
        let matcher: Matcher = decode(take(&mut keys, &Matcher::ALL_KEYS, &span), &[])?;
        self.saved.extend(demands.save.iter().cloned());
        self.saved.extend(demands.timed.iter().cloned());

        let also = [&Demands::KEYS[..], &Matcher::ALL_KEYS].concat();
        let mut body = if among(BLOCKS) {
            self.block(verb, keys, &span)?
        } else {
            let mut tagged = DeTable::new();
            let content = Spanned::new(span.clone(), DeValue::Table(keys));
            tagged.insert(Spanned::new(span.clone(), verb.into()), content);
            let tagged = Spanned::new(span.clone(), DeValue::Table(tagged));
            if among(FAULTS) {
                Body::Fault(decode(tagged, &also)?)
            } else if among(COMMANDS) {
                Body::Command(decode(tagged, &also)?)
            } else if among(READINGS) {
                Body::Reading(decode(tagged, &also)?)
            } else {
                Body::Control(decode(tagged, &also)?)
            }
        };
        if let Body::Control(Control::Restack { restack }) = &mut body {
            restack.anchor(self.path);
        }
        if verb == "wait" {
            demands.within.get_or_insert_with(|| "60s".into());
        }
        let step = Step {
            line: line_of(self.source, span.start),
            title: title.trim_end().to_owned(),
            body,
            targets,
            demands,
            matcher,
        };
        self.admit(&step).map_err(|why| Mistake::new(span, why))?;
        Ok(step)
    }

    fn targets(&self, keys: &DeTable) -> Vec<String> {
        fn words<'n>(node: &'n Node) -> Vec<&'n str> {
            match node.get_ref() {
                DeValue::Array(items) => items.iter().flat_map(words).collect(),
                other => other
                    .as_str()
                    .into_iter()
                    .flat_map(|text| text.split(','))
                    .collect(),
            }
        }
        let holds_targets = |key: &str, node: &Node| match key {
            "heal" | "signal" => false,
            "switchover" => node.get_ref().as_str() != Some("any"),
            "each" | "pick" => node.get_ref().is_str(),
            "on" | "of" | "from" | "scale" => true,
            _ => FAULTS.split_whitespace().any(|verb| verb == key),
        };
        (keys
            .iter()
            .filter(|(key, node)| holds_targets(key.get_ref(), node)))
        .flat_map(|(_, node)| words(node))
        .map(str::trim)
        .filter(|word| !word.contains("${") && !self.saved.contains(*word))
        .map(str::to_owned)
        .collect()
    }

    fn block(&mut self, verb: &str, mut keys: DeTable, at: &Range<usize>) -> Result<Body, Mistake> {
        let mut need = |key: &str| {
            let missing = || Mistake::new(at.clone(), format!("`{verb}` needs `{key}`"));
            keys.remove(key).ok_or_else(missing)
        };
        let subject = need(verb)?;
        let body = match verb {
            "together" => Body::Together(self.branches(subject)?),
            "shuffle" => Body::Shuffle(decode(need("for")?, &[])?, self.branches(subject)?),
            _ => {
                self.check_names(&subject)?;
                let steps = self.steps(need("steps")?)?;
                match verb {
                    "repeat" => Body::Repeat(decode(subject, &[])?, steps),
                    _ => Body::Each(decode(subject, &[])?, steps),
                }
            }
        };
        match keys.keys().next() {
            Some(key) => Err(Mistake::new(
                key.span(),
                format!("`{verb}` takes no `{key}`"),
            )),
            None => Ok(body),
        }
    }

    fn branches(&mut self, node: Node) -> Result<Vec<Vec<Step>>, Mistake> {
        let span = node.span();
        let branches = list(node)?.into_iter().map(|branch| self.steps(branch));
        let branches: Vec<_> = branches.collect::<Result<_, _>>()?;
        if branches.is_empty() || branches.iter().any(Vec::is_empty) {
            return Err(Mistake::new(span, "give one or more lists of steps"));
        }
        Ok(branches)
    }

    fn admit(&mut self, step: &Step) -> Result<(), String> {
        match &step.body {
            Body::Control(Control::Name { name }) => self.saved.extend(name.iter().cloned()),
            Body::Control(
                Control::Load { load: name }
                | Control::Unload { unload: name }
                | Control::GoBack { workload: name, .. },
            ) if !self.workloads.contains(name) => {
                let hint = suggestion(name, self.workloads.iter().map(String::as_str));
                return Err(format!("no workload is named `{name}`{hint}"));
            }
            Body::Reading(
                Reading::Wait { wait: fact, of } | Reading::Check { check: fact, of },
            ) if fact.needs_target() != of.is_some() => {
                let need = if of.is_some() { "takes no" } else { "needs" };
                return Err(format!("`{}` {need} `of`", step.title));
            }
            Body::Fault(Fault::Partition { partition }) if partition.len() < 2 => {
                return Err("a partition needs two groups or more; or use `isolate`".into());
            }
            Body::Reading(Reading::Bulk(bulk)) if bulk.bulk.loads() != bulk.mb.is_some() => {
                let need: &str = if bulk.mb.is_some() {
                    "takes no"
                } else {
                    "needs"
                };
                return Err(format!("`{}` {need} `mb`", step.title));
            }
            Body::Control(Control::Restack { restack }) => {
                if restack.builtin.is_none() && restack.files.is_empty() {
                    return Err("`restack` needs `builtin` or `files`".into());
                }
                if !restack.disks.is_empty() || !restack.stopped.is_empty() {
                    return Err("`disks` and `stopped` belong in `[stack]`, not `restack`".into());
                }
            }
            _ => {}
        }
        Ok(())
    }
}

fn find_verb(keys: &DeTable, at: &Range<usize>) -> Result<&'static str, Mistake> {
    let found: Vec<_> = verbs().filter(|verb| keys.contains_key(*verb)).collect();
    let message = match found[..] {
        [verb] => return Ok(verb),
        [] => {
            let first = keys.keys().min_by_key(|key| key.span().start);
            let hint = first.map(|key| suggestion(key.get_ref(), verbs()));
            let all = verbs().collect::<Vec<_>>().join(", ");
            format!(
                "this step has none of the verbs {all}{}",
                hint.unwrap_or_default()
            )
        }
        _ => format!(
            "a step has one verb, and this one has {}",
            found.join(" and ")
        ),
    };
    Err(Mistake::new(at.clone(), message))
}

fn take<'a>(keys: &mut DeTable<'a>, wanted: &[&str], at: &Range<usize>) -> Node<'a> {
    let taken = wanted.iter().filter_map(|key| keys.remove_entry(*key));
    Spanned::new(at.clone(), DeValue::Table(taken.collect()))
}

fn brief(node: &Node) -> String {
    match node.get_ref() {
        DeValue::String(text) => {
            let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
            words.chars().take(60).collect()
        }
        DeValue::Integer(number) => number.to_string(),
        DeValue::Array(items) => {
            let words = items.iter().map(brief).filter(|word| !word.is_empty());
            words.collect::<Vec<_>>().join(" ")
        }
        _ => String::new(),
    }
}
