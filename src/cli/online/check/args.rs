//! The flags of `headroom check`.

use crate::aws::DEFAULT_PROBE_DOCUMENT;
use crate::cli::access::Access;
use crate::cli::online::records::DEFAULT_LOG_GROUP;

#[derive(clap::Args)]
pub struct Args {
    /// Validate the configuration files only
    #[arg(long, conflicts_with_all = ["probe", "config_path"])]
    pub(super) offline: bool,
    /// Fail if a group's host check cannot be run or finds nothing. The check is always tried, without its signal
    #[arg(long)]
    pub(super) probe: bool,
    /// The stack's SSM document
    #[arg(long, value_name = "NAME", default_value = DEFAULT_PROBE_DOCUMENT)]
    pub(super) probe_document: String,
    /// Only this team's services
    #[arg(long, value_name = "NAME")]
    pub(super) owner: Option<String>,
    /// The scaler's metric namespace
    #[arg(long, default_value = crate::cloudwatch::DEFAULT_NAMESPACE)]
    pub(super) namespace: String,
    /// The scaler's log group, for a broker that cannot be reached from here
    #[arg(long, value_name = "NAME", default_value = DEFAULT_LOG_GROUP)]
    pub(super) log_group: String,
    #[command(flatten)]
    pub(super) access: Access,
}
