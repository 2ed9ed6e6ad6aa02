use clap::{Args, Subcommand};

use crate::cli::boards::RowArgs;
use crate::cli::confirm::ConfirmArgs;
use crate::cli::output::OutputArgs;
use crate::ops::boards::queues::Folding;

#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List queues, or show, create or delete one
    #[command(alias = "queue")]
    Queues(QueueArgs),
    /// Show the broker's totals, rates, alarms and nodes
    Overview(OutputArgs),
    /// List the nodes, with memory, disk, alarms and plugins
    Nodes(RowArgs),
    /// List connections, or show or close one
    #[command(alias = "connection")]
    Connections(Listed<ConnectionVerb>),
    /// List channels
    Channels(RowArgs),
    /// List consumers
    Consumers {
        /// Only this queue's
        queue: Option<String>,
        #[command(flatten)]
        rows: RowArgs,
    },
    /// Say who holds a queue's unacked messages
    Unacked {
        queue: String,
        #[command(flatten)]
        rows: RowArgs,
    },
    /// List exchanges, or show, create or delete one
    #[command(alias = "exchange")]
    Exchanges(Listed<ExchangeVerb>),
    /// List bindings, or create or delete one
    #[command(alias = "binding")]
    Bindings(Listed<BindingVerb>),
    /// Say which queues a message would reach, without sending it
    Route {
        exchange: String,
        #[arg(default_value = "")]
        key: String,
        /// NAME=TEXT, or NAME:=JSON for a number or a flag
        #[arg(long, short = 'H', value_name = "NAME=VALUE")]
        header: Vec<String>,
        #[command(flatten)]
        rows: RowArgs,
    },
    /// List vhosts, or create or delete one
    #[command(alias = "vhost")]
    Vhosts(Listed<VhostVerb>),
    /// List users, or create or delete one
    #[command(alias = "user")]
    Users(Listed<UserVerb>),
    /// List permissions, or set or delete a user's in this vhost
    Permissions(Listed<PermissionVerb>),
    /// List policies, or set or delete one
    #[command(alias = "policy")]
    Policies(Listed<PolicyVerb>),
    /// List shovels
    Shovels(RowArgs),
    /// List federation links
    Federation(RowArgs),
}

#[derive(Args)]
pub struct Listed<Verb: Subcommand> {
    #[command(subcommand)]
    pub verb: Option<Verb>,
    #[command(flatten)]
    pub rows: RowArgs,
}

#[derive(Args)]
pub struct QueueArgs {
    /// Fold them into groups: by name prefix, or by what a regex matches
    #[arg(long, value_name = "REGEX", num_args = 0..=1, require_equals = true, default_missing_value = "prefix")]
    pub group: Option<Folding>,
    #[command(flatten)]
    pub listed: Listed<QueueVerb>,
}

#[derive(Args)]
pub struct Shown {
    pub name: String,
    #[command(flatten)]
    pub output: OutputArgs,
}

#[derive(Args)]
pub struct Named {
    pub name: String,
    #[command(flatten)]
    pub confirm: ConfirmArgs,
}

#[derive(Args)]
pub struct Declared {
    #[command(flatten)]
    pub named: Named,
    /// It doesn't survive a restart of the broker
    #[arg(long)]
    pub transient: bool,
    /// It goes with its last consumer or binding
    #[arg(long)]
    pub auto_delete: bool,
    /// Such as x-max-length=1000
    #[arg(long, visible_alias = "arg", value_name = "NAME=VALUE")]
    pub argument: Vec<String>,
}

#[derive(Subcommand)]
pub enum QueueVerb {
    /// Show its settings, charts, consumers and bindings
    Show(Shown),
    /// Create a queue
    Create {
        /// classic, quorum or stream [default: the vhost's default]
        #[arg(long = "type", value_name = "TYPE")]
        kind: Option<String>,
        #[command(flatten)]
        declared: Declared,
    },
    /// Delete a queue, after saving its definition and messages for undo
    Delete(Named),
}

#[derive(Subcommand)]
pub enum ConnectionVerb {
    /// Show its channels, consumers and client properties
    Show(Shown),
    /// Close a connection, by its name, its address or its client's name
    Close {
        /// What the client is told
        #[arg(long)]
        reason: Option<String>,
        #[command(flatten)]
        named: Named,
    },
}

#[derive(Subcommand)]
pub enum ExchangeVerb {
    /// Show its rates, bindings and routing tree
    Show(Shown),
    /// Create an exchange
    Create {
        /// direct, topic, fanout, headers or a plugin's type
        #[arg(long = "type", value_name = "TYPE", default_value = "direct")]
        kind: String,
        /// Only other exchanges may send to it
        #[arg(long)]
        internal: bool,
        #[command(flatten)]
        declared: Declared,
    },
    /// Delete an exchange, after saving its definition and bindings for undo
    Delete(Named),
}

#[derive(Args)]
pub struct BindingArgs {
    pub exchange: String,
    /// A queue or, with --to-exchange, an exchange
    pub destination: String,
    #[arg(default_value = "")]
    pub key: String,
    /// The destination is an exchange
    #[arg(long)]
    pub to_exchange: bool,
    /// For a headers exchange, such as x-match=any
    #[arg(long, visible_alias = "arg", value_name = "NAME=VALUE")]
    pub argument: Vec<String>,
    #[command(flatten)]
    pub confirm: ConfirmArgs,
}

#[derive(Subcommand)]
pub enum BindingVerb {
    /// Create a binding
    Create(BindingArgs),
    /// Delete a binding
    Delete(BindingArgs),
}

#[derive(Subcommand)]
pub enum VhostVerb {
    /// Create a vhost
    Create(Named),
    /// Delete a vhost and all that is in it, for good
    Delete(Named),
}

#[derive(Subcommand)]
pub enum UserVerb {
    /// Create a user. The password is asked for, or read from stdin
    Create {
        /// Such as management,monitoring
        #[arg(long, default_value = "")]
        tags: String,
        /// For a user who logs in by a certificate
        #[arg(long)]
        no_password: bool,
        #[command(flatten)]
        named: Named,
    },
    /// Delete a user
    Delete(Named),
}

#[derive(Subcommand)]
pub enum PermissionVerb {
    /// Set what a user may do in this vhost. Each is a regex of names; one left out allows none
    Set {
        #[arg(long, default_value = "", value_name = "RE")]
        configure: String,
        #[arg(long, default_value = "", value_name = "RE")]
        write: String,
        #[arg(long, default_value = "", value_name = "RE")]
        read: String,
        #[command(flatten)]
        named: Named,
    },
    /// Take a user's permissions in this vhost away
    #[command(alias = "clear")]
    Delete(Named),
}

#[derive(Subcommand)]
pub enum PolicyVerb {
    /// Create a policy, or replace it
    #[command(alias = "create")]
    Set {
        #[command(flatten)]
        named: Named,
        /// A regex of the names that it applies to
        pattern: String,
        /// Such as dead-letter-exchange=dlx
        #[arg(required = true, value_name = "NAME=VALUE")]
        definition: Vec<String>,
        #[arg(long, default_value = "queues", value_name = "KIND")]
        apply_to: String,
        #[arg(long, default_value = "0", allow_negative_numbers = true)]
        priority: i32,
    },
    /// Delete a policy
    Delete(Named),
}
