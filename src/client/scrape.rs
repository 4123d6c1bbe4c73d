//! Reads a Millrace node's Prometheus metrics, without those of single partitions.

use std::io;
use std::time::Duration;

use crate::config::{Endpoint, Url};
use crate::runtime::Runtime;
use crate::security::UrlReader;

const TIMEOUT: Duration = Duration::from_secs(2);
const MAX_PAGE: usize = 128 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct MetricSample {
    pub name: String,
    labels: Vec<(String, String)>,
    pub value: f64,
}

pub async fn scrape(runtime: &(dyn Runtime + 'static), address: &Endpoint) -> io::Result<Vec<MetricSample>> {
    let location = Url::parse(&format!("http://{address}/metrics?partitions=false"), None);
    let location = location.ok_or_else(|| io::Error::other("the address has no host"))?;
    let mut source = UrlReader::load(&location, &*runtime.disk()).map_err(io::Error::other)?;
    source.max_response = MAX_PAGE;
    let page = runtime.before(runtime.now() + TIMEOUT, source.read(runtime, None)).await;
    let page = page.unwrap_or_else(|| Err(io::ErrorKind::TimedOut.into()))?;
    Ok(String::from_utf8_lossy(&page).lines().filter_map(MetricSample::parse).collect())
}

impl MetricSample {
    /// `None` for a comment, and for any other line that is not a sample.
    pub fn parse(line: &str) -> Option<Self> {
        let (series, value) = line.rsplit_once(' ').filter(|_| !line.starts_with('#'))?;
        let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
        let mut labels = Vec::new();
        while let Some((key, quoted)) = rest.split_once("=\"") {
            let (text, after) = unquote(quoted)?;
            labels.push((key.trim_start_matches(',').into(), text));
            rest = after;
        }
        Some(Self { name: name.into(), labels, value: value.parse().ok()? })
    }

    /// Empty if the sample has no such label.
    pub fn label(&self, key: &str) -> &str {
        self.labels.iter().find(|(known, _)| known == key).map_or("", |(_, text)| text)
    }
}

/// The text up to the closing quote, and what follows that.
fn unquote(quoted: &str) -> Option<(String, &str)> {
    let mut text = String::new();
    let mut characters = quoted.chars();
    loop {
        match characters.next()? {
            '"' => return Some((text, characters.as_str())),
            '\\' => text.push(characters.next().map(|escaped| if escaped == 'n' { '\n' } else { escaped })?),
            plain => text.push(plain),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_may_hold_what_the_syntax_uses() {
        let sample = MetricSample::parse(r#"lag{group="a \"b\",c=\"{\\",topic="t"} 2.5"#).unwrap();
        assert_eq!(
            (sample.label("group"), sample.label("topic"), sample.value),
            (r#"a "b",c="{\"#, "t", 2.5)
        );
        assert_eq!(MetricSample::parse("up 1").unwrap().name, "up");
        assert_eq!(["# HELP up 1", "up", r#"up{a="b 1"#].map(MetricSample::parse), [None, None, None]);
    }
}
