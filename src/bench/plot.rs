//! Rate and latency as an SVG picture. It holds no text of the user's.

use std::fmt::Write;

use super::capacity::Capacity;
use super::report::{FlowSample, Report, Sample};
use super::text::{amount, millis};

const WIDTH: f64 = 900.0;
const PANEL_HEIGHT: f64 = 280.0;
const LEFT: f64 = 80.0;
const RIGHT: f64 = WIDTH - 30.0;
const TOP: f64 = 45.0;
const BOTTOM: f64 = PANEL_HEIGHT - 35.0;
const COLOURS: [&str; 4] = ["#0072b2", "#d55e00", "#56b4e9", "#e69f00"];

/// Lines over common axes, which start at zero.
struct Panel {
    title: &'static str,
    x_label: fn(f64) -> String,
    y_label: fn(f64) -> String,
    lines: Vec<(&'static str, Vec<(f64, f64)>)>,
}

pub fn over_time(report: &Report) -> String {
    let points = |flow: fn(&Sample) -> Option<FlowSample>, value: fn(FlowSample) -> Option<f64>| {
        let samples = report.timeline.iter();
        let points = samples.filter_map(|sample| Some((sample.seconds, value(flow(sample)?)?)));
        points.collect()
    };
    let seconds = |value| format!("{} s", amount(value));
    draw(&[
        Panel {
            title: "Rate, per second",
            x_label: seconds,
            y_label: amount,
            lines: vec![
                (
                    "written",
                    points(|s| s.writes, |f| Some(f.records_per_second)),
                ),
                ("read", points(|s| s.reads, |f| Some(f.records_per_second))),
            ],
        },
        Panel {
            title: "Latency",
            x_label: seconds,
            y_label: millis,
            lines: vec![
                ("reply p99", points(|s| s.writes, |f| f.p99_ms)),
                ("end to end p99", points(|s| s.reads, |f| f.p99_ms)),
                ("reply p50", points(|s| s.writes, |f| f.p50_ms)),
                ("end to end p50", points(|s| s.reads, |f| f.p50_ms)),
            ],
        },
    ])
}

/// The trials of a search, with the rate offered across.
pub fn over_rate(capacity: &Capacity) -> String {
    let mut paced = Vec::from_iter(
        (capacity.trials.iter()).filter_map(|trial| Some((trial.offered_rate?, trial))),
    );
    paced.sort_by(|a, b| a.0.total_cmp(&b.0));
    let line = |value: &dyn Fn(&super::search::Outcome) -> f64| {
        Vec::from_iter(paced.iter().map(|(rate, trial)| (*rate, value(trial))))
    };
    let offered = |value| format!("{}/s", amount(value));
    // An overloaded trial's p99 would flatten all the others.
    let shown_max = capacity.p99_target_ms * 3.0;
    draw(&[
        Panel {
            title: "Rate reached, by rate offered",
            x_label: offered,
            y_label: amount,
            lines: vec![("reached", line(&|trial| trial.rate))],
        },
        Panel {
            title: "p99, up to three times the target",
            x_label: offered,
            y_label: millis,
            lines: vec![
                ("p99", line(&|trial| trial.p99_ms.min(shown_max))),
                ("target", line(&|_| capacity.p99_target_ms)),
            ],
        },
    ])
}

fn draw(panels: &[Panel]) -> String {
    let height = PANEL_HEIGHT * panels.len() as f64;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' \
         font-family='sans-serif' font-size='12'>\n\
         <rect width='100%' height='100%' fill='white'/>\n"
    );
    for (index, panel) in panels.iter().enumerate() {
        let down = PANEL_HEIGHT * index as f64;
        svg += &format!("<g transform='translate(0 {down})'>\n");
        panel.draw(&mut svg).expect("a string takes any write");
        svg += "</g>\n";
    }
    svg + "</svg>\n"
}

impl Panel {
    fn draw(&self, svg: &mut String) -> std::fmt::Result {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let across = ticks(points().map(|point| point.0).fold(0.0, f64::max));
        let up = ticks(points().map(|point| point.1).fold(0.0, f64::max));
        let x = |value: f64| LEFT + (RIGHT - LEFT) * value / across[across.len() - 1];
        let y = |value: f64| BOTTOM - (BOTTOM - TOP) * value / up[up.len() - 1];

        let title = self.title;
        writeln!(
            svg,
            "<text x='{LEFT}' y='25' font-weight='bold'>{title}</text>"
        )?;
        for &tick in &up {
            let (y, label) = (y(tick), (self.y_label)(tick));
            writeln!(svg, "<path d='M{LEFT} {y:.1}H{RIGHT}' stroke='#ddd'/>")?;
            writeln!(
                svg,
                "<text x='{LEFT}' y='{y:.1}' dx='-8' dy='4' text-anchor='end'>{label}</text>"
            )?;
        }
        for &tick in &across {
            let (x, label) = (x(tick), (self.x_label)(tick));
            writeln!(
                svg,
                "<text x='{x:.1}' y='{BOTTOM}' dy='18' text-anchor='middle'>{label}</text>"
            )?;
        }
        let lines = self.lines.iter().zip(COLOURS);
        let drawn = lines.filter(|((_, points), _)| !points.is_empty());
        for (index, ((name, points), colour)) in drawn.enumerate() {
            let legend = 380 + 125 * index;
            writeln!(
                svg,
                "<text x='{legend}' y='25' fill='{colour}'>— {name}</text>"
            )?;
            write!(
                svg,
                "<polyline fill='none' stroke='{colour}' stroke-width='2' points='"
            )?;
            for &(across, up) in points {
                write!(svg, "{:.1},{:.1} ", x(across), y(up))?;
            }
            writeln!(svg, "'/>")?;
        }
        Ok(())
    }
}

/// Round values from zero to `most` or a little beyond.
fn ticks(most: f64) -> Vec<f64> {
    let most = if most > 0.0 { most } else { 1.0 };
    let unit = 10f64.powf((most / 6.0).log10().floor());
    let mut steps = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * unit);
    let step = steps.find(|step| most / step <= 6.0).unwrap_or(10.0 * unit);
    let count = (most / step).ceil() as u32;
    (0..=count).map(|index| f64::from(index) * step).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn axes_end_on_a_round_value_that_covers_the_data() {
        assert_eq!(ticks(10.0), [0.0, 2.0, 4.0, 6.0, 8.0, 10.0]);
        assert_eq!(ticks(61_000.0), [0.0, 2e4, 4e4, 6e4, 8e4]);
        assert_eq!(ticks(0.0).last(), Some(&1.0));
    }
}
