//! The question before a command that destroys something.

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, ensure};

use super::output::printable;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Confirmation {
    /// Do not ask first. Required when there is no terminal
    #[arg(short, long)]
    yes: bool,
}

impl Confirmation {
    /// Fails unless the user agrees. `action` completes "about to ...".
    pub fn ask(self, action: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        ensure!(
            io::stdin().is_terminal() && io::stderr().is_terminal(),
            "this would {action}, and there is no terminal to ask on; add --yes to go ahead"
        );
        write!(
            io::stderr(),
            "About to {}. Go ahead? [y/N] ",
            printable(action)
        )?;
        let mut answer = String::new();
        io::stdin().read_line(&mut answer)?;
        let agreed = matches!(&*answer.trim().to_lowercase(), "y" | "yes");
        ensure!(agreed, "cancelled; nothing was changed");
        Ok(())
    }

    /// Whether the user has agreed beforehand, and so is not shown the question.
    pub fn is_given(self) -> bool {
        self.yes
    }
}
