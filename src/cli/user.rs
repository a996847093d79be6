//! `jobwire user`: sets a password in a stopped server's directory, for when no admin can log in.

use anyhow::{Context, Result, ensure};
use std::io::IsTerminal;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(after_help = "\
The password comes from a prompt, or from the first line of stdin.

Example:
  jobwire user ada --admin --data-dir /var/lib/jobwire")]
pub struct Options {
    /// Whose password to set
    name: String,

    /// Also make the user an admin, and create it if need be
    #[arg(long)]
    admin: bool,

    /// Where the jobs are stored. Its server must be stopped
    #[arg(long, env = "JOBWIRE_DATA_DIR", value_name = "DIR", default_value = "./jobwire-data")]
    data_dir: PathBuf,
}

pub fn run(options: &Options) -> Result<()> {
    crate::queue::offline::reset_user(&options.data_dir, &options.name, options.admin, password)?;
    println!("set the password of {:?}", options.name);
    Ok(())
}

fn password() -> Result<String> {
    if !std::io::stdin().is_terminal() {
        return Ok(std::io::stdin().lines().next().context("stdin holds no password")??);
    }
    let password = rpassword::prompt_password("New password: ")?;
    ensure!(password == rpassword::prompt_password("Again: ")?, "the passwords differ");
    Ok(password)
}
