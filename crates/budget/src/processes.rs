//! How many processes one container of an app runs.

use crate::compose::{arguments, flag_values, runs, split};
use crate::defaults::{self, Known};
use crate::mounts::{Content, extension};
use crate::outline::Outline;
use crate::settings::App;
use crate::spellings::{self, Launcher};
use crate::{Number, Remark, Source};

/// `None` if the count is no number, such as `auto`, or is out of sight.
pub fn count(
    app: &App,
    known: Option<&'static Known>,
    remarks: &mut Vec<Remark>,
) -> Option<Number> {
    let count = match known.filter(|row| row.is_image()) {
        Some(row) => of_image(app, row),
        None => of_command(app).map_err(|why| remarks.push(why)).ok(),
    }?;
    // Puma with no workers serves from its one process.
    Some(Number::new(count.value.max(1), count.source))
}

fn one() -> Number {
    Number::new(1, Source::Default)
}

fn of_image(app: &App, row: &'static Known) -> Option<Number> {
    let usual = || Some(row.processes.map_or_else(one, |count| row.assume(count)));
    defaults::stated(app, &row.process_settings).unwrap_or_else(usual)
}

fn of_command(app: &App) -> Result<Number, Remark> {
    if let Some(program) = spellings::SUPERVISORS
        .iter()
        .find(|program| runs(&app.words, program))
    {
        return Err(Remark::hint(&format!(
            "{program} starts processes that the command does not show."
        )));
    }
    let launchers = spellings::LAUNCHERS.iter();
    let running: Vec<_> = launchers
        .filter_map(|launcher| Some((launcher, arguments(&app.words, launcher.program)?)))
        .collect();
    let number = |(text, source): (String, Source)| {
        app.number(&text, &source)
            .ok_or_else(|| Remark::unclear(source))
    };

    // A migration by `rails` is over before the server starts.
    let mut programs = running
        .iter()
        .map(|(launcher, _)| launcher.program)
        .filter(|program| *program != "rails");
    if let (Some(first), Some(second)) = (programs.next(), programs.next()) {
        return Err(Remark::hint(&format!(
            "its command has both {first} and {second}."
        )));
    }
    for (launcher, words) in &running {
        let Some((text, source)) = flagged("command", words, launcher.flags) else {
            continue;
        };
        if launcher.program.starts_with("pm2") && ["0", "max"].contains(&text.as_str()) {
            return Err(Remark::hint("PM2 starts a process for each CPU."));
        }
        // Celery's `--autoscale=10,3` has the most first.
        return number((
            text.split(',').next().unwrap_or_default().to_owned(),
            source,
        ));
    }
    let more = app
        .service
        .variable("GUNICORN_CMD_ARGS")
        .map(|(text, _)| split(text));
    if let Some(stated) =
        more.and_then(|words| flagged("GUNICORN_CMD_ARGS", &words, &["--workers", "-w"]))
    {
        return number(stated);
    }
    if let Some(words) = arguments(&app.words, "celery").filter(|words| runs(words, "worker")) {
        let kind = flagged("command", words, &["--pool", "-P"]);
        return match kind.is_some_and(|(kind, _)| kind != "prefork") {
            true => Ok(one()),
            false => Err(Remark::hint(
                "Celery starts a process for each CPU, unless it is given --concurrency.",
            )),
        };
    }
    let variable = spellings::PROCESS_VARIABLES
        .iter()
        .find_map(|name| app.get(name));
    let variable = variable.map(|setting| (setting.value.clone(), setting.source.clone()));
    // With no launcher in the command, the image's own may still read a mounted file.
    let unseen = spellings::LAUNCHERS
        .iter()
        .filter(|_| running.is_empty())
        .map(|launcher| (launcher, &[][..]));
    for (launcher, words) in running.iter().copied().chain(unseen) {
        match in_file(app, launcher, words) {
            Ok(Some(stated)) => return number(stated),
            // A file in the image is taken to heed the variable that was set for it.
            Err(unread) if variable.is_none() => return Err(unread),
            _ => {}
        }
    }
    if let Some(stated) = variable {
        return number(stated);
    }
    // `NUM_WORKERS=4` may mean processes, threads or something else.
    let may_fork = app.settings.iter().find(|setting| {
        setting.name.ends_with(spellings::PROCESS_KEYS)
            && !setting.name.is_about_something_else()
            && Number::parse(&setting.value, Source::Default).is_some_and(|count| count.value > 1)
    });
    may_fork.map_or(Ok(one()), |setting| Err(Remark::unclear(&setting.source)))
}

fn in_file(
    app: &App,
    launcher: &Launcher,
    words: &[String],
) -> Result<Option<(String, Source)>, Remark> {
    let by_itself = words.iter().find(|word| match launcher.program {
        "uwsgi" => extension(word) == "ini",
        "pm2" | "pm2-runtime" => {
            word.contains("ecosystem")
                || word.contains(".config.")
                || ["json", "yml", "yaml"].contains(&extension(word))
        }
        _ => false,
    });
    let named = flagged("command", words, launcher.file_flags)
        .map(|(path, _)| path)
        .or(by_itself.cloned());
    let usual = || {
        (app.disk.locate(launcher.usual_file?))
            .filter(|path| app.disk.get(path) != Some(Content::Missing))
    };
    let Some(path) = named
        .map(|path| app.disk.locate(&path).unwrap_or(path))
        .or_else(usual)
    else {
        return Ok(None);
    };
    let pairs = Outline::of(&app.disk.text(&path)?).pairs;
    let mut counts = pairs.iter().filter(|(key, _)| {
        key.rsplit('.')
            .next()
            .is_some_and(|last| spellings::PROCESS_KEYS.contains(&last))
    });
    match (counts.next(), counts.next()) {
        (None, _) => Ok(None),
        // PM2 takes 0 for the number of CPUs.
        (Some((key, value)), None) if !(key.ends_with("instances") && value == "0") => {
            Ok(Some((value.clone(), Source::parameter(&path, key))))
        }
        _ => Err(Remark::unclear(path)),
    }
}

fn flagged(within: &str, words: &[String], flags: &[&str]) -> Option<(String, Source)> {
    flags.iter().find_map(|flag| {
        Some((
            flag_values(words, flag).last()?.to_owned(),
            Source::parameter(within, flag),
        ))
    })
}
