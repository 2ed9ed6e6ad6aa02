//! Makes a profile, to connect with and perhaps to save.

use super::Choice;
use crate::config::Profile;
use crate::ops::Notice;
use crate::tui::widgets::form::{Field, Form, Value};
use crate::tui::widgets::text_field::TextField;

/// A profile's key, its label and its help.
#[rustfmt::skip]
const FIELDS: [(&str, &str, &str); 13] = [
    ("url", "Broker", "A host, an amqp:// or amqps:// URL, or a management URL. Commas go between a cluster's hosts."),
    ("vhost", "Vhost", "Blank is the URL's, or /."),
    ("user", "User", "Reading needs only the read permission."),
    ("password", "Password", "Kept in memory only."),
    ("password_command", "or its command", "Prints the password, such as: pass show rabbitmq/prod"),
    ("management_url", "Management", "The management API's URL. Blank is the same host at the AMQP port + 10000; off works without it."),
    ("ssh", "SSH via", "[user@]bastion, reached by the system's ssh."),
    ("ca_file", "CA file", "For amqps. Blank trusts the system's CAs."),
    ("cert_file", "Client certificate", "A PEM file."),
    ("key_file", "Its key", "Blank if the certificate's file has it."),
    ("read_only", "Read-only", "Refuses every change to this broker."),
    ("colour", "Colour", "red, green, yellow, blue, magenta or cyan, for the header."),
    ("name", "Save as", "Once it connects, it is saved as this profile, without the password."),
];

pub struct ConnectForm {
    pub form: Form,
    /// What the fields don't show stays as this has it.
    base: Profile,
    shown: Vec<String>,
}

impl ConnectForm {
    pub fn new(profile: &Profile, problem: Option<Notice>) -> Box<Self> {
        let (mut base, endpoint) = (profile.clone(), profile.endpoint().ok());
        let mut visible = profile.clone().without_passwords();
        // The login moves to its own fields, where the password is hidden.
        if let Some(endpoint) = endpoint {
            let hosts: Vec<_> = endpoint.nodes().map(|node| node.address()).collect();
            (base.url, base.hosts) =
                (format!("{}://{}", endpoint.scheme(), hosts.join(",")), String::new());
            (base.vhost, base.user) = (endpoint.vhost.clone(), endpoint.login.user.clone());
            if endpoint.password == crate::config::Password::Given {
                base.password =
                    secrecy::ExposeSecret::expose_secret(&endpoint.login.password).into();
            }
            if let (crate::config::ManagementChoice::At(api), "") =
                (&endpoint.management, &*base.management_url)
            {
                base.management_url = api.base.to_string();
            }
            visible =
                Profile { password: base.password.clone(), ..base.clone().without_passwords() };
        }
        let entries = visible.entries();
        let text = |key| {
            entries
                .iter()
                .find(|(own, _)| *own == key)
                .and_then(|(_, value)| value.as_str())
                .unwrap_or_default()
        };
        let fields = FIELDS.map(|(key, label, help)| match key {
            "password" => {
                Field { label, help, value: Value::Text(TextField::with(text(key)).secret()) }
            }
            "read_only" => Field { label, help, value: Value::Checkbox(visible.read_only) },
            "url" | "management_url" | "ssh" => {
                let field = TextField::with(text(key)).replaced_by_typing().hiding_passwords();
                Field { label, help, value: Value::Text(field) }
            }
            _ => Field::new(label, help, text(key)),
        });
        let wants_password =
            problem.as_ref().is_some_and(|problem| problem.text.contains("has no password"));
        let (shown, focus) = (
            fields.iter().map(|field| field.text().into()).collect(),
            if wants_password { 3 } else { 0 },
        );
        Box::new(Self {
            form: Form { notice: problem, focus, ..Form::new(fields.into()) },
            base,
            shown,
        })
    }

    pub fn submit(&mut self) -> Option<Choice> {
        let endpoint = self
            .profile()
            .and_then(|profile| profile.endpoint().map_err(|error| error.to_string()));
        self.form.notice = Some(endpoint.as_ref().map_or_else(Notice::failure, |endpoint| {
            Notice::info(format!("Connecting to {}…", endpoint.address()))
        }));
        endpoint.ok().map(|endpoint| Choice::Connect(endpoint.into()))
    }

    /// If a name was typed. A password that the file has for that name stays.
    pub fn to_save(&self, saved: &[Profile]) -> Option<Profile> {
        self.changes().find(|(key, name)| *key == "name" && !name.trim().is_empty())?;
        let mut profile = self.profile().ok()?.without_passwords();
        let before = saved
            .iter()
            .find(|before| before.name == profile.name && before.password == self.base.password);
        profile.password = before.map(|before| before.password.clone()).unwrap_or_default();
        profile.password_env.retain(|_| self.base.password_env != "QX_PASSWORD");
        Some(profile)
    }

    fn changes(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let typed =
            FIELDS.iter().zip(&self.form.fields).map(|((key, ..), field)| (*key, field.text()));
        typed.zip(&self.shown).filter(|((_, text), shown)| text != shown).map(|(change, _)| change)
    }

    fn profile(&self) -> Result<Profile, String> {
        let mut profile = self.base.clone();
        for (key, text) in self.changes() {
            match key {
                "name" => profile.name = text.trim().into(),
                "password_command" => {
                    profile = profile
                        .overlaid(Profile { password_command: text.into(), ..Profile::default() })
                }
                _ => {}
            }
            profile.set(key, text).or_else(|problem| {
                if key == "name" { Ok(()) } else { Err(format!("{key}: {problem}")) }
            })?;
        }
        // A vhost in the URL wins over a field that was left alone.
        let names_vhost = crate::config::Endpoint::parse(&profile.url)
            .is_ok_and(|endpoint| endpoint.vhost != "/");
        if names_vhost && self.changes().all(|(key, _)| key != "vhost") {
            profile.vhost.clear();
        }
        Ok(profile.anchored(std::path::Path::new("")))
    }
}
