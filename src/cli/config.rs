//! `qx config`: the settings in effect.

use std::process::ExitCode;

use super::Shell;
use super::failure::Failure;
use super::output::{Cell, OutputArgs, Printer};
use crate::config::{self, Setting};

pub fn show(shell: &Shell, output: OutputArgs) -> Result<ExitCode, Failure> {
    let (setup, mut printer) =
        (&shell.setup, Printer::stdout(output.format, &["setting", "value"]));
    let (endpoint, config, path) = (&setup.endpoint, &setup.config, setup.config_file.path());
    let request =
        shell.request(crate::broker::QueueName::placeholder(), config.preferences.show_top);
    let preferences =
        config::Preferences { mode: request.mode, show_top: request.top, ..config.preferences };
    let mut rows = vec![
        ("config_file".into(), path.display().to_string()),
        ("config_file_exists".into(), path.exists().to_string()),
        ("state_folder".into(), config::state_dir().unwrap_or_default().display().to_string()),
        ("profile".into(), endpoint.profile.name.clone()),
        (
            "broker".into(),
            endpoint
                .nodes()
                .map(|node| format!("{}://{node}", node.scheme()))
                .collect::<Vec<_>>()
                .join(", "),
        ),
        ("vhost".into(), endpoint.vhost.clone()),
        (
            "management_url".into(),
            endpoint.management().map_or(config::NO_MANAGEMENT.into(), |api| api.base.to_string()),
        ),
    ];
    for (key, value) in endpoint
        .profile
        .entries()
        .into_iter()
        .filter(|(key, _)| !["url", "hosts", "vhost", "user", "management_url"].contains(key))
    {
        // A command can have a secret written into it.
        let is_secret = key == "password" || key.ends_with("_command");
        rows.push((
            key.into(),
            if is_secret {
                "(set)".into()
            } else {
                value.as_str().map_or(value.to_string(), Into::into)
            },
        ));
    }
    rows.extend(Setting::ALL.map(|setting| (setting.key().into(), preferences.get(setting))));
    for (section, assignments) in [("keys", &config.keys), ("theme", &config.theme)] {
        rows.extend(
            assignments.iter().map(|set| (format!("{section}.{}", set.name), set.value.clone())),
        );
    }
    rows.into_iter().try_for_each(|(setting, value): (String, String)| {
        printer.row(&[Cell::text(setting), Cell::text(value)])
    })?;
    printer.finish()?;
    Ok(ExitCode::SUCCESS)
}
