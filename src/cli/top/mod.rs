//! `millrace top`: a live view of a node's metrics.

mod figures;
mod screen;

use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::rc::Rc;
use std::time::{Duration, Instant};

use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, KeyCode, KeyModifiers};

use self::figures::{MetricsPage, NodeFigures};
use super::connect::{address, on_a_core};
use super::{Failure, Outcome};
use crate::client::scrape;
use crate::config::Endpoint;
use crate::runtime::{Flag, Runtime, StopSignals};

/// How often a wait for a key looks for a signal.
const SIGNAL_POLL: Duration = Duration::from_millis(100);

/// Shows a node's cores, requests, busiest topics and lagging groups, live.
#[derive(clap::Args)]
pub struct Arguments {
    /// The nodes' millrace.http.listener. Tab goes from one to the next
    #[arg(value_name = "HOST:PORT", default_value = "127.0.0.1:9404", value_delimiter = ',', value_parser = address)]
    nodes: Vec<Endpoint>,
    /// Between two readings
    #[arg(long, value_name = "MS", default_value_t = 1000, value_parser = clap::value_parser!(u32).range(50..))]
    interval: u32,
    /// Prints one screen for each node as plain text, as it does when the output is no terminal
    #[arg(long)]
    once: bool,
}

enum UserAction {
    Refresh,
    NextNode,
    Quit,
}

pub fn run(arguments: Arguments) -> Outcome {
    if arguments.once || !io::stdout().is_terminal() {
        return on_a_core(async move |runtime| arguments.print(&runtime).await);
    }
    let interrupted = StopSignals::block().into_flag()?;
    on_a_core(async move |runtime| {
        let first = read(&runtime, &arguments.nodes[0]).await?;
        let shown =
            async { arguments.show(&runtime, &mut ratatui::try_init()?, first, &interrupted).await }.await;
        ratatui::try_restore()?;
        shown.map(|()| ExitCode::SUCCESS)
    })
}

impl Arguments {
    fn interval(&self) -> Duration {
        Duration::from_millis(self.interval.into())
    }

    async fn print(&self, runtime: &Rc<dyn Runtime>) -> Outcome {
        for node in &self.nodes {
            let before = read(runtime, node).await?;
            runtime.sleep(self.interval()).await;
            let figures = NodeFigures::between(Some(&before), &read(runtime, node).await?);
            io::stdout().write_all(screen::to_text(&figures, &node.to_string()).as_bytes())?;
        }
        Ok(ExitCode::SUCCESS)
    }

    /// A node that stops answering, as in a restart, is waited for.
    async fn show(
        &self,
        runtime: &Rc<dyn Runtime>,
        terminal: &mut DefaultTerminal,
        first: MetricsPage,
        interrupted: &Flag,
    ) -> Result<(), Failure> {
        let mut at = 0;
        let mut figures = Ok(NodeFigures::between(None, &first));
        let mut last = Some(first);
        let keys = if self.nodes.len() > 1 { "tab: next node   q: quit" } else { "q: quit" };
        loop {
            let due = Instant::now() + self.interval();
            let footer = format!("{}   {keys}", self.nodes[at]);
            match next_action(due, interrupted, || {
                terminal.draw(|frame| screen::draw(frame, &figures, &footer)).map(drop)
            })? {
                UserAction::Quit => return Ok(()),
                UserAction::NextNode => (at, last) = ((at + 1) % self.nodes.len(), None),
                UserAction::Refresh => {}
            }
            let reading = read(runtime, &self.nodes[at]).await;
            figures =
                reading.as_ref().map(|now| NodeFigures::between(last.as_ref(), now)).map_err(String::clone);
            last = reading.ok();
        }
    }
}

async fn read(runtime: &Rc<dyn Runtime>, node: &Endpoint) -> Result<MetricsPage, String> {
    let samples = scrape(&**runtime, node).await.map_err(|error| error.to_string());
    let reading = samples
        .and_then(|samples| MetricsPage::new(runtime.now(), samples).ok_or("they are not Millrace's".into()));
    reading.map_err(|error| {
        format!("cannot read metrics at {node}: {error}; is that the node's millrace.http.listener?")
    })
}

/// Draws again after each event, since that may be a new size. Nothing else runs meanwhile, so it may block.
fn next_action(
    due: Instant,
    interrupted: &Flag,
    mut draw: impl FnMut() -> io::Result<()>,
) -> io::Result<UserAction> {
    draw()?;
    while !interrupted.is_raised() {
        let Some(left) = due.checked_duration_since(Instant::now()) else { return Ok(UserAction::Refresh) };
        if !event::poll(left.min(SIGNAL_POLL))? {
            continue;
        }
        match event::read()?.as_key_press_event().map(|key| (key.code, key.modifiers)) {
            Some((KeyCode::Char('q') | KeyCode::Esc, _) | (KeyCode::Char('c'), KeyModifiers::CONTROL)) => {
                break;
            }
            Some((KeyCode::Tab, _)) => return Ok(UserAction::NextNode),
            _ => draw()?,
        }
    }
    Ok(UserAction::Quit)
}
